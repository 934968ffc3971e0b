# The build for Windows, with MinGW-w64. It leaves all that a user needs in bin. The 32-bit build
# lies in a folder of the 64-bit one, and fills bin/x86.
if(CMAKE_SIZEOF_VOID_P EQUAL 8)
  set(HEDDLE_TARGET win64)
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
else()
  set(HEDDLE_TARGET win32)
  set(underscore _)
  # Addresses and counts are held in 64 bits everywhere.
  set(narrow_options -Wno-narrowing -Wno-sign-compare)
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/../bin/x86)
endif()
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
set(CMAKE_SHARED_LIBRARY_PREFIX "")
set(CMAKE_SHARED_MODULE_PREFIX "")

set(HEDDLE_SYSTEM_OPTIONS -Wno-attributes ${narrow_options})
include(cmake/Common.cmake)
set(CMAKE_CXX_USE_RESPONSE_FILE_FOR_INCLUDES OFF)
# GCC 12 finds these in MinGW's and its own headers, where there are none.
add_compile_options($<$<CONFIG:Release>:-Wno-array-bounds>)
add_compile_definitions(_WIN32_WINNT=0x0A00 WIN32_LEAN_AND_MEAN HEDDLE_VERSION="${PROJECT_VERSION}")
# A 32-bit export has no @N in its name.
add_link_options(-static -s -Wl,--enable-stdcall-fixup)

include(cmake/Generate.cmake)
set(src ${PROJECT_SOURCE_DIR}/src)
set(generated ${HEDDLE_GENERATED})

set(packages ${PROJECT_SOURCE_DIR}/build/toolkits/windows)
execute_process(COMMAND ${HEDDLE_PYTHON} ${PROJECT_SOURCE_DIR}/scripts/windows_libraries.py
                ${packages} COMMAND_ERROR_IS_FATAL ANY)
# Of this machine's headers, only these may be seen.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/include)
foreach(name fmt xxhash.h)
  find_file(HEDDLE_HEADER_${name} ${name} PATHS /usr/include /usr/local/include NO_DEFAULT_PATH
            REQUIRED)
  file(CREATE_LINK ${HEDDLE_HEADER_${name}} ${PROJECT_BINARY_DIR}/include/${name} SYMBOLIC)
endforeach()
include_directories(${src} ${PROJECT_SOURCE_DIR})
include_directories(SYSTEM ${generated} ${PROJECT_BINARY_DIR}/include ${packages}/Library/include)

heddle_generate(driver api/cuda_types.h api/cuda.h api/records.h api/call_table.cpp api/exports.cpp
                api/exports.def local/handlers.h local/dispatch.cpp)
heddle_generate(schema marshal/types.h marshal/call_ids.h marshal/schema.cpp marshal/exports.cpp)

# Most of a file's time would go into these headers. Compiling a folder as one unit is no help here:
# binutils take time that grows with the square of an object's sections.
add_library(heddle_headers STATIC ${src}/ship/windows/header_libraries.cpp)
target_precompile_headers(heddle_headers PRIVATE <algorithm> <atomic> <chrono> <condition_variable>
  <deque> <functional> <map> <memory> <mutex> <set> <span> <sstream> <unordered_map> <vector>
  ${src}/base/result.h)

# heddle_part(NAME [OBJECT] pattern... [EXCEPT name...] [USES library...]): a library of those sources.
function(heddle_part name)
  cmake_parse_arguments(part OBJECT "" "EXCEPT;USES" ${ARGN})
  foreach(pattern IN LISTS part_UNPARSED_ARGUMENTS)
    set(found ${pattern})
    if(NOT IS_ABSOLUTE ${pattern})
      file(GLOB found CONFIGURE_DEPENDS ${src}/${pattern}.cpp)
    endif()
    list(APPEND sources ${found})
  endforeach()
  foreach(excepted IN LISTS part_EXCEPT)
    list(FILTER sources EXCLUDE REGEX "/${excepted}\\.cpp$")
  endforeach()
  if(part_OBJECT)
    add_library(heddle_${name} OBJECT ${sources})
  else()
    add_library(heddle_${name} STATIC ${sources})
  endif()
  target_precompile_headers(heddle_${name} REUSE_FROM heddle_headers)
  target_link_libraries(heddle_${name} PUBLIC ${part_USES})
  add_dependencies(heddle_${name} heddle_driver_generated heddle_schema_generated)
endfunction()

