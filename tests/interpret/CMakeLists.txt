# The program behind tests/python/operators/interpreted.py. It stays in the build folder.
add_executable(anyshape-interpret main.cpp device.cpp)
target_link_libraries(anyshape-interpret PRIVATE anyshape_compiler)
set_target_properties(anyshape-interpret PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
