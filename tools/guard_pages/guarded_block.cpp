#include "guard_pages/guarded_block.h"

#include <sys/mman.h>

#include <algorithm>

#include "base/align.h"
#include "base/error.h"
#include "base/os/memory.h"

namespace anyshape::testing {
namespace {

// Wide enough to catch an access that is out by a row, not only by an element.
constexpr size_t guard_bytes = size_t{1} << 20U;
constexpr std::byte pattern{0xff};

}  // namespace

GuardedBlock::GuardedBlock(size_t bytes, Tight tight)
    : bytes_(bytes), page_bytes_(align_up(bytes, os::page_bytes())) {
  const size_t mapped = page_bytes_ + 2 * guard_bytes;
  void* start = mmap(nullptr, mapped, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) fail(ErrorCode::out_of_memory, "cannot allocate {} bytes", bytes);
  pages_ = static_cast<std::byte*>(start) + guard_bytes;
  if (mprotect(pages_, page_bytes_, PROT_READ | PROT_WRITE) != 0) {
    munmap(start, mapped);
    fail(ErrorCode::out_of_memory, "cannot allocate {} bytes", bytes);
  }
  data_ = tight == Tight::start ? pages_ : pages_ + page_bytes_ - bytes;
  std::fill_n(pages_, page_bytes_, pattern);
}

GuardedBlock::~GuardedBlock() { munmap(pages_ - guard_bytes, page_bytes_ + 2 * guard_bytes); }

void GuardedBlock::make_read_only() { mprotect(pages_, page_bytes_, PROT_READ); }

bool GuardedBlock::has_its_pattern() const {
  const std::byte* rest = data_ == pages_ ? data_ + bytes_ : pages_;
  return std::all_of(rest, rest + (page_bytes_ - bytes_),
                     [](std::byte value) { return value == pattern; });
}

}  // namespace anyshape::testing
