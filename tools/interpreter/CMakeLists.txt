# The checking interpreter of Kernel IR. Only tests and reports use it, so no product links it.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(anyshape_interpreter STATIC ${sources})
target_include_directories(anyshape_interpreter PUBLIC ..)
target_link_libraries(anyshape_interpreter PUBLIC anyshape_kernel)
if(CMAKE_CXX_FLAGS MATCHES -fsanitize=)
  target_compile_options(anyshape_interpreter PRIVATE -O1)
endif()

# The program behind tests/python/operators/interpreted.py. It stays in the build folder.
add_executable(anyshape-interpret program/main.cpp program/device.cpp)
target_link_libraries(anyshape-interpret PRIVATE anyshape_compiler anyshape_interpreter)
set_target_properties(anyshape-interpret PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
