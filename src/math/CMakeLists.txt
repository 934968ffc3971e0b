# Static, so that it cannot clash with a program's own BLAS or change that one's threads.
find_library(OPENBLAS64_LIBRARY libopenblas64.a PATH_SUFFIXES openblas64-pthread REQUIRED)
# Debian 12 has pocketfft's header only as a part of gemmi-dev. Nothing else of that is used.
find_path(POCKETFFT_INCLUDE_DIR pocketfft_hdronly.h PATH_SUFFIXES gemmi/third_party REQUIRED)
find_path(SOBOL_INCLUDE_DIR boost/random/detail/sobol_table.hpp REQUIRED)

heddle_library(math heddle_base ${OPENBLAS64_LIBRARY} -l:libgfortran.so.5 Threads::Threads)
target_include_directories(heddle_math SYSTEM PRIVATE ${POCKETFFT_INCLUDE_DIR} ${SOBOL_INCLUDE_DIR})
# It takes as long to compile as all the rest.
set_source_files_properties(sweep.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# As in Fortran, a complex product does not look for infinities.
target_compile_options(heddle_math PRIVATE -fcx-fortran-rules -ftree-vectorize)
# Sanitizers cannot follow stacks that are switched and abandoned.
heddle_never_sanitize(heddle_math)