# heddle_dll(NAME source... USES library...)
function(heddle_dll name)
  cmake_parse_arguments(dll "" "" USES ${ARGN})
  add_library(${name} SHARED ${dll_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PRIVATE ${dll_USES})
  target_precompile_headers(${name} REUSE_FROM heddle_headers)
endfunction()

heddle_part(base base/* base/os/aligned_range base/os/windows/* USES heddle_headers ntdll ws2_32)
# See utf8_paths.cpp. libstdc++ asks for it too, after our libraries have been searched.
set(conversion _ZNKSt7codecvtIwciE5do_inERiPKcS3_RS3_PwS5_RS5_)
set_source_files_properties(${src}/base/os/windows/utf8_paths.cpp PROPERTIES
                            COMPILE_DEFINITIONS HEDDLE_PATH_CONVERSION="${conversion}")
target_link_options(heddle_base INTERFACE
                    LINKER:--wrap=${conversion},-u,${underscore}__wrap_${conversion})

if(HEDDLE_TARGET STREQUAL win64)
  file(COPY ${packages}/ship/ DESTINATION ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
  set(compression ${packages}/ship/zstd.dll ${packages}/ship/lz4.dll)
else()
  heddle_part(no_compression ship/windows/no_compression USES heddle_base)
  set(compression heddle_no_compression)
  set(not_shown describe json_views routines show text_views)
endif()

heddle_part(api api/* ${generated}/api/call_table.cpp USES heddle_base)
heddle_part(ptx ptx/* USES heddle_base ${compression})
heddle_part(marshal marshal/* ${generated}/marshal/schema.cpp ${generated}/marshal/exports.cpp
            USES heddle_api heddle_ptx)
heddle_part(trace trace/* EXCEPT addresses compare extract player.* replay ${not_shown}
            USES heddle_marshal)

heddle_dll(heddle-inject ${src}/ship/windows/injector.cpp USES heddle_base)
heddle_dll(nvcuda ${src}/ship/windows/dispatch.cpp ${src}/local/library.cpp
           ${generated}/api/exports.cpp ${generated}/api/exports.def USES heddle_api)
heddle_dll(heddle-trace ${src}/ship/libheddle-trace/plugin.cpp ${src}/ship/windows/trace.def
           USES heddle_trace)
add_executable(heddle ${src}/ship/windows/main.cpp)
target_link_libraries(heddle PRIVATE heddle_trace)
target_precompile_headers(heddle REUSE_FROM heddle_headers)

if(HEDDLE_TARGET STREQUAL win64)
  heddle_part(link link/* EXCEPT gate listen USES heddle_base
              ${packages}/ship/heddle-ssl-3.dll ${packages}/ship/heddle-crypto-3.dll)
  heddle_part(remote remote/* EXCEPT session.* USES heddle_marshal heddle_link)
  heddle_dll(heddle-remote ${src}/ship/libheddle-remote/plugin.cpp ${src}/ship/windows/remote.def
             USES heddle_remote)

  set(majors 11 12 13)
  set(names cudart64_110 cudart64_12 cudart64_13)
  heddle_generate(runtime cudart/types.h cudart/handlers.h cudart/error_names.inc
                  cudart/exports_11.cpp cudart/exports_12.cpp cudart/exports_13.cpp
                  cudart/exports_11.def cudart/exports_12.def cudart/exports_13.def)
  heddle_part(cudart cudart/* USES heddle_api nvcuda)
  add_dependencies(heddle_cudart heddle_runtime_generated)
  foreach(major name IN ZIP_LISTS majors names)
    set(exports ${generated}/cudart/exports_${major})
    heddle_dll(${name} ${exports}.cpp ${exports}.def USES heddle_cudart)
  endforeach()

  # What the device has for Windows alone is compiled with or without an LLVM.
  heddle_part(device_system base/os/windows/device/* USES heddle_base synchronization)
  heddle_part(device_entry OBJECT ship/windows/device/* EXCEPT for_llvm)
  heddle_part(for_llvm OBJECT ship/windows/device/for_llvm)
endif()

if(LLVM_DIR AND HEDDLE_TARGET STREQUAL win64)
  include(cmake/WindowsDevice.cmake)
else()
  target_sources(heddle_ptx PRIVATE ${src}/ship/windows/no_lowering.cpp)
  set_source_files_properties(${src}/ptx/forms.cpp PROPERTIES COMPILE_DEFINITIONS HEDDLE_NO_DEVICE)
  file(REMOVE ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/heddle-device.dll
       ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/heddle-jit.dll)
endif()

if(HEDDLE_BUILD_TESTS)
  include(tests/windows/Programs.cmake)
endif()
