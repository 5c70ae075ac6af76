# Code images as the compiler would make them, so that the runtime is tested without it. They are ELF
# for Windows too, and whatever instruments the rest of the build would make them import symbols.
if(WIN32)
  set(image_compiler cc)
else()
  set(image_compiler ${CMAKE_C_COMPILER})
endif()

function(anyshape_test_image name)
  set(image ${CMAKE_CURRENT_BINARY_DIR}/${name}.so)
  add_custom_command(OUTPUT ${image} DEPENDS ${name}.c
    COMMAND ${image_compiler} -O1 -fPIC -shared -nostdlib -fno-stack-protector
            ${CMAKE_CURRENT_SOURCE_DIR}/${name}.c -o ${image})
  add_custom_target(${name} DEPENDS ${image})
  add_dependencies(test_runtime ${name})
  string(TOUPPER ${name} macro)
  target_compile_definitions(test_runtime PRIVATE ${macro}_PATH="${image}")
endfunction()

anyshape_test_image(plain_image)
anyshape_test_image(importing_image)
anyshape_test_image(relocated_image)
anyshape_test_image(workgroup_image)
