# Adds each folder below `parent` that has a CMakeLists.txt.
function(heddle_add_subdirectories parent)
  file(GLOB lists CONFIGURE_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/${parent}/*/CMakeLists.txt)
  foreach(list IN LISTS lists)
    cmake_path(GET list PARENT_PATH folder)
    cmake_path(NORMAL_PATH folder)
    add_subdirectory(${folder})
  endforeach()
endfunction()

# heddle_library(NAME dependency...): the static library heddle_NAME, of every source in this folder.
function(heddle_library name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  list(FILTER sources EXCLUDE REGEX /src/base/os/windows/)
  add_library(heddle_${name} STATIC ${sources})
  target_include_directories(heddle_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(heddle_${name} PUBLIC ${ARGN})
  if(name IN_LIST HEDDLE_UNSANITIZED)
    heddle_never_sanitize(heddle_${name})
  endif()
endfunction()

# heddle_test(NAME dependency...): the GoogleTest program NAME_test, of the sources in this folder.
function(heddle_test name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name}_test ${sources})
  set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test)
  target_include_directories(${name}_test PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_compile_options(${name}_test PRIVATE -O1)
  target_link_libraries(${name}_test PRIVATE ${ARGN} GTest::gmock GTest::gtest_main)
  add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1)
  set_tests_properties(${name} PROPERTIES
    TIMEOUT 900 ENVIRONMENT HEDDLE_CACHE_DIR=${PROJECT_BINARY_DIR}/test/cache)
endfunction()

# heddle_never_sanitize(target): compiles it as usual even if HEDDLE_SANITIZE is set.
function(heddle_never_sanitize target)
  get_target_property(options ${target} COMPILE_OPTIONS)
  list(REMOVE_ITEM options ${HEDDLE_SANITIZER_OPTIONS})
  set_target_properties(${target} PROPERTIES COMPILE_OPTIONS "${options}")
endfunction()

# heddle_install(target...): programs go to bin and libraries to lib, as in the build folder.
function(heddle_install)
  install(TARGETS ${ARGN} RUNTIME DESTINATION bin LIBRARY DESTINATION lib)
endfunction()

# heddle_plugin(NAME dependency...): libheddle-NAME.so, of plugin.cpp, which libcuda opens on demand.
function(heddle_plugin name)
  add_library(heddle-${name} MODULE plugin.cpp)
  target_link_libraries(heddle-${name} PRIVATE ${ARGN})
  target_link_options(heddle-${name} PRIVATE LINKER:--as-needed
                      LINKER:--version-script=${PROJECT_SOURCE_DIR}/src/ship/plugin.map)
  heddle_install(heddle-${name})
endfunction()
