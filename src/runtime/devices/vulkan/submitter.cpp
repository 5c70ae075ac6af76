#include "runtime/devices/vulkan/submitter.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"

namespace anyshape::runtime::vulkan {
namespace {

constexpr std::string_view recording = "recording commands";

bool is_same_place(const Place& a, const Place& b) {
  return a.block == b.block && a.offset == b.offset;
}

bool is_encoded_alike(const Command& a, const Command& b) {
  if (a.index() != b.index()) return false;
  if (const auto* dispatch = std::get_if<Dispatch>(&a)) {
    const auto& other = std::get<Dispatch>(b);
    return dispatch->pipeline == other.pipeline && dispatch->arguments == other.arguments &&
           std::memcmp(&dispatch->header, &other.header, sizeof other.header) == 0;
  }
  if (const auto* copy = std::get_if<Copy>(&a)) {
    const auto& other = std::get<Copy>(b);
    return is_same_place(copy->to, other.to) && is_same_place(copy->from, other.from) &&
           copy->bytes == other.bytes;
  }
  const auto* barrier = std::get_if<Barrier>(&a);
  return barrier == nullptr || *barrier == std::get<Barrier>(b);
}

}  // namespace

Submitter::Submitter(Context& context, VkPipelineLayout layout)
    : context_(context), layout_(layout) {
  context.require_usable();
}

Submitter::~Submitter() {
  for (const Slot& slot : slots_) {
    if (!slot.is_in_flight || context_.instance.is_inherited()) continue;
    context_.api.vkWaitForFences(context_.device(), 1, &*slot.fence, VK_TRUE, UINT64_MAX);
  }
}

Submitter::Slot Submitter::make_slot() {
  const Api& api = context_.api;
  Slot slot;
  slot.pool =
      context_.make(api.vkCreateCommandPool, api.vkDestroyCommandPool,
                    VkCommandPoolCreateInfo{.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                            .queueFamilyIndex = *context_.adapter.queue_family},
                    recording);
  const VkCommandBufferAllocateInfo info{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                         .commandPool = *slot.pool,
                                         .commandBufferCount = 1};
  context_.check(api.vkAllocateCommandBuffers(context_.device(), &info, &slot.buffer), recording);
  slot.fence = context_.make(api.vkCreateFence, api.vkDestroyFence,
                             VkFenceCreateInfo{VK_STRUCTURE_TYPE_FENCE_CREATE_INFO}, recording);
  return slot;
}

Submitter::Slot& Submitter::take_slot() {
  // A run with more submissions than slots alternates between the last two.
  constexpr size_t most_slots = 64;
  if (next_ == most_slots) next_ -= 2;
  if (next_ == slots_.size()) slots_.push_back(make_slot());
  Slot& slot = slots_[next_++];
  wait_for(last_but_one_);
  wait_for(&slot);
  return slot;
}

void Submitter::begin(Slot& slot, bool is_timed) {
  const Api& api = context_.api;
  slot.recorded.clear();
  context_.check(api.vkResetCommandPool(context_.device(), *slot.pool, 0), recording);
  const VkCommandBufferBeginInfo info{VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
  context_.check(api.vkBeginCommandBuffer(slot.buffer, &info), recording);
  if (!is_timed) return;
  if (context_.adapter.timestamp_bits == 0) {
    fail(ErrorCode::unsupported, "{} cannot time its dispatches", context_.adapter.title());
  }
  if (*slot.timestamps == VK_NULL_HANDLE) {
    slot.timestamps =
        context_.make(api.vkCreateQueryPool, api.vkDestroyQueryPool,
                      VkQueryPoolCreateInfo{.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                            .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                            .queryCount = 2 * most_dispatches},
                      recording);
  }
  api.vkCmdResetQueryPool(slot.buffer, *slot.timestamps, 0, 2 * most_dispatches);
}

void Submitter::send(Slot& slot) {
  context_.submit(slot.buffer, *slot.fence);
  slot.is_in_flight = true;
  last_but_one_ = std::exchange(last_, &slot);
}

void Submitter::encode(const Slot& slot, const Dispatch& dispatch) const {
  const Api& api = context_.api;
  std::array<std::byte, module::most_push_constant_bytes> constants;
  std::memcpy(constants.data(), &dispatch.header, sizeof dispatch.header);
  std::memcpy(&constants[sizeof dispatch.header], dispatch.arguments.data(),
              dispatch.arguments.size());
  api.vkCmdBindPipeline(slot.buffer, VK_PIPELINE_BIND_POINT_COMPUTE, dispatch.pipeline);
  api.vkCmdPushConstants(slot.buffer, layout_, VK_SHADER_STAGE_COMPUTE_BIT, 0, constants.size(),
                         constants.data());
  // Folds the tasks into a 2D grid with rows of equal length, which leaves fewer idle workgroups
  // than there are rows.
  constexpr uint32_t longest_side = 65'535;
  const uint32_t tasks = dispatch.header.end_task - dispatch.header.first_task;
  const uint32_t rows = (tasks + longest_side - 1) / longest_side;
  api.vkCmdDispatch(slot.buffer, (tasks + rows - 1) / rows, rows, 1);
}

void Submitter::record(Slot& slot, std::span<const Command> commands,
                       std::span<int64_t> nanoseconds) {
  const Api& api = context_.api;
  begin(slot, !nanoseconds.empty());
  const auto stamp = [&](size_t query) {
    if (nanoseconds.empty()) return;
    api.vkCmdWriteTimestamp(slot.buffer, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, *slot.timestamps,
                            2 * slot.timed.size() + query);
  };
  for (const Command& command : commands) {
    if (const auto* dispatch = std::get_if<Dispatch>(&command)) {
      stamp(0);
      encode(slot, *dispatch);
      stamp(1);
      if (!nanoseconds.empty()) slot.timed.push_back(&nanoseconds[dispatch->number]);
    } else if (const auto* copy = std::get_if<Copy>(&command)) {
      const VkBufferCopy region{copy->from.offset, copy->to.offset, copy->bytes};
      api.vkCmdCopyBuffer(slot.buffer, copy->from.buffer, copy->to.buffer, 1, &region);
    } else if (const auto* barrier = std::get_if<Barrier>(&command)) {
      const VkMemoryBarrier memory{VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, barrier->from_access,
                                   barrier->to_access};
      api.vkCmdPipelineBarrier(slot.buffer, barrier->from_stages, barrier->to_stages, 0, 1, &memory,
                               0, nullptr, 0, nullptr);
    }
  }
  context_.check(api.vkEndCommandBuffer(slot.buffer), recording);
  if (nanoseconds.empty()) slot.recorded.assign(commands.begin(), commands.end());
}

void Submitter::submit(std::span<const Command> commands, std::span<int64_t> nanoseconds) {
  Slot& slot = take_slot();
  if (slot.recorded.empty() || !nanoseconds.empty() ||
      !std::ranges::equal(commands, slot.recorded, is_encoded_alike)) {
    record(slot, commands, nanoseconds);
  }
  send(slot);
}

void Submitter::submit(const std::function<void(VkCommandBuffer)>& encode) {
  Slot& slot = take_slot();
  begin(slot, false);
  encode(slot.buffer);
  context_.check(context_.api.vkEndCommandBuffer(slot.buffer), recording);
  send(slot);
}

void Submitter::wait() {
  wait_for(last_but_one_);
  wait_for(last_);
}

void Submitter::wait_for(Slot* submitted) {
  if (submitted == nullptr || !submitted->is_in_flight) return;
  Slot& slot = *submitted;
  const Api& api = context_.api;
  VkDevice device = context_.device();
  context_.check(api.vkWaitForFences(device, 1, &*slot.fence, VK_TRUE, UINT64_MAX), "running");
  slot.is_in_flight = false;
  context_.check(api.vkResetFences(device, 1, &*slot.fence), "running");
  if (slot.timed.empty()) return;

  std::vector<uint64_t> ticks(2 * slot.timed.size());
  context_.check(
      api.vkGetQueryPoolResults(device, *slot.timestamps, 0, ticks.size(),
                                ticks.size() * sizeof ticks[0], ticks.data(), sizeof ticks[0],
                                VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT),
      "timing dispatches");
  const uint64_t valid = UINT64_MAX >> (64 - context_.adapter.timestamp_bits);
  for (size_t i = 0; i < slot.timed.size(); ++i) {
    const auto elapsed = static_cast<double>((ticks[2 * i + 1] - ticks[2 * i]) & valid);
    *slot.timed[i] +=
        static_cast<int64_t>(elapsed * context_.adapter.properties.limits.timestampPeriod);
  }
  slot.timed.clear();
}

}  // namespace anyshape::runtime::vulkan
