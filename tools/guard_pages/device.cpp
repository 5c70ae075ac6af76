#include "guard_pages/device.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <utility>
#include <vector>

#include "base/align.h"
#include "base/os/float_mode.h"
#include "guard_pages/guarded_block.h"
#include "runtime/devices/cpu/device.h"
#include "runtime/exec/cancel.h"

namespace anyshape::testing {
namespace {

using namespace runtime;
using cpu::Image;
using Tight = GuardedBlock::Tight;

// Ranges that overlap, as those of a write in place do, have to stay one piece of memory.
std::vector<Access> merged(std::span<const Access> accesses) {
  std::vector<Access> sorted(accesses.begin(), accesses.end());
  std::erase_if(sorted, [](const Access& access) { return access.begin >= access.end; });
  std::ranges::sort(sorted, {}, &Access::begin);
  std::vector<Access> ranges;
  for (const Access& access : sorted) {
    if (ranges.empty() || access.begin >= ranges.back().end) ranges.push_back(access);
    ranges.back().end = std::max(ranges.back().end, access.end);
    ranges.back().is_written |= access.is_written;
  }
  return ranges;
}

// One run of a launch on copies of its memory.
class GuardedLaunch {
 public:
  GuardedLaunch(const Launch& launch, Tight tight)
      : launch_(launch),
        ranges_(merged(launch.accesses)),
        arguments_(launch.arguments.begin(), launch.arguments.end()),
        nothing_(0, tight),
        scratch_(align_up<size_t>(launch.work.scratch_bytes, cache_line_bytes), tight) {
    for (const auto& [begin, end, is_written] : ranges_) {
      GuardedBlock& copy = copies_.emplace_back(end - begin, tight);
      std::memcpy(copy.data(), host_pointer(begin), end - begin);
      if (!is_written) copy.make_read_only();
    }
    for (int i = 0; i < std::ssize(launch.accesses); ++i) {
      std::byte* argument = &arguments_[module::ArgumentLayout::address_offset(i)];
      uint64_t address = 0;
      std::memcpy(&address, argument, sizeof address);
      address += shift_of(launch.accesses[i]);
      std::memcpy(argument, &address, sizeof address);
    }
  }

  module::IndexFault run(module::CpuKernel kernel) {
    const os::DefaultFloatMode float_mode;
    module::TaskState state;
    for (int64_t task = 0; task < launch_.work.tasks; ++task) {
      kernel(arguments_.data(), task, scratch_.data(), &state);
    }
    return state.fault;
  }

  void write_back() const {
    for (size_t i = 0; i < ranges_.size(); ++i) {
      const auto& [begin, end, is_written] = ranges_[i];
      if (is_written) std::memcpy(host_pointer(begin), copies_[i].data(), end - begin);
    }
  }

 private:
  uint64_t shift_of(const Access& access) const {
    if (access.begin >= access.end) return host_address(nothing_.data()) - access.begin;
    const auto range =
        std::prev(std::ranges::upper_bound(ranges_, access.begin, {}, &Access::begin));
    return host_address(copies_[range - ranges_.begin()].data()) - range->begin;
  }

  const Launch& launch_;
  std::vector<Access> ranges_;
  std::vector<std::byte> arguments_;
  std::deque<GuardedBlock> copies_;  // One for each range.
  GuardedBlock nothing_;
  GuardedBlock scratch_;
};

class GuardedQueue final : public Queue {
 public:
  explicit GuardedQueue(std::span<const module::CpuKernel> kernels) : kernels_(kernels) {}

  void begin(const RunOptions& options) override { options_ = &options; }

  void launch(const Launch& launch) override {
    stop_if_cancelled(*options_);
    if (fault_ || launch.work.tasks <= 0) return;
    GuardedLaunch(launch, Tight::start).run(kernels_[launch.kernel]);
    GuardedLaunch second(launch, Tight::end);
    const module::IndexFault fault = second.run(kernels_[launch.kernel]);
    second.write_back();
    if (fault.site != 0) fault_ = {launch.dispatch, fault};
    if (options_->after_dispatch) options_->after_dispatch(launch.dispatch);
  }

  void upload(uint64_t to, const std::byte* from, size_t bytes) override {
    copy(to, host_address(from), bytes);
  }
  void download(std::byte* to, uint64_t from, size_t bytes) override {
    copy(host_address(to), from, bytes);
  }
  void copy(uint64_t to, uint64_t from, size_t bytes) override {
    std::copy_n(host_pointer(from), bytes, host_pointer(to));
  }

  std::optional<Fault> finish() override {
    stop_if_cancelled(*options_);
    return std::exchange(fault_, std::nullopt);
  }

 private:
  std::span<const module::CpuKernel> kernels_;
  const RunOptions* options_ = nullptr;
  std::optional<Fault> fault_;
};

class GuardedCode final : public Code {
 public:
  explicit GuardedCode(Image image) : image_(std::move(image)) {}
  std::unique_ptr<Queue> make_queue() override {
    return std::make_unique<GuardedQueue>(image_.kernels);
  }

 private:
  Image image_;
};

class GuardedDevice final : public Device {
 public:
  explicit GuardedDevice(int threads) : host_(threads) {}

  std::string name() const override { return host_.name(); }
  bool is_host() const override { return true; }
  int threads() const override { return host_.threads(); }
  DeviceMemory allocate(size_t bytes) override { return host_.allocate(bytes); }
  std::unique_ptr<Code> load(const module::Program& program) override {
    return load_guarded(cpu::load_image(program));
  }

 private:
  cpu::Host host_;
};

}  // namespace

std::shared_ptr<Device> guarded_device(int threads) {
  return std::make_shared<GuardedDevice>(threads);
}

std::unique_ptr<Code> load_guarded(Image image) {
  return std::make_unique<GuardedCode>(std::move(image));
}

}  // namespace anyshape::testing
