# What users get: lib/libanyshape_runtime.so, lib/libanyshape_compiler.so, bin/anyshape and the
# headers. They lie alike in the build folder, in an installation, and inside the Python package.

if(SKBUILD)
  set(product_root anyshape/)
endif()

# The target anyshape_LAYER_library is libanyshape_LAYER.so, which exports only the C API.
function(anyshape_shared_library layer)
  set(target anyshape_${layer}_library)
  set(exports ${PROJECT_SOURCE_DIR}/cmake/exports.map)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/${layer}/c_api*.cpp)
  add_library(${target} SHARED ${sources})
  target_include_directories(${target} PUBLIC ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(${target} PRIVATE anyshape_${layer})
  # The build ID keys the disk cache. The pool's threads never end, so the code is never unloaded.
  target_link_options(${target} PRIVATE
    LINKER:--version-script=${exports},--build-id,--no-undefined,--gc-sections,-z,nodelete
    LINKER:--exclude-libs,ALL)
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME anyshape_${layer}
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
    LINK_DEPENDS ${exports})
  install(TARGETS ${target} LIBRARY DESTINATION ${product_root}lib)
endfunction()

anyshape_shared_library(runtime)
install(DIRECTORY include/anyshape DESTINATION ${product_root}include)

if(ANYSHAPE_BUILD_COMPILER)
  anyshape_shared_library(compiler)

  file(GLOB command_sources CONFIGURE_DEPENDS src/cli/*.cpp)
  anyshape_include_root(cli include_root)
  add_executable(anyshape ${command_sources})
  target_include_directories(anyshape PRIVATE ${include_root}
    ${PROJECT_BINARY_DIR}/layers/compiler ${PROJECT_BINARY_DIR}/layers/kernel)
  # It compiles through the shared library, as Python does, so the two share their cache entries.
  target_link_libraries(anyshape PRIVATE anyshape_runtime anyshape_onnx anyshape_compiler_library)
  set_target_properties(anyshape PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin
    INSTALL_RPATH $ORIGIN/../lib)
  install(TARGETS anyshape RUNTIME DESTINATION ${product_root}bin)
endif()
