# What is installed besides bin and lib, and the Debian package.
install(CODE "set(HEDDLE_BUILD [[${PROJECT_BINARY_DIR}]])
              set(HEDDLE_PYTHON [[${HEDDLE_PYTHON}]])
              set(HEDDLE_MAKE [[${CMAKE_MAKE_PROGRAM}]])")
install(SCRIPT cmake/InstallAfter.cmake)
install(FILES LICENSE DESTINATION share/doc/heddle RENAME copyright)
install(FILES LICENSE README.md DESTINATION share/doc/heddle)
install(DIRECTORY docs DESTINATION share/doc/heddle)

# The command writes its own manual page and completions.
if(NOT CMAKE_CROSSCOMPILING AND NOT HEDDLE_SANITIZE)
  function(heddle_share path)
    set(file ${PROJECT_BINARY_DIR}/share/${path})
    cmake_path(GET path PARENT_PATH folder)
    file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/${folder})
    string(REGEX REPLACE "\\.gz$" "" plain ${file})
    if(NOT plain STREQUAL file)
      set(compress COMMAND gzip -9nf ${plain})
    endif()
    add_custom_command(OUTPUT ${file} COMMAND heddle ${ARGN} > ${plain} ${compress}
                       DEPENDS heddle VERBATIM)
    target_sources(heddle_share PRIVATE ${file})
    install(FILES ${file} DESTINATION share/${folder})
  endfunction()
  add_custom_target(heddle_share ALL)
  heddle_share(man/man1/heddle.1.gz manual)
  heddle_share(bash-completion/completions/heddle completion bash)
  heddle_share(zsh/vendor-completions/_heddle completion zsh)
  heddle_share(fish/vendor_completions.d/heddle.fish completion fish)
endif()

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_NAME heddle)
set(CPACK_PACKAGE_CONTACT "Heddle maintainers <nobody@example.invalid>" CACHE STRING
    "The maintainer that the Debian package names")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "run unmodified CUDA programs on a CPU")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "Heddle stands in for libcuda and libcudart, and compiles each kernel's PTX to
SIMD code. It also checks, traces and profiles CUDA programs. Its libraries
are in a private folder, and hide no real driver.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_COMPRESSION_TYPE zstd)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# NCCL opens this, and only in a job that mpirun has started.
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libopenmpi3 | libopenmpi3t64 | libopenmpi40")
# The installation must see /usr as its prefix, and not the folder in which CPack gathers the files.
set(CPACK_SET_DESTDIR ON)
set(CPACK_INSTALL_PREFIX /usr)
set(CPACK_PACKAGING_INSTALL_PREFIX /usr)
set(CPACK_VERBATIM_VARIABLES ON)
include(CPack)
