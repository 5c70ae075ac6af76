#include "runtime/devices/vulkan/memory.h"

#include <algorithm>
#include <atomic>

#include "base/align.h"
#include "base/error.h"

namespace anyshape::runtime::vulkan {
namespace {

// Some GPUs' caches have lines this long.
constexpr size_t alignment = 256;

constexpr VkMemoryPropertyFlags local = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
constexpr VkMemoryPropertyFlags visible =
    VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
// The host reads any other visible memory a hundred times more slowly.
constexpr VkMemoryPropertyFlags cached = visible | VK_MEMORY_PROPERTY_HOST_CACHED_BIT;

// Vulkan orders the types so that the first with the wanted properties is the best.
uint32_t choose_type(const Adapter& adapter, uint32_t allowed, Placement placement) {
  std::vector<VkMemoryPropertyFlags> wishes{local, 0};
  if (placement == Placement::host) {
    wishes = {cached, visible};
  } else if (placement == Placement::device &&
             adapter.properties.deviceType != VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU) {
    wishes.insert(wishes.begin(), local | cached);
  }
  for (const VkMemoryPropertyFlags wanted : wishes) {
    for (uint32_t type = 0; type < adapter.memory.memoryTypeCount; ++type) {
      const VkMemoryPropertyFlags offered = adapter.memory.memoryTypes[type].propertyFlags;
      if (((allowed >> type) & 1U) != 0 && (offered & wanted) == wanted) return type;
    }
  }
  fail(ErrorCode::device_unavailable, "{} has no memory for buffers", adapter.title());
}

void require_at_most(size_t bytes, uint64_t most, const Adapter& adapter) {
  if (bytes <= most) return;
  fail(ErrorCode::out_of_memory, "{} bytes are needed in one block, but {} gives at most {}", bytes,
       adapter.title(), most);
}

}  // namespace

Block::Block(Context& context, size_t bytes, Placement placement) : size_(bytes) {
  const Api& api = context.api;
  const Adapter& adapter = context.adapter;
  context.require_usable();
  require_at_most(bytes, adapter.properties11.maxMemoryAllocationSize, adapter);
  const std::string action = fmt::format("allocating {} bytes", bytes);
  buffer_ = context.make(api.vkCreateBuffer, api.vkDestroyBuffer,
                         VkBufferCreateInfo{.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                                            .size = bytes,
                                            .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                                                     VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT |
                                                     VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT |
                                                     VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                                                     VK_BUFFER_USAGE_TRANSFER_DST_BIT},
                         action);
  VkMemoryRequirements needs{};
  api.vkGetBufferMemoryRequirements(context.device(), *buffer_, &needs);
  const uint32_t number = choose_type(adapter, needs.memoryTypeBits, placement);
  const VkMemoryType& type = adapter.memory.memoryTypes[number];
  require_at_most(needs.size, adapter.memory.memoryHeaps[type.heapIndex].size, adapter);
  const VkMemoryAllocateFlagsInfo flags{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                        .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
  memory_ = context.make(
      api.vkAllocateMemory, api.vkFreeMemory,
      VkMemoryAllocateInfo{VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &flags, needs.size, number},
      action);
  context.check(api.vkBindBufferMemory(context.device(), *buffer_, *memory_, 0), action);

  const VkBufferDeviceAddressInfo info{.sType = VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO,
                                       .buffer = *buffer_};
  static std::atomic<uint64_t> blocks = 0;
  start_ = {.address = api.vkGetBufferDeviceAddress(context.device(), &info),
            .buffer = *buffer_,
            .block = ++blocks};
  if (placement == Placement::host ||
      (placement == Placement::device && (type.propertyFlags & cached) == cached)) {
    void* mapped = nullptr;
    context.check(api.vkMapMemory(context.device(), *memory_, 0, VK_WHOLE_SIZE, 0, &mapped),
                  action);
    start_.mapped = static_cast<std::byte*>(mapped);
  }
}

DeviceMemory Allocator::allocate(size_t bytes) {
  context_->require_usable();
  require_at_most(bytes, context_->adapter.properties11.maxMemoryAllocationSize, context_->adapter);
  const size_t taken = align_up(std::max<size_t>(bytes, 1), alignment);
  const uint64_t address = take(taken);
  return {{this, [self = shared_from_this(), address,
                  taken](const void*) { self->give_back(address, taken); }},
          address,
          bytes};
}

uint64_t Allocator::take(size_t bytes) {
  constexpr size_t shared_block_bytes = size_t{32} << 20U;
  const auto take_from = [&](Shared& shared) -> uint64_t {
    for (const auto& gap : shared.gaps) {
      const uint64_t address = gap.first;
      const uint64_t start = align_up(address, alignment);
      const uint64_t end = address + gap.second;
      if (start + bytes > end) continue;
      shared.gaps.erase(address);
      if (start > address) shared.gaps.emplace(address, start - address);
      if (start + bytes < end) shared.gaps.emplace(start + bytes, end - start - bytes);
      return start;
    }
    return 0;
  };
  const std::lock_guard lock(mutex_);
  for (auto& [start, shared] : blocks_) {
    if (const uint64_t address = take_from(shared)) return address;
  }
  // A large allocation gets a block of its own, whose address may be less aligned.
  Block block(*context_, bytes > shared_block_bytes / 4 ? bytes + alignment : shared_block_bytes,
              placement_);
  const uint64_t start = block.start().address;
  const size_t size = block.size();
  return take_from(blocks_.emplace(start, Shared{std::move(block), {{start, size}}}).first->second);
}

void Allocator::give_back(uint64_t address, size_t bytes) {
  if (context_->instance.is_inherited()) return;
  const std::lock_guard lock(mutex_);
  const auto shared = std::prev(blocks_.upper_bound(address));
  auto& gaps = shared->second.gaps;
  auto gap = gaps.emplace(address, bytes).first;
  if (gap != gaps.begin()) --gap;
  for (int neighbour = 0; neighbour < 2; ++neighbour) {
    const auto next = std::next(gap);
    if (next == gaps.end()) break;
    if (gap->first + gap->second != next->first) {
      gap = next;
      continue;
    }
    gap->second += next->second;
    gaps.erase(next);
  }
  if (gaps.begin()->second == shared->second.block.size()) blocks_.erase(shared);
}

Place Allocator::find(uint64_t address, size_t bytes) {
  const std::lock_guard lock(mutex_);
  if (const auto after = blocks_.upper_bound(address); after != blocks_.begin()) {
    const auto& [start, shared] = *std::prev(after);
    if (address + bytes <= start + shared.block.size()) {
      return shared.block.start() + (address - start);
    }
  }
  internal_error("the {} bytes at {:#x} are not the device's", bytes, address);
}

size_t Allocator::block_count() {
  const std::lock_guard lock(mutex_);
  return blocks_.size();
}

}  // namespace anyshape::runtime::vulkan
