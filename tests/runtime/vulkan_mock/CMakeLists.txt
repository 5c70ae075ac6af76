# A loader that passes each call on to the system's, but for one fault. tests/python/test_vulkan.py
# puts its folder on LD_LIBRARY_PATH.
find_library(ANYSHAPE_VULKAN_LOADER vulkan REQUIRED)
add_library(vulkan_mock MODULE loader.cpp)
target_compile_definitions(vulkan_mock PRIVATE SYSTEM_LOADER="${ANYSHAPE_VULKAN_LOADER}")
set_target_properties(vulkan_mock PROPERTIES OUTPUT_NAME vulkan SUFFIX .so.1)

# The runtime's own tests assemble their shaders, so that they need no compiler.
find_package(SPIRV-Tools REQUIRED)
target_link_libraries(test_runtime PRIVATE SPIRV-Tools-static)
