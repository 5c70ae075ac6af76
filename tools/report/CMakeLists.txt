# The two programs behind bench/kernel_report.py. They stay in the build folder.
add_executable(anyshape-traffic traffic.cpp)
target_link_libraries(anyshape-traffic PRIVATE anyshape_compiler anyshape_interpreter)
add_executable(anyshape-pipelines pipelines.cpp)
target_link_libraries(anyshape-pipelines PRIVATE anyshape_runtime)
set_target_properties(anyshape-traffic anyshape-pipelines PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
