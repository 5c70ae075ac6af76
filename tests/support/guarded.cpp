#include "support/guarded.h"

#include <sys/mman.h>

#include <algorithm>
#include <csetjmp>
#include <csignal>
#include <deque>

#include "base/align.h"
#include "base/error.h"
#include "base/os/memory.h"
#include "runtime/cpu/image.h"

namespace anyshape::testing {
namespace {

// Wide enough to catch an access that is out by a row, not only by an element.
constexpr size_t guard_bytes = size_t{1} << 20U;
constexpr size_t scratch_alignment = 64;

class GuardedBlock {
 public:
  GuardedBlock(const Trace::Block& block, GuardedEnd end)
      : size_(block.bytes.size()), page_bytes_(align_up(size_, os::page_bytes())) {
    void* mapping = mmap(nullptr, page_bytes_ + 2 * guard_bytes, PROT_NONE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapping == MAP_FAILED) fail(ErrorCode::out_of_memory, "no room for a guarded block");
    pages_ = static_cast<std::byte*>(mapping) + guard_bytes;
    data_ = end == GuardedEnd::first ? pages_ : pages_ + page_bytes_ - size_;
    mprotect(pages_, page_bytes_, PROT_READ | PROT_WRITE);
    std::fill_n(pages_, page_bytes_, poison);
    std::copy_n(block.bytes.data(), size_, data_);
    if (block.is_read_only) mprotect(pages_, page_bytes_, PROT_READ);
  }
  GuardedBlock(const GuardedBlock&) = delete;
  GuardedBlock& operator=(const GuardedBlock&) = delete;
  ~GuardedBlock() { munmap(pages_ - guard_bytes, page_bytes_ + 2 * guard_bytes); }

  std::byte* data() const { return data_; }

  bool has_its_canary() const {
    const std::byte* first = data_ == pages_ ? data_ + size_ : pages_;
    return std::all_of(first, first + (page_bytes_ - size_),
                       [](std::byte value) { return value == poison; });
  }

 private:
  size_t size_;
  size_t page_bytes_;
  std::byte* pages_ = nullptr;
  std::byte* data_ = nullptr;
};

sigjmp_buf after_kernel;

// A kernel holds no resources, so a jump out of it leaks nothing.
bool runs_without_a_signal(module::CpuKernel kernel, const void* arguments, int64_t task,
                           void* scratch, module::IndexFault* fault) {
  const auto old = std::signal(SIGSEGV, [](int) { siglongjmp(after_kernel, 1); });
  if (sigsetjmp(after_kernel, 1) != 0) {
    std::signal(SIGSEGV, old);
    return false;
  }
  kernel(arguments, task, scratch, fault);
  std::signal(SIGSEGV, old);
  return true;
}

}  // namespace

void play_guarded(const module::Program& program, Trace& trace, GuardedEnd end) {
  const runtime::cpu::Image image = runtime::cpu::load_image(program);
  std::deque<GuardedBlock> blocks;
  std::vector<uint64_t> addresses;
  addresses.reserve(trace.blocks.size());
  for (const Trace::Block& block : trace.blocks) {
    addresses.push_back(reinterpret_cast<uintptr_t>(blocks.emplace_back(block, end).data()));
  }
  for (size_t number = 0; number < trace.calls.size(); ++number) {
    const Trace::Call& call = trace.calls[number];
    const std::vector<std::byte> arguments = pack_arguments(program, call, addresses);
    const auto scratch_bytes = align_up<size_t>(call.scratch_bytes, scratch_alignment);
    const GuardedBlock scratch({std::vector<std::byte>(scratch_bytes)}, end);
    module::IndexFault fault;
    for (int64_t task = call.tasks; task-- > 0;) {
      std::fill_n(scratch.data(), scratch_bytes, poison);
      if (!runs_without_a_signal(image.kernels.at(call.kernel), arguments.data(), task,
                                 scratch.data(), &fault)) {
        internal_error("task {} of call {} touches memory that is not its own", task, number);
      }
    }
    const auto is_intact = [&](const Trace::Address& address) {
      return !address.is_written || blocks[address.block].has_its_canary();
    };
    if (!scratch.has_its_canary() || !std::ranges::all_of(call.addresses, is_intact)) {
      internal_error("call {} writes outside its result or its scratch", number);
    }
    if (fault.site != 0) internal_error("call {} reports the bad index {}", number, fault.index);
  }
  for (const Trace::Output& output : trace.outputs) {
    std::vector<std::byte>& bytes = trace.blocks[output.block].bytes;
    std::copy_n(blocks[output.block].data(), bytes.size(), bytes.data());
  }
}

}  // namespace anyshape::testing
