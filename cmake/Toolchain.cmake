# Options and output folders, for every target on Linux.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

# Each target's sources are compiled as one unit, which takes a third of the time. So a name that is
# local to a file must still be unique in its folder.
set(CMAKE_UNITY_BUILD ON CACHE BOOL "Compile each target's sources together")
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
if(CMAKE_UNITY_BUILD AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Wno-subobject-linkage>)
endif()

# The build folder is laid out as the installed product is.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_INSTALL_RPATH $ORIGIN/../lib)
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
# A process has one libstdc++, and a conda program's must be its own. A RUNPATH in our libraries,
# unlike an RPATH, would hide the program's RPATH and pick the system's.
string(APPEND CMAKE_SHARED_LINKER_FLAGS " -Wl,--disable-new-dtags")

set(HEDDLE_SYSTEM_OPTIONS -ffunction-sections -fdata-sections)
include(${CMAKE_CURRENT_LIST_DIR}/Common.cmake)
add_link_options(-Wl,--gc-sections)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  add_compile_options(-fsigned-char -Wno-psabi)  # `char` is then as on x86
endif()
if(HEDDLE_SANITIZE)
  set(HEDDLE_SANITIZER_OPTIONS -fsanitize=${HEDDLE_SANITIZE} -fno-sanitize-recover=undefined
      -fno-omit-frame-pointer -g1)
  # Unoptimised, no access escapes the checks, and the build is quick. Only fuzzers need the speed.
  if(NOT HEDDLE_SANITIZE MATCHES fuzzer)
    list(APPEND HEDDLE_SANITIZER_OPTIONS -O0)
  endif()
  add_compile_options(${HEDDLE_SANITIZER_OPTIONS})
  add_link_options(-fsanitize=${HEDDLE_SANITIZE})
endif()

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
