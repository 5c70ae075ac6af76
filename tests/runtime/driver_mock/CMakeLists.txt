# Stand-ins for libcuda.so.1 and libamdhip64.so.7. tests/python/test_gpu_drivers.py puts their
# folder on LD_LIBRARY_PATH, and test_runtime loads them by their paths.
function(anyshape_driver_mock vendor name version)
  add_library(${vendor}_mock SHARED driver.cpp)
  string(TOUPPER ${vendor} macro)
  target_compile_definitions(${vendor}_mock PRIVATE MOCK_${macro})
  target_compile_options(${vendor}_mock PRIVATE -O0)
  target_include_directories(${vendor}_mock PRIVATE ${PROJECT_BINARY_DIR}/layers/runtime)
  target_link_libraries(${vendor}_mock PRIVATE anyshape_module anyshape_ptx)
  set_target_properties(${vendor}_mock PROPERTIES OUTPUT_NAME ${name} SUFFIX .so.${version})
  add_dependencies(test_runtime ${vendor}_mock)
  target_compile_definitions(test_runtime PRIVATE ${macro}_MOCK_PATH="$<TARGET_FILE:${vendor}_mock>")
endfunction()

anyshape_driver_mock(cuda cuda 1)
anyshape_driver_mock(hip amdhip64 7)
