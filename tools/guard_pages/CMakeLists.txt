# Runs CPU kernels between guard pages. Only tests use it, so no product links it.
add_library(anyshape_guard_pages STATIC device.cpp guarded_block.cpp)
target_include_directories(anyshape_guard_pages PUBLIC ..)
target_link_libraries(anyshape_guard_pages PUBLIC anyshape_runtime)
