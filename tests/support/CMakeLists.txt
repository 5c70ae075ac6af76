# What the tests that run compiled code share. It is named like a layer, for anyshape_tests.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(anyshape_support STATIC ${sources})
target_include_directories(anyshape_support PRIVATE ..)
target_link_libraries(anyshape_support PUBLIC
  anyshape_compiler anyshape_guard_pages anyshape_interpreter anyshape_ir_text)

# Without these tools, the tests that run AArch64 code on another architecture are skipped.
find_program(ANYSHAPE_QEMU qemu-aarch64)
find_program(ANYSHAPE_ASSEMBLER llvm-mc HINTS ${ANYSHAPE_LLVM_ROOT}/bin)
find_program(ANYSHAPE_LINKER ld.lld HINTS ${ANYSHAPE_LLVM_ROOT}/bin)
set(driver "")
if(ANYSHAPE_QEMU AND ANYSHAPE_ASSEMBLER AND ANYSHAPE_LINKER)
  set(driver ${CMAKE_CURRENT_BINARY_DIR}/aarch64_driver)
  set(source ${CMAKE_CURRENT_SOURCE_DIR}/aarch64_driver.s)
  add_custom_command(OUTPUT ${driver} DEPENDS ${source}
    COMMAND ${ANYSHAPE_ASSEMBLER} --triple=aarch64-linux-gnu --filetype=obj ${source} -o ${driver}.o
    COMMAND ${ANYSHAPE_LINKER} ${driver}.o -o ${driver})
  target_sources(anyshape_support PRIVATE ${driver})
endif()
set_source_files_properties(emulated.cpp PROPERTIES
  COMPILE_DEFINITIONS "ANYSHAPE_QEMU=\"${ANYSHAPE_QEMU}\";ANYSHAPE_AARCH64_DRIVER=\"${driver}\"")
