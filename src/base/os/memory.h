#pragma once

#include <cstddef>
#include <memory>

namespace anyshape::os {

size_t page_bytes();

/// Zeroed, page-aligned memory that costs nothing until it is touched and goes back to the system
/// with its last owner. Large blocks ask for huge pages. Throws `out_of_memory`.
std::shared_ptr<std::byte> allocate_pages(size_t bytes);

/// Makes whole pages from `allocate_pages` executable and read-only.
void make_executable(std::byte* first, size_t bytes);

/// Hands the heap's unused pages back to the system.
void trim_heap();

/// Drops the read-only pages of the library that holds `address` from this process. They come back
/// from its file when they are next needed.
void release_library_pages(const void* address);

}  // namespace anyshape::os
