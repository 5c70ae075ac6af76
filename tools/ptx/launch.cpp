// The interpreter's blind spots, beside those in launch.h:
//
// - A run's intermediate tensors share an allocation, so an access that strays from one into
//   another is reported only if it races.
// - Fences order nothing, so blocks that hand over data by a fence and an atomic flag are reported
//   as racing.
// - Calls, barriers with a thread count, `mbarrier`, `wgmma` and TMA are refused on loading.
//
// So that it cannot share a misreading of the ISA with the finaliser, tests/python/ptx also runs
// PTX from nvcc and Triton, and expects a report once its barriers or waits are removed.

#include "ptx/launch.h"

#include <algorithm>

#include "base/error.h"
#include "base/os/float_mode.h"
#include "ptx/warp.h"

namespace anyshape::ptx {
namespace {

uint64_t product(const std::array<uint32_t, 3>& extents) {
  return uint64_t{extents[0]} * extents[1] * extents[2];
}

// x varies fastest.
uint32_t coordinate(uint64_t index, const std::array<uint32_t, 3>& extents, int axis) {
  for (int faster = 0; faster < axis; ++faster) index /= extents[faster];
  return index % extents[axis];
}

void require_suitable(const Kernel& kernel, const Launch& launch) {
  const auto require = [&](bool condition, const std::string& rule) {
    if (!condition) fail(ErrorCode::invalid_input, "kernel '{}': {}", kernel.name, rule);
  };
  const uint64_t threads = product(launch.threads);
  require(threads > 0 && threads <= 1024 && launch.threads[2] <= 64,
          "a block must have 1 to 1024 threads, and at most 64 along z");
  require(kernel.required_threads.value_or(launch.threads) == launch.threads,
          "the threads must be those of .reqntid");
  require(launch.parameters.size() == kernel.parameter_bytes,
          fmt::format("it takes {} bytes of parameters, not {}", kernel.parameter_bytes,
                      launch.parameters.size()));
}

/// The warps of a block. They serve each block of the launch in turn.
class Block {
 public:
  Block(const Kernel& kernel, const Launch& launch, Memory& memory)
      : kernel_(kernel), launch_(launch), memory_(memory), threads_(product(launch.threads)) {
    for (uint32_t warp = 0; warp * warp_lanes < threads_; ++warp) {
      warps_.emplace_back(kernel, memory, warp);
    }
  }

  void run(uint64_t index) {
    memory_.begin_block();
    for (Warp& warp : warps_) start(warp, index);
    for (;;) {
      for (Warp& warp : warps_) warp.run();
      const auto waiting = std::ranges::find_if(warps_, &Warp::at_barrier);
      if (waiting == warps_.end()) return;
      require_all_at_barrier(*waiting);
      memory_.races().pass_barrier();
      for (Warp& warp : warps_) warp.pass_barrier();
    }
  }

 private:
  uint32_t value_of(Special special, uint32_t thread, uint64_t block) const {
    const Mask own = Mask{1} << thread % warp_lanes;
    switch (special.kind) {
      case Special::thread:
        return coordinate(thread, launch_.threads, special.which);
      case Special::threads:
        return launch_.threads[special.which];
      case Special::block:
        return coordinate(block, launch_.blocks, special.which);
      case Special::blocks:
        return launch_.blocks[special.which];
      case Special::lane:
        return thread % warp_lanes;
      case Special::warp:
        return thread / warp_lanes;
      case Special::lane_mask:
        break;
    }
    return ((special.which & 1) != 0 ? own - 1 : 0) | ((special.which & 2) != 0 ? own : 0) |
           ((special.which & 4) != 0 ? ~(own | (own - 1)) : 0);
  }

  void start(Warp& warp, uint64_t block) const {
    const uint32_t first = warp.index() * warp_lanes;
    const Mask lanes = all_lanes >> (warp_lanes - std::min<uint32_t>(threads_ - first, warp_lanes));
    warp.start(lanes);
    for (const auto& [where, special] : kernel_.specials) {
      if (block != 0 && special.kind != Special::block) continue;
      for (int lane = 0; lane < warp_lanes; ++lane) {
        warp.set(where, lane, value_of(special, first + lane, block));
      }
    }
  }

  void require_all_at_barrier(const Warp& waiting) const {
    const int first = std::countr_zero(waiting.at_barrier());
    const Instruction& barrier = waiting.instruction_of(first);
    for (uint32_t thread = 0; thread < threads_; ++thread) {
      const Warp& warp = warps_[thread / warp_lanes];
      const int lane = thread % warp_lanes;
      const Instruction& other = warp.instruction_of(lane);
      if (&other == &barrier) continue;
      const bool has_exited = (warp.at_barrier() >> lane & 1) == 0;
      if (!has_exited && other.target == barrier.target &&
          !kernel_.details[barrier.details].is_aligned &&
          !kernel_.details[other.details].is_aligned) {
        continue;
      }
      throw Fault{
          {waiting.site(first).thread, barrier.line},
          fmt::format("not all threads reach this barrier: thread {} {}", thread,
                      has_exited ? "has exited" : fmt::format("waits at line {}", other.line))};
    }
  }

  const Kernel& kernel_;
  const Launch& launch_;
  Memory& memory_;
  uint32_t threads_;
  std::vector<Warp> warps_;
};

}  // namespace

Counts launch(Module& module, const Kernel& kernel, const Launch& launch,
              Allocations& allocations) {
  require_suitable(kernel, launch);
  const os::DefaultFloatMode float_mode;
  Memory memory(kernel, product(launch.threads), launch.dynamic_shared_bytes, launch.parameters,
                {&allocations, &module.variables()});
  Block block(kernel, launch, memory);
  for (uint64_t index = 0; index < product(launch.blocks); ++index) {
    try {
      block.run(index);
    } catch (const Fault& fault) {
      fail(ErrorCode::device_lost, "kernel '{}', line {}, thread {} of block {}: {}, in `{}`",
           kernel.name, fault.site.line, fault.site.thread, index, fault.what,
           module.line(fault.site.line));
    }
  }
  return memory.counts();
}

}  // namespace anyshape::ptx
