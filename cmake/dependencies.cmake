# Finds what the build needs, and names all that is missing in one message. Leaves the Debian
# packages of the dependencies in `dependency_packages`.

if(NOT CMAKE_SYSTEM_NAME STREQUAL Linux AND NOT (MINGW AND NOT ANYSHAPE_BUILD_COMPILER))
  message(FATAL_ERROR "Anyshape is for Linux. Its runtime also builds for Windows with MinGW-w64.")
endif()

set(ANYSHAPE_LLVM_ROOT /usr/lib/llvm-19 CACHE PATH "Where LLVM's and lld's include/ and lib/ are")

# Further arguments are lines of advice.
function(anyshape_fail_for_lack_of what packages)
  list(JOIN what ", " what)
  list(JOIN packages " " packages)
  message(FATAL_ERROR "Building Anyshape needs ${what}. On Debian 12, run:\n"
    "    apt-get install ${packages}\n" ${ARGN})
endfunction()

# Puts a link to HEADER, or to its folder, on the include path. The whole of ANYSHAPE_HEADERS_FROM
# cannot go there, since it has the headers of another C library too.
function(anyshape_borrow_header header)
  string(REGEX REPLACE "/.*" "" top ${header})
  set(links ${PROJECT_BINARY_DIR}/dependencies)
  file(MAKE_DIRECTORY ${links})
  file(CREATE_LINK ${ANYSHAPE_HEADERS_FROM}/${top} ${links}/${top} SYMBOLIC)
  include_directories(SYSTEM ${links})
endfunction()

# Looks for HEADER on the usual paths, or else only under the folder that follows.
macro(anyshape_dependency title package header)
  unset(include_folder)
  if(${ARGC} GREATER 3)
    find_path(include_folder ${header} PATHS ${ARGN} NO_DEFAULT_PATH NO_CACHE)
  elseif(ANYSHAPE_HEADERS_FROM)
    find_path(include_folder ${header} PATHS ${ANYSHAPE_HEADERS_FROM}
      NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH NO_CACHE)
    anyshape_borrow_header(${header})
  else()
    find_path(include_folder ${header} NO_CACHE)
    if(include_folder)
      include_directories(SYSTEM ${include_folder})
    endif()
  endif()
  list(APPEND dependency_packages ${package})
  if(NOT include_folder)
    list(APPEND missing_titles ${title})
    list(APPEND missing_packages ${package})
  endif()
endmacro()

# Sets RESULT to the library file of an imported target, by its name without a version if it has one.
function(anyshape_file_of target result)
  get_target_property(file ${target} LOCATION)
  string(REGEX REPLACE "(\\.so)[.0-9]+$" "\\1" file ${file})
  set(${result} ${file} PARENT_SCOPE)
endfunction()

anyshape_dependency(fmt libfmt-dev fmt/core.h)
anyshape_dependency(xxHash libxxhash-dev xxhash.h)
anyshape_dependency(nlohmann-json nlohmann-json3-dev nlohmann/json.hpp)
anyshape_dependency(Vulkan-Headers libvulkan-dev vulkan/vulkan_core.h)
anyshape_dependency(SPIRV-Headers spirv-headers spirv/unified1/spirv.h)
if(ANYSHAPE_HEADERS_FROM)
  anyshape_borrow_header(vk_video)
endif()
if(ANYSHAPE_BUILD_COMPILER)
  anyshape_dependency(protozero libprotozero-dev protozero/pbf_reader.hpp)
  anyshape_dependency(CLI11 libcli11-dev CLI/App.hpp)
  anyshape_dependency(SPIRV-Tools spirv-tools spirv-tools/libspirv.hpp)
  anyshape_dependency(zstd libzstd-dev zstd.h)
  anyshape_dependency(zlib zlib1g-dev zlib.h)
  anyshape_dependency("LLVM 19" llvm-19-dev llvm-c/Core.h ${ANYSHAPE_LLVM_ROOT}/include)
  anyshape_dependency("lld 19" liblld-19-dev lld/Common/Driver.h ${ANYSHAPE_LLVM_ROOT}/include)
endif()

if(missing_packages MATCHES "-19-")
  anyshape_fail_for_lack_of("${missing_titles}" "${missing_packages}"
    "If LLVM is not in ${ANYSHAPE_LLVM_ROOT}, pass -DANYSHAPE_LLVM_ROOT=FOLDER to CMake, or to pip "
    "in the variable CMAKE_ARGS. The runtime alone needs no LLVM: -DANYSHAPE_BUILD_COMPILER=OFF.")
elseif(missing_packages)
  anyshape_fail_for_lack_of("${missing_titles}" "${missing_packages}")
endif()

find_package(Threads REQUIRED)
if(ANYSHAPE_HEADER_ONLY_FMT)
  add_library(fmt::fmt INTERFACE IMPORTED)
  target_compile_definitions(fmt::fmt INTERFACE FMT_HEADER_ONLY)
else()
  find_package(fmt REQUIRED)
endif()
