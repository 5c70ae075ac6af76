# anyshape-opt is for work on passes. It stays in the build folder.
add_executable(anyshape-opt main.cpp operator_table.cpp passes.cpp)
target_link_libraries(anyshape-opt PRIVATE anyshape_compiler anyshape_ir_text)
set_target_properties(anyshape-opt PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
