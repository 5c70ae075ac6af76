# find_package(anyshape [COMPONENTS runtime compiler shared|static])
#
# Defines anyshape::runtime, and anyshape::compiler if that was installed. They are the shared
# libraries, unless `static` is among the components.

set(_anyshape_kind shared)
if("static" IN_LIST anyshape_FIND_COMPONENTS)
  set(_anyshape_kind static)
endif()

foreach(_anyshape_part runtime compiler)
  set(_anyshape_file "${CMAKE_CURRENT_LIST_DIR}/${_anyshape_kind}-${_anyshape_part}.cmake")
  if(EXISTS "${_anyshape_file}")
    include("${_anyshape_file}")
    set(anyshape_${_anyshape_part}_FOUND TRUE)
    set(anyshape_${_anyshape_kind}_FOUND TRUE)
  endif()
endforeach()

foreach(_anyshape_part IN LISTS anyshape_FIND_COMPONENTS)
  if(anyshape_FIND_REQUIRED_${_anyshape_part} AND NOT anyshape_${_anyshape_part}_FOUND)
    set(anyshape_FOUND FALSE)
    set(anyshape_NOT_FOUND_MESSAGE "This installation lacks the component '${_anyshape_part}'.")
  endif()
endforeach()

unset(_anyshape_file)
unset(_anyshape_kind)
