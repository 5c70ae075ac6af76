#include "base/os/memory.h"

#include <link.h>
#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <span>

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

void release_library_pages(const void* address) {
  auto wanted = reinterpret_cast<uintptr_t>(address);
  dl_iterate_phdr(
      [](dl_phdr_info* library, size_t /*size*/, void* data) {
        const uintptr_t offset = *static_cast<uintptr_t*>(data) - library->dlpi_addr;
        const std::span segments(library->dlpi_phdr, library->dlpi_phnum);
        const bool holds_it =
            std::any_of(segments.begin(), segments.end(), [&](const auto& segment) {
              return segment.p_type == PT_LOAD && offset - segment.p_vaddr < segment.p_memsz;
            });
        if (!holds_it) return 0;
        for (const auto& segment : segments) {
          if (segment.p_type != PT_LOAD || (segment.p_flags & PF_W) != 0) continue;
          const uintptr_t start = library->dlpi_addr + segment.p_vaddr;
          const uintptr_t first = align_up(start, page_bytes());
          const uintptr_t end = (start + segment.p_filesz) / page_bytes() * page_bytes();
          // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as integers.
          if (first < end) madvise(reinterpret_cast<void*>(first), end - first, MADV_DONTNEED);
        }
        return 1;
      },
      &wanted);
}

void trim_heap() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

}  // namespace anyshape::os
