# Sets RESULT to an include path that holds one link, to src/NAME.
function(anyshape_include_root name result)
  set(root ${PROJECT_BINARY_DIR}/layers/${name})
  file(MAKE_DIRECTORY ${root})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/src/${name} ${root}/${name} SYMBOLIC)
  set(${result} ${root} PARENT_SCOPE)
endfunction()

# Builds src/NAME as the static library anyshape_NAME.
#
# Each layer's include path holds one link, to its own folder, so that including a header of a
# layer that USES does not reach fails to compile. The target's property LAYERS lists it and the
# layers that it reaches.
function(anyshape_layer name)
  cmake_parse_arguments(LAYER "" "" "USES;LIBRARIES" ${ARGN})
  set(folder ${PROJECT_SOURCE_DIR}/src/${name})
  anyshape_include_root(${name} include_root)

  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  # A layer's part of the C API goes only into its shared library.
  list(FILTER sources EXCLUDE REGEX "/c_api[a-z_]*\\.cpp$")
  string(TOLOWER ${CMAKE_SYSTEM_NAME} system)
  set(other_systems linux windows)
  list(REMOVE_ITEM other_systems ${system})
  list(FILTER sources EXCLUDE REGEX "/base/os/${other_systems}/[^/]*$")
  if(NOT sources)
    set(sources ${PROJECT_BINARY_DIR}/empty.cpp)
    file(TOUCH ${sources})
  endif()
  add_library(anyshape_${name} STATIC ${sources})
  target_include_directories(anyshape_${name} PUBLIC ${include_root})
  list(TRANSFORM LAYER_USES PREPEND anyshape_)
  target_link_libraries(anyshape_${name} PUBLIC ${LAYER_USES} ${LAYER_LIBRARIES})

  set(reached anyshape_${name})
  foreach(used IN LISTS LAYER_USES)
    get_target_property(further ${used} LAYERS)
    list(APPEND reached ${further})
  endforeach()
  list(REMOVE_DUPLICATES reached)
  set_target_properties(anyshape_${name} PROPERTIES LAYERS "${reached}")
endfunction()
