# The Python package, laid out with links as a wheel lays it out with files.
function(has_xdist result python)
  execute_process(COMMAND ${python} -c "import xdist" RESULT_VARIABLE failed ERROR_QUIET)
  if(failed)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()
find_program(HEDDLE_PYTEST_PYTHON python3 VALIDATOR has_xdist)
find_package(CUDAToolkit 13 REQUIRED)

# A sanitized library cannot be loaded into Python.
if(HEDDLE_SANITIZE)
  return()
elseif(NOT HEDDLE_PYTEST_PYTHON)
  message(WARNING "No Python here has pytest-xdist, so the Python package's tests are skipped.")
  return()
endif()

set(package ${PROJECT_BINARY_DIR}/python/heddle)
file(MAKE_DIRECTORY ${package})
file(GLOB modules CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/python/heddle/*.py)
foreach(path ${modules} ${PROJECT_BINARY_DIR}/bin ${PROJECT_BINARY_DIR}/lib)
  cmake_path(GET path FILENAME name)
  file(CREATE_LINK ${path} ${package}/${name} SYMBOLIC)
endforeach()

set(environment HEDDLE_TEST_BUILD=${PROJECT_BINARY_DIR} HEDDLE_TEST_LIB13=${CUDAToolkit_LIBRARY_DIR}
    HEDDLE_CACHE_DIR=${PROJECT_BINARY_DIR}/test/cache PYTHONDONTWRITEBYTECODE=1
    PYTHONPATH=${PROJECT_BINARY_DIR}/python:${CMAKE_CURRENT_SOURCE_DIR}/suite)
add_test(NAME python COMMAND ${HEDDLE_PYTEST_PYTHON} -m unittest -v
         WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(python PROPERTIES TIMEOUT 900 ENVIRONMENT "${environment}")
