# The program behind tests/python/operators/checked_session.py. It stays in the build folder.
add_executable(anyshape-runner main.cpp worst_case_device.cpp)
target_link_libraries(anyshape-runner PRIVATE
  anyshape_compiler anyshape_guard_pages anyshape_interpreter)
set_target_properties(anyshape-runner PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
