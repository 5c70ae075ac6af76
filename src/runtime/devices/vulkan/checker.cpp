// The checker trusts the ranges that a dispatch declares. The Kernel IR interpreter checks those.

#include "runtime/devices/vulkan/checker.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"

namespace anyshape::runtime::vulkan {
namespace {

constexpr VkPipelineStageFlags compute = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT;
constexpr VkPipelineStageFlags transfer = VK_PIPELINE_STAGE_TRANSFER_BIT;
constexpr VkPipelineStageFlags host = VK_PIPELINE_STAGE_HOST_BIT;
constexpr VkPipelineStageFlags all_stages = compute | transfer | host;

struct Stage {
  VkPipelineStageFlags bit;
  VkAccessFlags writes;
  VkAccessFlags needs;  // To see an earlier write.
};

constexpr std::array<Stage, 3> stages{
    {{compute, VK_ACCESS_SHADER_WRITE_BIT, VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT},
     {transfer, VK_ACCESS_TRANSFER_WRITE_BIT,
      VK_ACCESS_TRANSFER_READ_BIT | VK_ACCESS_TRANSFER_WRITE_BIT},
     {host, VK_ACCESS_HOST_WRITE_BIT, VK_ACCESS_HOST_READ_BIT}}};

}  // namespace

void CommandChecker::read(std::span<const Command> commands) {
  for (const Command& command : commands) {
    std::visit([this](const auto& alternative) { take(alternative); }, command);
  }
}

void CommandChecker::take(const Dispatch& dispatch) {
  const auto touch = [&](const Access& access) {
    add({access, compute, dispatch.number, dispatch.sequence});
  };
  std::ranges::for_each(dispatch.accesses, touch);
  const uint64_t fault = dispatch.header.fault_address;
  touch({fault, fault + sizeof(module::IndexFault), true});
  if (dispatch.spilled_bytes == 0) return;
  uint64_t block = 0;
  std::memcpy(&block, dispatch.arguments.data(), sizeof block);
  touch({block, block + dispatch.spilled_bytes});
}

void CommandChecker::take(const Copy& copy) {
  add({{copy.from.address, copy.from.address + copy.bytes}, transfer, 0, copy.sequence});
  add({{copy.to.address, copy.to.address + copy.bytes, true}, transfer, 0, copy.sequence});
}

void CommandChecker::take(const Barrier& barrier) {
  VkPipelineStageFlags flushed = 0;
  VkPipelineStageFlags refreshed = 0;
  for (const Stage& stage : stages) {
    if ((barrier.from_access & stage.writes) != 0) flushed |= stage.bit & barrier.from_stages;
    if ((barrier.to_access & stage.needs) == stage.needs) {
      refreshed |= stage.bit & barrier.to_stages;
    }
  }
  for (Use& use : uses_) {
    // A barrier does not make the host wait.
    if ((use.stage & barrier.from_stages) != 0) use.precedes |= barrier.to_stages & ~host;
    if ((use.stage & flushed) != 0) use.visible_to |= refreshed;
  }
}

// Later commands are submitted later, and a submission sees what the host wrote before it.
void CommandChecker::take(const HostAccess& access) {
  add({access.access, host, 0, access.sequence, all_stages, all_stages});
}

void CommandChecker::take(const Wait& /*wait*/) {
  for (Use& use : uses_) use.precedes = all_stages;
  std::erase_if(
      uses_, [](const Use& use) { return !use.access.is_written || use.visible_to == all_stages; });
}

void CommandChecker::add(const Use& use) {
  const auto text = [](const Use& of) {
    std::string name = of.stage == host ? "the host" : "a copy";
    if (of.stage == compute) name = fmt::format("dispatch {}", of.dispatch);
    return fmt::format("{} {} [{:#x}, {:#x})", name, of.access.is_written ? "writes" : "reads",
                       of.access.begin, of.access.end);
  };
  for (const Use& earlier : uses_) {
    // The tasks of one launch are independent, however many dispatches they are cut into.
    const bool is_one_launch = use.stage == compute && earlier.sequence == use.sequence;
    if (is_one_launch || !(earlier.access.is_written || use.access.is_written) ||
        std::max(earlier.access.begin, use.access.begin) >=
            std::min(earlier.access.end, use.access.end)) {
      continue;
    }
    if (earlier.sequence > use.sequence) {
      internal_error("the command checker finds that {} before {}, which was asked for first",
                     text(earlier), text(use));
    }
    const bool is_ordered = (earlier.precedes & use.stage) != 0;
    if (is_ordered && (!earlier.access.is_written || (earlier.visible_to & use.stage) != 0)) {
      continue;
    }
    internal_error("the command checker finds no {} after {} and before {}",
                   use.stage == host && !is_ordered ? "wait" : "barrier", text(earlier), text(use));
  }
  uses_.push_back(use);
}

}  // namespace anyshape::runtime::vulkan
