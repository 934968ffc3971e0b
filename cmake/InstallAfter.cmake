# Runs at installation, after bin and lib are filled. See InstallBefore.cmake.
set(CMAKE_INSTALL_PREFIX "${HEDDLE_PREFIX}")
set(root "$ENV{DESTDIR}${HEDDLE_PREFIX}")

if(HEDDLE_IS_GUEST)
  message(STATUS "Linking: ${root}/bin/heddle (the libraries keep to lib/heddle)")
  file(MAKE_DIRECTORY "${root}/bin")
  file(CREATE_LINK ../lib/heddle/bin/heddle "${root}/bin/heddle" SYMBOLIC)
  list(APPEND CMAKE_INSTALL_MANIFEST_FILES "${HEDDLE_PREFIX}/bin/heddle")
endif()

# A wheel would hold a copy in place of a link, and a process could then load two drivers. These
# names are for linkers, which take a script as well.
if(HEDDLE_IN_WHEEL)
  foreach(path IN LISTS CMAKE_INSTALL_MANIFEST_FILES)
    if(IS_SYMLINK "${path}")
      file(READ_SYMLINK "${path}" target)
      file(REMOVE "${path}")
      file(WRITE "${path}" "INPUT(${target})\n")
    endif()
  endforeach()
endif()

set(notices share/doc/heddle/third-party.txt)
message(STATUS "Writing: ${root}/${notices}")
file(MAKE_DIRECTORY "${root}/share/doc/heddle")
execute_process(COMMAND "${HEDDLE_PYTHON}" -B "${CMAKE_CURRENT_LIST_DIR}/../scripts/notices.py"
                        "${HEDDLE_BUILD}" "${HEDDLE_MAKE}"
                OUTPUT_FILE "${root}/${notices}" COMMAND_ERROR_IS_FATAL ANY)
list(APPEND CMAKE_INSTALL_MANIFEST_FILES "${HEDDLE_PREFIX}/${notices}")
