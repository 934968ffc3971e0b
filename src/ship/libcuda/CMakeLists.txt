set_source_files_properties(${HEDDLE_GENERATED}/api/exports.cpp PROPERTIES GENERATED ON)
add_library(cuda SHARED dispatch.cpp harness.cpp ${HEDDLE_GENERATED}/api/exports.cpp)
target_link_libraries(cuda PRIVATE heddle_local PUBLIC heddle_cuda_header)
set_target_properties(cuda PROPERTIES SOVERSION 1 LINK_DEPENDS ${HEDDLE_GENERATED}/api/exports.map)
# nodelete: its threads outlive dlclose. Bsymbolic: cuGetProcAddress returns this library's own calls.
target_link_options(cuda PRIVATE LINKER:--version-script=${HEDDLE_GENERATED}/api/exports.map
                    LINKER:-z,nodelete LINKER:-Bsymbolic)
heddle_install(cuda)
