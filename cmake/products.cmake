# What users get: libanyshape_runtime, libanyshape_compiler and libanyshape_provider in lib/, and
# bin/anyshape. They lie alike in the build folder, in an installation, and inside the Python package.

# The target anyshape_LAYER_library is libanyshape_LAYER.so, which exports only what the version
# script cmake/SCRIPT names.
function(anyshape_shared_library layer script)
  set(target anyshape_${layer}_library)
  set(exports ${PROJECT_SOURCE_DIR}/cmake/${script})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/${layer}/c_api*.cpp)
  add_library(${target} SHARED ${sources})
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(${target} PRIVATE anyshape_${layer})
  if(WIN32)
    target_compile_definitions(${target} PRIVATE ANYSHAPE_EXPORTS)
    target_link_options(${target} PRIVATE LINKER:--gc-sections $<$<CONFIG:Release>:-s>)
    set_target_properties(${target} PROPERTIES PREFIX "" OUTPUT_NAME anyshape_${layer}
      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin
      ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
    return()
  endif()
  # The build ID keys the disk cache. The pool's threads never end, so the code is never unloaded.
  target_link_options(${target} PRIVATE
    LINKER:--version-script=${exports},--build-id,--no-undefined,--gc-sections,-z,nodelete
    LINKER:--exclude-libs,ALL)
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME anyshape_${layer}
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
    LINK_DEPENDS ${exports})
  if(NOT SKBUILD) # A wheel cannot hold the links.
    set_target_properties(${target} PROPERTIES
      VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
  endif()
endfunction()

# The target anyshape_LAYER_archive is libanyshape_LAYER.a: the same objects, less those of the
# layers in WITHOUT. A program that links it needs LIBRARIES too.
function(anyshape_static_library layer)
  cmake_parse_arguments(ARCHIVE "" "" "WITHOUT;LIBRARIES" ${ARGN})
  set(target anyshape_${layer}_archive)
  get_target_property(parts anyshape_${layer} LAYERS)
  list(APPEND parts anyshape_${layer}_library)
  list(REMOVE_ITEM parts ${ARCHIVE_WITHOUT})
  list(TRANSFORM parts REPLACE ".+" "$<TARGET_OBJECTS:\\0>" OUTPUT_VARIABLE objects)
  add_library(${target} STATIC ${objects})
  add_dependencies(${target} ${parts})
  target_link_libraries(${target} PRIVATE ${ARCHIVE_LIBRARIES})
  target_link_options(${target} INTERFACE LINKER:--build-id,-z,nodelete)
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME anyshape_${layer}
    ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
    LINKER_LANGUAGE CXX)
endfunction()

# The C++ library is named for the sake of projects that enable only C.
set(runtime_libraries stdc++ m pthread ${CMAKE_DL_LIBS})
if(NOT ANYSHAPE_HEADER_ONLY_FMT)
  anyshape_file_of(fmt::fmt fmt_library)
  list(PREPEND runtime_libraries ${fmt_library})
endif()

anyshape_shared_library(runtime exports.map)
if(NOT SKBUILD AND NOT WIN32)
  anyshape_static_library(runtime LIBRARIES ${runtime_libraries})
endif()

if(ANYSHAPE_BUILD_COMPILER)
  anyshape_shared_library(compiler exports.map)
  anyshape_shared_library(provider provider-exports.map)
  add_dependencies(anyshape_provider_library anyshape_compiler_library)
  if(NOT SKBUILD AND NOT ANYSHAPE_STATIC_LLVM)
    get_target_property(runtime_layers anyshape_runtime LAYERS)
    anyshape_file_of(SPIRV-Tools-static spirv_library)
    set(compiler_libraries ${llvm_libraries} ${spirv_library})
    anyshape_static_library(compiler WITHOUT ${runtime_layers} LIBRARIES ${compiler_libraries})
  endif()

  file(GLOB_RECURSE command_sources CONFIGURE_DEPENDS src/cli/*.cpp)
  set(page_folder ${PROJECT_SOURCE_DIR}/src/cli/page)
  file(GLOB page_files CONFIGURE_DEPENDS ${page_folder}/*.html ${page_folder}/*.css ${page_folder}/*.js)
  add_custom_command(OUTPUT page_template.cpp
    COMMAND ${CMAKE_COMMAND} -DPAGE=${page_folder}/page.html -DOUTPUT=page_template.cpp
            -P ${PROJECT_SOURCE_DIR}/cmake/embed_page.cmake
    DEPENDS ${page_files} cmake/embed_page.cmake
    VERBATIM)
  anyshape_include_root(cli include_root)
  add_executable(anyshape ${command_sources} page_template.cpp)
  target_include_directories(anyshape PRIVATE ${include_root}
    ${PROJECT_BINARY_DIR}/layers/compiler ${PROJECT_BINARY_DIR}/layers/plan)
  # It compiles through the shared library, as Python does, so the two share their cache entries.
  target_link_libraries(anyshape PRIVATE
    anyshape_runtime anyshape_onnx anyshape_kernel anyshape_compiler_library)
  set_target_properties(anyshape PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
endif()
