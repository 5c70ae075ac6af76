# Code images as the compiler would make them, so that the runtime is tested without it.
function(anyshape_test_image name)
  add_library(${name} MODULE ${name}.c)
  # Whatever instruments the rest of the build would make the image import symbols.
  target_compile_options(${name} PRIVATE -O1 -fno-stack-protector -fno-sanitize=all
    -fno-profile-arcs -fvisibility=default)
  target_link_options(${name} PRIVATE -nostdlib -fno-sanitize=all)
  add_dependencies(test_runtime ${name})
  string(TOUPPER ${name} macro)
  target_compile_definitions(test_runtime PRIVATE ${macro}_PATH="$<TARGET_FILE:${name}>")
endfunction()

anyshape_test_image(plain_image)
anyshape_test_image(importing_image)
anyshape_test_image(relocated_image)
anyshape_test_image(workgroup_image)
