# Leaves an importable package in <build>/python. The target anyshape_python builds all of it.

if(NOT DEFINED Python_EXECUTABLE AND EXISTS ${PROJECT_SOURCE_DIR}/.venv/bin/python)
  set(Python_EXECUTABLE ${PROJECT_SOURCE_DIR}/.venv/bin/python)
endif()
find_package(Python 3.11 COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
if(NOT Python_FOUND)
  anyshape_fail_for_lack_of("Python 3.11 or later, with its headers" python3-dev)
endif()
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

set(package ${CMAKE_CURRENT_BINARY_DIR}/anyshape)
file(GLOB extension_sources CONFIGURE_DEPENDS *.cpp)
nanobind_add_module(anyshape_python STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN anyshape
  ${extension_sources})
target_link_libraries(anyshape_python PRIVATE anyshape_runtime)
set_target_properties(anyshape_python PROPERTIES
  OUTPUT_NAME _native
  LIBRARY_OUTPUT_DIRECTORY ${package})
if(ANYSHAPE_BUILD_COMPILER)
  add_dependencies(anyshape_python anyshape_compiler_library anyshape_provider_library)
endif()

# Links, so that an edit to the Python source needs no build.
file(GLOB package_files CONFIGURE_DEPENDS anyshape/*.py anyshape/*.pyi anyshape/py.typed)
file(MAKE_DIRECTORY ${package})
foreach(path IN LISTS package_files ITEMS ${CMAKE_CURRENT_SOURCE_DIR}/anyshape/_ort
    ${PROJECT_BINARY_DIR}/bin ${PROJECT_BINARY_DIR}/lib)
  cmake_path(GET path FILENAME name)
  file(CREATE_LINK ${path} ${package}/${name} SYMBOLIC)
endforeach()

if(SKBUILD)
  install(TARGETS anyshape_python LIBRARY DESTINATION anyshape)
  install(FILES ${package_files} DESTINATION anyshape)
  install(DIRECTORY anyshape/_ort DESTINATION anyshape PATTERN __pycache__ EXCLUDE)

  # nanobind's package has its own licence, but that of its hash map only at the top of a header.
  file(GLOB licence ${nanobind_DIR}/../../nanobind-*.dist-info/licenses/LICENSE)
  anyshape_install_licence(nanobind "${licence}")
  file(READ ${nanobind_DIR}/../ext/robin_map/include/tsl/robin_map.h header)
  string(REGEX REPLACE "#ifndef.*" "" comment "${header}")
  file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/robin-map.txt "${comment}")
  anyshape_install_licence(robin-map ${CMAKE_CURRENT_BINARY_DIR}/robin-map.txt)
endif()
