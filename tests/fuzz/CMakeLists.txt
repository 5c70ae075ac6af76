# fuzz_NAME is a libFuzzer program where ANYSHAPE_LIBFUZZER is on. Otherwise it only reads the files
# that it is given. Either way, it replays findings/NAME as a test.
option(ANYSHAPE_LIBFUZZER "Link the fuzz targets with libFuzzer, which needs Clang" OFF)

add_library(fuzz_entry OBJECT entry.cpp)
target_link_libraries(fuzz_entry PUBLIC anyshape_base)
if(ANYSHAPE_LIBFUZZER)
  target_link_options(fuzz_entry INTERFACE -fsanitize=fuzzer)
  foreach(layer IN ITEMS sym target module tensor onnx kernel schedule lower language native
      ir_text)
    target_compile_options(anyshape_${layer} PRIVATE -fsanitize=fuzzer-no-link)
  endforeach()
  # Counters would slow the rest of the runtime and its threads for nothing.
  set(runtime ${PROJECT_SOURCE_DIR}/src/runtime/devices)
  set_source_files_properties(${runtime}/shader.cpp ${runtime}/spirv_reader.cpp
    TARGET_DIRECTORY anyshape_runtime
    PROPERTIES COMPILE_OPTIONS -fsanitize=fuzzer-no-link SKIP_PRECOMPILE_HEADERS ON)
else()
  target_sources(fuzz_entry PRIVATE replay.cpp)
endif()
add_custom_target(fuzzers)
add_dependencies(cpp_tests fuzzers)

# From NAME*.cpp. Further arguments name the layers that it reads with.
function(anyshape_fuzzer name)
  file(GLOB sources CONFIGURE_DEPENDS ${name}*.cpp)
  add_executable(fuzz_${name} ${sources})
  list(TRANSFORM ARGN PREPEND anyshape_)
  target_include_directories(fuzz_${name} PRIVATE ..)
  target_link_libraries(fuzz_${name} PRIVATE fuzz_entry ${ARGN})
  add_dependencies(fuzzers fuzz_${name})
  file(GLOB findings CONFIGURE_DEPENDS findings/${name}/*)
  if(findings)
    add_test(NAME fuzz_${name} COMMAND fuzz_${name} ${findings})
  endif()
endfunction()

anyshape_fuzzer(onnx onnx)
anyshape_fuzzer(ir ir_text)
anyshape_fuzzer(language language)
anyshape_fuzzer(module module)
anyshape_fuzzer(spirv native runtime)
target_include_directories(fuzz_spirv SYSTEM PRIVATE ${ANYSHAPE_LLVM_ROOT}/include)
anyshape_fuzzer(npy runtime)
target_sources(fuzz_npy PRIVATE ${PROJECT_SOURCE_DIR}/src/cli/npy.cpp)
target_include_directories(fuzz_npy PRIVATE ${PROJECT_BINARY_DIR}/layers/cli)
if(ANYSHAPE_LIBFUZZER)
  target_compile_options(fuzz_npy PRIVATE -fsanitize=fuzzer-no-link)
endif()
