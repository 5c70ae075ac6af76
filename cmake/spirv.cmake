# SPIRV-Tools validates each shader, and parses it for the finaliser. No other layer sees it.
find_package(SPIRV-Tools REQUIRED)
target_link_libraries(anyshape_spirv PRIVATE SPIRV-Tools-static)
target_link_libraries(anyshape_native PRIVATE SPIRV-Tools-static)
