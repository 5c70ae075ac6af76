# A project of its own, on an installed Anyshape:
#
#   cmake -S examples -B build/examples -DCMAKE_PREFIX_PATH=PREFIX [-DLINKAGE=static]
#   cmake --build build/examples

cmake_minimum_required(VERSION 3.25)
project(anyshape_examples LANGUAGES C CXX)

set(LINKAGE shared CACHE STRING "shared or static")
find_package(anyshape 0.1 REQUIRED COMPONENTS ${LINKAGE} OPTIONAL_COMPONENTS compiler)

add_executable(run_module run_module.c)
target_link_libraries(run_module PRIVATE anyshape::runtime)

if(anyshape_compiler_FOUND)
  add_executable(run_onnx run_onnx.cpp)
  target_compile_features(run_onnx PRIVATE cxx_std_20)
  target_link_libraries(run_onnx PRIVATE anyshape::compiler)
endif()
