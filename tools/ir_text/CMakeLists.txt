# Text forms that only anyshape-opt and the tests need, so no product links them.
add_library(anyshape_ir_text STATIC bufferize_report.cpp parse_function.cpp parse_kernel.cpp)
target_include_directories(anyshape_ir_text PUBLIC ..)
target_link_libraries(anyshape_ir_text PUBLIC anyshape_bufferize anyshape_kernel)
