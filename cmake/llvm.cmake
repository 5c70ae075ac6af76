# LLVM is linked as the distribution's shared library. lld has none, so its archives are named
# directly: its CMake targets would bring in every other flavour of the linker.
set(ANYSHAPE_LLVM_ROOT /usr/lib/llvm-19 CACHE PATH "Where LLVM's and lld's include/ and lib/ are")
set(llvm_search PATHS ${ANYSHAPE_LLVM_ROOT}/lib NO_DEFAULT_PATH REQUIRED)
find_library(ANYSHAPE_LLVM LLVM ${llvm_search})
find_library(ANYSHAPE_LLD_ELF lldELF ${llvm_search})
find_library(ANYSHAPE_LLD_COMMON lldCommon ${llvm_search})
find_library(ANYSHAPE_ZSTD zstd REQUIRED)
find_package(ZLIB REQUIRED)

target_include_directories(anyshape_native SYSTEM PRIVATE ${ANYSHAPE_LLVM_ROOT}/include)
target_link_libraries(anyshape_native PRIVATE
  ${ANYSHAPE_LLD_ELF} ${ANYSHAPE_LLD_COMMON} ${ANYSHAPE_LLVM} ${ANYSHAPE_ZSTD} ZLIB::ZLIB)
