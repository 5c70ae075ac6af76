# Programs on the public API alone, which the tests in tests/python run.

add_executable(run_module ${PROJECT_SOURCE_DIR}/examples/run_module.c)
set_target_properties(run_module PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_compile_options(run_module PRIVATE -pedantic)
target_link_libraries(run_module PRIVATE anyshape_runtime_library)

add_executable(generate generate.c)
set_target_properties(generate PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_compile_options(generate PRIVATE -pedantic)
target_link_libraries(generate PRIVATE anyshape_runtime_library)

add_executable(run_threads run_threads.c)
target_link_libraries(run_threads PRIVATE anyshape_runtime_library Threads::Threads)

if(ANYSHAPE_BUILD_COMPILER)
  add_executable(through_onnxruntime through_onnxruntime.c)
  target_link_libraries(through_onnxruntime PRIVATE ${CMAKE_DL_LIBS})
  add_library(custom_operator MODULE custom_operator.c)

  add_executable(run_kernel run_kernel.c)
  set_target_properties(run_kernel PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
  target_compile_options(run_kernel PRIVATE -pedantic)
  target_link_libraries(run_kernel PRIVATE anyshape_compiler_library anyshape_runtime_library)

  add_executable(api_checks api_checks.cpp)
  target_compile_options(api_checks PRIVATE -O0)
  target_link_libraries(api_checks PRIVATE
    anyshape_compiler_library anyshape_runtime_library GTest::gtest)
endif()
