add_library(heddle_elf STATIC elf_file.cpp embedded_libraries.cpp embedded_runtime.cpp)
target_include_directories(heddle_elf PUBLIC ${PROJECT_SOURCE_DIR}/src)

# The audit module is loaded into every child process, in a namespace of its own. It needs the C
# library alone, and no sanitizer's runtime can follow it there.
add_library(heddle_audit MODULE
  attach.cpp audit.cpp audit_support.cpp keep_ptx.cpp redirect.cpp static_tls.cpp
  elf_file.cpp embedded_libraries.cpp embedded_runtime.cpp
  ${PROJECT_SOURCE_DIR}/src/base/os/loader.cpp)
target_include_directories(heddle_audit PRIVATE ${PROJECT_SOURCE_DIR}/src
  $<TARGET_PROPERTY:fmt::fmt,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_options(heddle_audit PRIVATE -O2 -fno-exceptions -fno-sanitize=all)
target_link_options(heddle_audit PRIVATE -fno-sanitize=all LINKER:--as-needed LINKER:-z,defs)
target_link_libraries(heddle_audit PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(heddle_audit PROPERTIES INSTALL_RPATH "")
heddle_install(heddle_audit)

foreach(target heddle_elf heddle_audit)
  target_include_directories(${target} SYSTEM PUBLIC ${HEDDLE_GENERATED})
  add_dependencies(${target} heddle_libraries_generated)
endforeach()

add_library(heddle_numba MODULE numba.cpp)
target_link_libraries(heddle_numba PRIVATE cuda)
heddle_install(heddle_numba)

add_library(heddle_unversioned MODULE unversioned.cpp)
target_link_libraries(heddle_unversioned PRIVATE cuda)
target_link_options(heddle_unversioned PRIVATE LINKER:--no-as-needed,-soname,libcuda.so)
heddle_install(heddle_unversioned)
