#include "support/guarded.h"

#include <algorithm>
#include <csetjmp>
#include <csignal>
#include <deque>

#include "base/align.h"
#include "base/error.h"
#include "guard_pages/guarded_block.h"
#include "runtime/devices/cpu/image.h"

namespace anyshape::testing {
namespace {

sigjmp_buf after_kernel;

// A kernel holds no resources, so a jump out of it leaks nothing.
bool runs_without_a_signal(module::CpuKernel kernel, const void* arguments, int64_t task,
                           void* scratch, module::TaskState* state) {
  const auto old = std::signal(SIGSEGV, [](int) { siglongjmp(after_kernel, 1); });
  if (sigsetjmp(after_kernel, 1) != 0) {
    std::signal(SIGSEGV, old);
    return false;
  }
  kernel(arguments, task, scratch, state);
  std::signal(SIGSEGV, old);
  return true;
}

}  // namespace

void play_guarded(const module::Program& program, Trace& trace, GuardedEnd end) {
  const runtime::cpu::Image image = runtime::cpu::load_image(program);
  const auto tight =
      end == GuardedEnd::first ? GuardedBlock::Tight::start : GuardedBlock::Tight::end;
  std::deque<GuardedBlock> blocks;
  std::vector<uint64_t> addresses;
  addresses.reserve(trace.blocks.size());
  for (const Trace::Block& block : trace.blocks) {
    GuardedBlock& guarded = blocks.emplace_back(block.bytes.size(), tight);
    std::ranges::copy(block.bytes, guarded.data());
    if (block.is_read_only) guarded.make_read_only();
    addresses.push_back(reinterpret_cast<uintptr_t>(guarded.data()));
  }
  for (size_t number = 0; number < trace.calls.size(); ++number) {
    const Trace::Call& call = trace.calls[number];
    const std::vector<std::byte> arguments = pack_arguments(program, call, addresses);
    const auto scratch_bytes = align_up<size_t>(call.scratch_bytes, cache_line_bytes);
    const GuardedBlock scratch(scratch_bytes, tight);
    // A poll only refills the fuel to 0, so that every charge polls, with the registers in use.
    module::TaskState state{.fuel = 0, .poll = [](module::TaskState* polled) { polled->fuel = 0; }};
    for (int64_t task = call.tasks; task-- > 0;) {
      std::fill_n(scratch.data(), scratch_bytes, poison);
      if (!runs_without_a_signal(image.kernels.at(call.kernel), arguments.data(), task,
                                 scratch.data(), &state)) {
        internal_error("task {} of call {} touches memory that is not its own", task, number);
      }
    }
    const auto is_intact = [&](const Trace::Address& address) {
      return !address.is_written || blocks[address.block].has_its_pattern();
    };
    if (!scratch.has_its_pattern() || !std::ranges::all_of(call.addresses, is_intact)) {
      internal_error("call {} writes outside its result or its scratch", number);
    }
    if (state.fault.site != 0) {
      internal_error("call {} reports the bad index {}", number, state.fault.index);
    }
  }
  for (const Trace::Output& output : trace.outputs) {
    std::vector<std::byte>& bytes = trace.blocks[output.block].bytes;
    std::copy_n(blocks[output.block].data(), bytes.size(), bytes.data());
  }
}

}  // namespace anyshape::testing
