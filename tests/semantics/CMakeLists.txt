find_package(PkgConfig REQUIRED)
pkg_check_modules(MPFR REQUIRED IMPORTED_TARGET mpfr)

heddle_test(semantics heddle_program PkgConfig::MPFR)

# The matrix and texture helpers choose their vector width once in a process.
foreach(isa avx2 baseline)
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
    break()  # there is one width
  endif()
  add_test(NAME helpers_${isa} COMMAND semantics_test --gtest_brief=1
           --gtest_filter=Matrix.*Products:Matrix.Loads*:Texture.*)
  set_tests_properties(helpers_${isa} PROPERTIES TIMEOUT 900 ENVIRONMENT HEDDLE_ISA=${isa})
endforeach()
