#include "base/os/memory.h"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <cstring>

#include "base/align.h"
#include "base/error.h"

namespace anyshape::os {

size_t page_bytes() { return static_cast<size_t>(sysconf(_SC_PAGESIZE)); }

std::shared_ptr<std::byte> allocate_pages(size_t bytes) {
  constexpr size_t huge_page_bytes = size_t{2} << 20U;
  const bool huge = bytes >= huge_page_bytes / 2;
  const size_t alignment = huge ? huge_page_bytes : page_bytes();
  const size_t used = align_up(std::max<size_t>(bytes, 1), alignment);
  const size_t mapped = huge ? used + alignment : used;
  void* start = bytes > SIZE_MAX / 2 ? MAP_FAILED
                                     : mmap(nullptr, mapped, PROT_READ | PROT_WRITE,
                                            MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) fail(ErrorCode::out_of_memory, "cannot allocate {} bytes", bytes);
  const auto address = reinterpret_cast<uintptr_t>(start);
  std::byte* first = static_cast<std::byte*>(start) + (align_up(address, alignment) - address);
  if (huge) madvise(first, used, MADV_HUGEPAGE);
  return {first, [start, mapped](std::byte*) { munmap(start, mapped); }};
}

void make_executable(std::byte* first, size_t bytes) {
  __builtin___clear_cache(reinterpret_cast<char*>(first), reinterpret_cast<char*>(first + bytes));
  if (mprotect(first, bytes, PROT_READ | PROT_EXEC) != 0) {
    fail(ErrorCode::device_unavailable, "this process may not load code: {}", std::strerror(errno));
  }
}

void trim_heap() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

}  // namespace anyshape::os
