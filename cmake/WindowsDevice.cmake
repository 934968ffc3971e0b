# heddle-device.dll and heddle-jit.dll, where LLVM_DIR names an LLVM that was built for Windows.
find_package(LLVM REQUIRED CONFIG NO_DEFAULT_PATH)
if(LLVM_VERSION_MAJOR LESS 19 OR NOT LLVM_HOST_TRIPLE MATCHES "^x86_64.*(mingw|windows-gnu)")
  message(FATAL_ERROR "The device needs LLVM 19 or newer for x86_64-w64-mingw32, and LLVM_DIR has "
                      "${LLVM_VERSION} for ${LLVM_HOST_TRIPLE}; see docs/windows.md")
endif()
llvm_map_components_to_libnames(llvm_libraries orcjit passes debuginfodwarf X86CodeGen X86Desc X86Info)

heddle_part(ir ir/* USES heddle_base)
heddle_part(lowering ptx/lower/* USES heddle_ir heddle_ptx)
target_link_libraries(heddle_ptx PUBLIC heddle_lowering)
heddle_part(passes passes/* USES heddle_ir)
heddle_part(exec exec/* exec/helpers/* USES heddle_device_system)
# GCC takes vectors on the stack to be aligned to their size, which it does not arrange on Windows.
target_compile_options(heddle_exec PRIVATE -Wa,-muse-unaligned-vector-move)
heddle_part(program program/* agent/* EXCEPT jitdump USES heddle_ptx heddle_exec)
heddle_part(core core/* USES heddle_program)
heddle_part(local local/* ${generated}/local/dispatch.cpp EXCEPT extras USES heddle_core heddle_api)
heddle_dll(heddle-device ${src}/ship/windows/device/device.def USES heddle_device_entry heddle_local)

file(GLOB sources CONFIGURE_DEPENDS ${src}/jit/*.cpp)
add_library(heddle-jit MODULE ${sources} ${src}/ship/windows/device/jit.def)
target_include_directories(heddle-jit SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_link_libraries(heddle-jit PRIVATE heddle_for_llvm heddle_passes heddle_device_system
                      ${llvm_libraries})
# As in src/jit/CMakeLists.txt.
target_compile_options(heddle-jit PRIVATE -O1 -Wno-mismatched-new-delete
                       $<$<NOT:$<BOOL:${LLVM_ENABLE_RTTI}>>:-fno-rtti>)
# GNU's linker would take many minutes over LLVM. Debian's GCC ignores -fuse-ld, so lld takes the
# place of the program by which GCC starts its linker.
find_program(HEDDLE_LLD NAMES ld.lld-19 ld.lld REQUIRED)
file(GENERATE OUTPUT ${PROJECT_BINARY_DIR}/linker/collect2
     CONTENT "#!/bin/sh\nexec '${HEDDLE_LLD}' \"$@\"\n"
     FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
target_link_options(heddle-jit PRIVATE -B${PROJECT_BINARY_DIR}/linker
                    LINKER:--gc-sections,--build-id,--wrap=atexit)

# Optimised, a folder has few enough sections to be compiled as one unit, which is much quicker.
if(CMAKE_BUILD_TYPE STREQUAL Release)
  set(whole heddle_ir heddle_lowering heddle_passes heddle_exec heddle_program heddle_core heddle_local)
endif()
foreach(target IN LISTS whole ITEMS heddle-jit)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0
                        DISABLE_PRECOMPILE_HEADERS ON)
  target_compile_options(${target} PRIVATE -Wa,-mbig-obj -Wno-subobject-linkage)
endforeach()
