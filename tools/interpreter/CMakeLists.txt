# The checking interpreter of Kernel IR. Only tests and reports use it, so no product links it.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(anyshape_interpreter STATIC ${sources})
target_include_directories(anyshape_interpreter PUBLIC ..)
target_link_libraries(anyshape_interpreter PUBLIC anyshape_kernel)
if(CMAKE_CXX_FLAGS MATCHES -fsanitize=)
  target_compile_options(anyshape_interpreter PRIVATE -O1)
endif()
