#pragma once

#include <deque>
#include <functional>
#include <span>

#include "runtime/devices/vulkan/commands.h"

namespace anyshape::runtime::vulkan {

/// Encodes commands and hands them to the device. It keeps at most two submissions in flight:
/// enough that the device does not idle, and few enough that a cancelled run ends soon.
///
/// The Nth submission of a run has the Nth command buffer. If that already holds the same commands,
/// as it does while shapes and addresses stay the same, it is submitted as it is.
class Submitter {
 public:
  /// How many dispatches a submission may have.
  static constexpr uint32_t most_dispatches = 256;

  Submitter(Context& context, VkPipelineLayout layout);
  Submitter(const Submitter&) = delete;
  Submitter& operator=(const Submitter&) = delete;
  /// Waits for what is in flight.
  ~Submitter();

  /// Starts a run.
  void rewind() { next_ = 0; }
  /// Unless `nanoseconds` is empty, each dispatch's time is added to it by a later call or `wait`.
  void submit(std::span<const Command> commands, std::span<int64_t> nanoseconds);
  /// Submits whatever `encode` records.
  void submit(const std::function<void(VkCommandBuffer)>& encode);
  void wait();

 private:
  struct Slot {
    Owned<VkCommandPool> pool;
    VkCommandBuffer buffer = VK_NULL_HANDLE;
    Owned<VkFence> fence;
    bool is_in_flight = false;
    std::vector<Command> recorded;  ///< Empty if `buffer` cannot be used again.
    Owned<VkQueryPool> timestamps;  ///< Before and after each of `timed`.
    std::vector<int64_t*> timed;
  };

  Slot make_slot();
  Slot& take_slot();
  void begin(Slot& slot, bool is_timed);
  void record(Slot& slot, std::span<const Command> commands, std::span<int64_t> nanoseconds);
  void send(Slot& slot);
  void encode(const Slot& slot, const Dispatch& dispatch) const;
  void wait_for(Slot* submitted);

  Context& context_;
  VkPipelineLayout layout_;
  std::deque<Slot> slots_;
  size_t next_ = 0;
  Slot* last_ = nullptr;  ///< The two that may be in flight.
  Slot* last_but_one_ = nullptr;
};

}  // namespace anyshape::runtime::vulkan
