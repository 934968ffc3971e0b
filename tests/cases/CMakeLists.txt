# What nvcc makes of CUDA C++, run from end to end in each execution mode.
find_package(CUDAToolkit 13 REQUIRED)
# A sanitized library cannot be loaded into these programs, which are built without one.
if(HEDDLE_SANITIZE)
  return()
endif()

set(out ${PROJECT_BINARY_DIR}/test/cases)
file(MAKE_DIRECTORY ${out})

# case_program(NAME SOURCE option...)
function(case_program name source)
  set(source ${CMAKE_CURRENT_SOURCE_DIR}/${source})
  add_custom_command(OUTPUT ${out}/${name} DEPENDS ${source} DEPFILE ${out}/${name}.d
    COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -L${CUDAToolkit_LIBRARY_DIR} -I${PROJECT_SOURCE_DIR}/tests
            ${ARGN} -MD -MF ${out}/${name}.d ${source} -o ${out}/${name}
    COMMENT "Building the test program ${name}" VERBATIM)
  set(programs ${programs} ${out}/${name} PARENT_SCOPE)
endfunction()

case_program(optimised cases.cu -arch=compute_80)
case_program(debug cases.cu -arch=sm_80 -G -rdc=true -Xnvlink --suppress-stack-size-warning)
case_program(algorithms algorithms.cu -arch=compute_80)
case_program(timing timing.cu -arch=compute_80)
case_program(two_targets targets.cu -gencode arch=compute_80,code=compute_80
             -gencode arch=compute_86,code=compute_86)
case_program(newer_target targets.cu -gencode arch=compute_90a,code=compute_90a)
add_custom_target(case_programs ALL DEPENDS ${programs})

add_test(NAME cases COMMAND ${HEDDLE_PYTHON} -B -m unittest -v test_cases
         WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(cases PROPERTIES TIMEOUT 900 ENVIRONMENT
  "HEDDLE_TEST_BUILD=${PROJECT_BINARY_DIR};HEDDLE_CACHE_DIR=${PROJECT_BINARY_DIR}/test/cache")
