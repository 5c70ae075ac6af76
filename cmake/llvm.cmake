# Links the layer `native` with LLVM and lld, and leaves what that takes in `llvm_libraries`.

set(llvm_search PATHS ${ANYSHAPE_LLVM_ROOT}/lib NO_DEFAULT_PATH REQUIRED)

# Sets RESULT to the words that llvm-config prints for the further arguments.
function(anyshape_llvm_config result)
  execute_process(COMMAND ${ANYSHAPE_LLVM_ROOT}/bin/llvm-config ${ARGN}
    OUTPUT_VARIABLE text COMMAND_ERROR_IS_FATAL ANY)
  separate_arguments(words UNIX_COMMAND "${text}")
  set(${result} ${words} PARENT_SCOPE)
endfunction()

# Sets RESULT to LLVM's archives, with only the targets that native/backend.cpp registers.
function(anyshape_static_llvm result)
  set(targets X86 AArch64 AMDGPU NVPTX)
  anyshape_llvm_config(archives --link-static --libs ${targets} lto option passes)
  list(FILTER archives EXCLUDE REGEX Polly)
  list(TRANSFORM archives REPLACE "^-l(.+)" "${ANYSHAPE_LLVM_ROOT}/lib/lib\\1.a")

  anyshape_llvm_config(unused --targets-built)
  list(REMOVE_ITEM unused ${targets})
  list(TRANSFORM unused REPLACE ".+" "LEAVE_OUT(\\0)")
  list(JOIN unused "\n" unused_targets)
  configure_file(cmake/llvm_left_out.cpp.in llvm_left_out.cpp @ONLY)
  add_library(anyshape_llvm_left_out STATIC ${PROJECT_BINARY_DIR}/llvm_left_out.cpp)
  target_include_directories(anyshape_llvm_left_out SYSTEM PRIVATE ${ANYSHAPE_LLVM_ROOT}/include)
  set(${result} ${archives} anyshape_llvm_left_out PARENT_SCOPE)
endfunction()

if(ANYSHAPE_STATIC_LLVM)
  anyshape_static_llvm(llvm)
else()
  find_library(ANYSHAPE_LLVM LLVM ${llvm_search})
  set(llvm ${ANYSHAPE_LLVM})
endif()

# lld's archives are named directly: its CMake targets would bring in the shared LLVM, and every
# other flavour of the linker.
find_library(ANYSHAPE_LLD_ELF lldELF ${llvm_search})
find_library(ANYSHAPE_LLD_COMMON lldCommon ${llvm_search})
find_library(ANYSHAPE_ZSTD zstd REQUIRED)
find_library(ANYSHAPE_ZLIB z REQUIRED)
set(llvm_libraries
  ${ANYSHAPE_LLD_ELF} ${ANYSHAPE_LLD_COMMON} ${llvm} ${ANYSHAPE_ZSTD} ${ANYSHAPE_ZLIB})

target_include_directories(anyshape_native SYSTEM PRIVATE ${ANYSHAPE_LLVM_ROOT}/include)
target_link_libraries(anyshape_native PRIVATE ${llvm_libraries})
