#include "base/os/memory.h"

#include <malloc.h>

#include <algorithm>

#include "base/error.h"
#include "base/os/windows/system.h"

namespace anyshape::os {

size_t page_bytes() { return 4096; }

// Large pages need a privilege that few users have.
std::shared_ptr<std::byte> allocate_pages(size_t bytes) {
  void* start =
      VirtualAlloc(nullptr, std::max<size_t>(bytes, 1), MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
  if (start == nullptr) fail(ErrorCode::out_of_memory, "cannot allocate {} bytes", bytes);
  return {static_cast<std::byte*>(start),
          [](std::byte* first) { VirtualFree(first, 0, MEM_RELEASE); }};
}

void make_executable(std::byte* first, size_t bytes) {
  DWORD before = 0;
  if (VirtualProtect(first, bytes, PAGE_EXECUTE_READ, &before) == 0) {
    fail(ErrorCode::device_unavailable, "this process may not load code: {}", last_error_text());
  }
  FlushInstructionCache(GetCurrentProcess(), first, bytes);
}

void trim_heap() { _heapmin(); }

}  // namespace anyshape::os
