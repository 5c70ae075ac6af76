cmake_minimum_required(VERSION 3.25)
project(anyshape VERSION 0.1.0 LANGUAGES C CXX)

option(ANYSHAPE_BUILD_COMPILER "Build the compiler, which needs LLVM" ON)
option(ANYSHAPE_BUILD_PYTHON "Build the Python package, which needs nanobind" OFF)
option(ANYSHAPE_BUILD_TESTS "Build the C++ tests" OFF)
option(ANYSHAPE_WARNINGS_AS_ERRORS "Fail the build on a warning" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)
if(ANYSHAPE_WARNINGS_AS_ERRORS)
  add_compile_options(-Werror)
endif()

include(cmake/layers.cmake)
find_package(Threads REQUIRED)
find_package(fmt REQUIRED)

# A layer sees the headers of the layers that it names, and no others.
anyshape_layer(base USES LIBRARIES fmt::fmt Threads::Threads)
anyshape_layer(sym USES base)
anyshape_layer(module USES sym)
anyshape_layer(runtime USES module)

set_source_files_properties(src/base/version.cpp PROPERTIES
  COMPILE_DEFINITIONS ANYSHAPE_VERSION_TEXT="${PROJECT_VERSION}")
# These are measured in gigabytes a second, in any kind of build.
set_source_files_properties(src/base/hash.cpp src/base/hash_avx2.cpp src/cli/peaks.cpp PROPERTIES
  COMPILE_OPTIONS -O2)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  set_property(SOURCE src/base/hash_avx2.cpp APPEND PROPERTY COMPILE_OPTIONS -mavx2)
endif()

if(ANYSHAPE_BUILD_COMPILER)
  anyshape_layer(tensor USES module)
  anyshape_layer(onnx USES tensor)
  anyshape_layer(graph USES tensor)
  anyshape_layer(bufferize USES tensor)
  anyshape_layer(kernel USES tensor)
  anyshape_layer(schedule USES graph kernel)
  anyshape_layer(lower USES schedule)
  anyshape_layer(plan USES bufferize lower)
  anyshape_layer(native USES kernel)
  include(cmake/llvm.cmake)
  anyshape_layer(compiler USES runtime onnx plan native)
  add_subdirectory(tools/opt)
endif()

include(cmake/products.cmake)
if(ANYSHAPE_BUILD_PYTHON OR SKBUILD)
  add_subdirectory(python)
endif()

if(ANYSHAPE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
