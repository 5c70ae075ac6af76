# Shortens a build with sanitizers, whose time would go mostly to the standard headers and to the
# optimiser. Only the layers in which the tests and the fuzzers spend their time are optimised.
set(common_headers <algorithm> <array> <functional> <map> <memory> <optional> <set> <span> <string>
  <unordered_map> <variant> <vector> <fmt/core.h>)
set(busy_layers anyshape_base anyshape_sym anyshape_module anyshape_tensor anyshape_kernel)

get_directory_property(layers DIRECTORY ${PROJECT_SOURCE_DIR} BUILDSYSTEM_TARGETS)
list(FILTER layers INCLUDE REGEX "^anyshape_[a-z]+$")
foreach(layer IN LISTS layers)
  if(layer IN_LIST busy_layers)
    target_compile_options(${layer} PRIVATE -O1)
  endif()
  # Some files of base have flags of their own.
  if(NOT layer STREQUAL anyshape_base)
    target_precompile_headers(${layer} PRIVATE ${common_headers})
  endif()
endforeach()

target_precompile_headers(test_base PRIVATE ${common_headers} <gmock/gmock.h> <gtest/gtest.h>)
get_directory_property(programs BUILDSYSTEM_TARGETS)
list(FILTER programs INCLUDE REGEX "^test_")
list(REMOVE_ITEM programs test_base)
foreach(program IN LISTS programs)
  target_precompile_headers(${program} REUSE_FROM test_base)
endforeach()
