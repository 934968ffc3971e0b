# All that is tested on Arm, natively or under an emulator. docs/arm.md says what is left out.
if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  # Never built, but it tells clang-tidy how to read it.
  add_library(arm_test OBJECT EXCLUDE_FROM_ALL arm_test.cpp)
  target_include_directories(arm_test PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(arm_test PRIVATE heddle_program)
  return()
endif()

set(tests ${PROJECT_SOURCE_DIR}/tests)
set(out ${PROJECT_BINARY_DIR}/test)
list(JOIN CMAKE_CROSSCOMPILING_EMULATOR " " emulator)

foreach(name ir ptx passes exec program semantics differential core)
  add_subdirectory(${tests}/${name} ${name})
endforeach()
heddle_test(arm heddle_program heddle_trace)

# The driver's tests, but for those that need OpenGL or NVIDIA's files. The system may not know that
# Arm programs go to the emulator, so a script starts the second process.
add_executable(api_peer ${tests}/api/peer/peer.cpp)
set_target_properties(api_peer PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${out})
target_compile_options(api_peer PRIVATE -O0)
target_link_libraries(api_peer PRIVATE heddle_cuda_header ${CMAKE_DL_LIBS})
file(GENERATE OUTPUT ${out}/api_peer.sh
     CONTENT "#!/bin/sh\nexec ${emulator} '$<TARGET_FILE:api_peer>' \"$@\"\n"
     FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
heddle_test(api cuda ${CMAKE_DL_LIBS})
set(sources fixture graph_test memory_test module_test stream_test)
list(TRANSFORM sources REPLACE .+ ${tests}/api/\\0.cpp)
set_target_properties(api_test PROPERTIES SOURCES "${sources}")
add_dependencies(api_test api_peer)
target_compile_options(api_test PRIVATE -O0)
target_compile_definitions(api_test PRIVATE PEER="${out}/api_peer.sh" DRIVER="$<TARGET_FILE:cuda>")

add_test(NAME mandelbrot COMMAND mandelbrot ${PROJECT_SOURCE_DIR}/examples/mandelbrot.ptx)
set_tests_properties(mandelbrot PROPERTIES ENVIRONMENT HEDDLE_CACHE_DIR=${out}/cache)

set(toolkits ${PROJECT_SOURCE_DIR}/build/toolkits)
find_program(HEDDLE_NVCC nvcc HINTS ${toolkits}/13/nvidia/cu13/bin)
find_file(HEDDLE_CUDART libcudart_static.a NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH
          PATHS ${toolkits}/13-aarch64/nvidia/cu13/lib /usr/local/cuda/targets/sbsa-linux/lib)
if(NOT HEDDLE_NVCC OR NOT HEDDLE_CUDART)
  message(WARNING "Without nvcc and its runtime for Arm, the tests of `heddle` are skipped")
  return()
endif()

# arm_program(NAME file.cu [nvcc option...]): linked with NVIDIA's runtime, as nvcc would link it.
cmake_path(GET HEDDLE_CUDART PARENT_PATH runtime)
function(arm_program name source)
  add_custom_command(OUTPUT ${name}.o DEPENDS ${source} VERBATIM
    COMMAND ${HEDDLE_NVCC} -ccbin ${CMAKE_CXX_COMPILER} -arch=compute_80
            -I${runtime}/../include -I${runtime}/../include/cccl
            -Xcompiler -fPIC ${ARGN} -c ${source} -o ${name}.o)
  add_executable(${name} ${name}.o)
  target_link_libraries(${name} PRIVATE ${HEDDLE_CUDART} ${CMAKE_DL_LIBS} Threads::Threads)
  set_target_properties(${name} PROPERTIES
    LINKER_LANGUAGE CXX RUNTIME_OUTPUT_DIRECTORY ${out}/programs INSTALL_RPATH "")
endfunction()
arm_program(static13 ${tests}/programs/workload.cu -DENTRY=workload13)
target_sources(static13 PRIVATE ${tests}/programs/main.c)
arm_program(profiled ${tests}/programs/profiled.cu -O2 -g -lineinfo)
arm_program(bugs ${tests}/programs/bugs/bugs.cu -lineinfo --extended-lambda)
arm_program(entry_points ${CMAKE_CURRENT_SOURCE_DIR}/entry_points.cu -x c++)

add_test(NAME commands COMMAND ${HEDDLE_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/test_commands.py -v)
set_tests_properties(commands PROPERTIES TIMEOUT 900 ENVIRONMENT
  "HEDDLE_TEST_BUILD=${PROJECT_BINARY_DIR};HEDDLE_TEST_EMULATOR=${emulator};HEDDLE_CACHE_DIR=${out}/cache")
