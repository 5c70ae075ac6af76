# The PTX interpreter behind the tests' CUDA driver. No product links it.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(anyshape_ptx STATIC ${sources})
target_include_directories(anyshape_ptx PUBLIC ..)
target_link_libraries(anyshape_ptx PUBLIC anyshape_base)
# A product and a sum are rounded apart, unless the PTX fuses them.
target_compile_options(anyshape_ptx PRIVATE -ffp-contract=off -fno-math-errno)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  # An instruction on a warp's 32 lanes is then four vector instructions.
  target_compile_options(anyshape_ptx PRIVATE -march=x86-64-v3)
endif()
