# SPIRV-Tools validates each shader, and only the spirv layer sees it.
find_package(SPIRV-Tools REQUIRED)
target_link_libraries(anyshape_spirv PRIVATE SPIRV-Tools-static)
