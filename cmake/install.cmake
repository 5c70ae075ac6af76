# Installs the products and the headers, with what CMake and pkg-config need to find them, and the
# licences. In a wheel, the Python package is the prefix.

if(SKBUILD)
  set(CMAKE_INSTALL_BINDIR anyshape/bin)
  set(CMAKE_INSTALL_LIBDIR anyshape/lib)
  set(CMAKE_INSTALL_INCLUDEDIR anyshape/include)
  set(CMAKE_INSTALL_DOCDIR ${SKBUILD_METADATA_DIR}/licenses)
endif()
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/anyshape)

# Both kinds of a library are called anyshape::LAYER, and anyshape-config.cmake loads one of them.
function(anyshape_install_library layer kind target)
  if(NOT TARGET ${target})
    return()
  endif()
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${layer})
  if(layer STREQUAL compiler)
    target_link_libraries(${target} INTERFACE $<INSTALL_INTERFACE:anyshape::runtime>)
  endif()
  install(TARGETS ${target} EXPORT ${kind}-${layer} INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(EXPORT ${kind}-${layer} NAMESPACE anyshape:: DESTINATION ${package_folder})
endfunction()

# Its paths start from the file's own folder, so that an installation can be moved.
function(anyshape_install_pkg_config name layer requires libraries)
  file(RELATIVE_PATH headers ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  list(TRANSFORM libraries PREPEND -l REGEX "^[^/]")
  list(JOIN libraries " " libraries)
  configure_file(cmake/anyshape.pc.in ${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

function(anyshape_install_licence name file)
  if(EXISTS "${file}")
    file(REAL_PATH ${file} file)
    install(FILES ${file} DESTINATION ${CMAKE_INSTALL_DOCDIR}/third-party RENAME ${name}.txt)
  else()
    message(STATUS "Found no licence text for ${name}; add it before you pass this build on")
  endif()
endfunction()

install(DIRECTORY include/anyshape TYPE INCLUDE)
foreach(layer runtime compiler)
  anyshape_install_library(${layer} shared anyshape_${layer}_library)
  anyshape_install_library(${layer} static anyshape_${layer}_archive)
endforeach()
write_basic_package_version_file(anyshape-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/anyshape-config.cmake ${PROJECT_BINARY_DIR}/anyshape-config-version.cmake
  DESTINATION ${package_folder})
anyshape_install_pkg_config(anyshape runtime "" "${runtime_libraries}")

if(ANYSHAPE_BUILD_COMPILER)
  anyshape_install_pkg_config(anyshape-compiler compiler anyshape "${compiler_libraries}")
  file(RELATIVE_PATH to_libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(anyshape PROPERTIES INSTALL_RPATH $ORIGIN/${to_libraries})
  install(TARGETS anyshape)
endif()

if(NOT SKBUILD) # A wheel has these two from pyproject.toml.
  install(FILES LICENSE NOTICE TYPE DOC)
endif()
foreach(package IN LISTS dependency_packages)
  anyshape_install_licence(${package} /usr/share/doc/${package}/copyright)
endforeach()
