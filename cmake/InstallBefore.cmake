# Runs at installation, before bin and lib are filled, and chooses where they go.
#
# In a lib that others use, our libcuda.so.1 would hide a real driver, and our libcudart and the
# rest would overwrite NVIDIA's. There Heddle keeps to lib/heddle, and bin gets a link.
set(HEDDLE_PREFIX "${CMAKE_INSTALL_PREFIX}")
set(HEDDLE_IS_GUEST OFF)
block(PROPAGATE HEDDLE_IS_GUEST)
  file(REAL_PATH "${HEDDLE_PREFIX}/" real)
  set(lib "$ENV{DESTDIR}${HEDDLE_PREFIX}/lib")
  cmake_path(ABSOLUTE_PATH lib)
  string(REGEX REPLACE "[][*?]" "[\\0]" pattern "${lib}")
  file(GLOB others "${pattern}/*")
  if(real MATCHES "^(/|/usr|/usr/local)/?$" OR (others AND NOT EXISTS "${lib}/libheddle_audit.so"))
    set(HEDDLE_IS_GUEST ON)
  endif()
endblock()
if(HEDDLE_IS_GUEST)
  set(CMAKE_INSTALL_PREFIX "${HEDDLE_PREFIX}/lib/heddle")
endif()
