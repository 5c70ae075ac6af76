#include "ptx/memory.h"

#include <fmt/core.h>

#include <algorithm>

namespace anyshape::ptx {
namespace {

// A larger allocation is tracked only once some kernel has stored to it. That spares the weights,
// whose history would be several times their size.
constexpr uint64_t always_tracked_bytes = 1 << 20;

const char* name_of(Space space) {
  constexpr std::array names{"generic", "global", "shared", "local", "parameter"};
  return names[static_cast<size_t>(space)];
}

size_t cell_count(uint64_t bytes, int grain_shift) { return (bytes >> grain_shift) + 1; }

}  // namespace

Memory::Memory(const Kernel& kernel, uint32_t threads, uint64_t dynamic_shared_bytes,
               std::span<const std::byte> parameters, std::array<Allocations*, 2> allocations)
    : kernel_(kernel),
      threads_(threads),
      allocations_(allocations),
      shared_bytes_(kernel.static_shared_bytes + dynamic_shared_bytes),
      local_bytes_(kernel.local_bytes * threads),
      parameter_bytes_(parameters.begin(), parameters.end()) {
  const auto region = [](Space space, uint64_t bytes, std::vector<std::byte>& storage) {
    return Region{space, window_of(space) + first_address, bytes, storage.data()};
  };
  shared_ = region(Space::shared, shared_bytes_.size(), shared_bytes_);
  shared_.grain_shift = std::countr_zero(kernel.shared_grain);
  shared_.cells = make_cells(cell_count(shared_.bytes, shared_.grain_shift));
  local_ = region(Space::local, kernel.local_bytes, local_bytes_);
  local_.thread_stride = kernel.local_bytes;
  parameters_ = region(Space::parameter, parameter_bytes_.size(), parameter_bytes_);
}

void Memory::begin_block() {
  std::ranges::fill(shared_bytes_, std::byte{0xff});
  std::ranges::fill(local_bytes_, std::byte{0xff});
  std::fill_n(shared_.cells.get(), cell_count(shared_.bytes, shared_.grain_shift), Cell{});
  races_.begin_block(threads_);
}

Memory::Region* Memory::region_at(uint64_t generic) {
  for (Region* region : {&shared_, &local_, &parameters_}) {
    if (generic - region->address < region->bytes) return region;
  }
  for (Allocations* allocations : allocations_) {
    Allocations::Allocation* allocation = allocations->find(generic);
    if (allocation == nullptr) continue;
    Region& region = globals_[allocation];
    if (region.allocation == nullptr) {
      const std::span<std::byte> bytes = allocation->bytes;
      region = {.address = reinterpret_cast<uint64_t>(bytes.data()),
                .bytes = bytes.size(),
                .data = bytes.data(),
                .allocation = allocation,
                .grain_shift = std::countr_zero(kernel_.global_grain)};
      if (allocation->is_written || region.bytes <= always_tracked_bytes) {
        region.cells = make_cells(cell_count(region.bytes, region.grain_shift));
      }
    }
    return &region;
  }
  return nullptr;
}

void Memory::find_region(Space space, uint64_t address, uint32_t bytes, Site site, Access access) {
  const uint64_t generic = address + window_of(space);
  Region* region = region_at(generic);
  const bool is_inside = region != nullptr && region->has(space, generic - region->address, bytes);
  if (is_inside && address % bytes == 0) {
    recent_ = region;
    return;
  }
  throw Fault{
      site, fmt::format("{} {} of {} bytes at {} address {:#x}", is_inside ? "misaligned" : "stray",
                        is_read(access) ? "read" : "write", bytes, name_of(space), address)};
}

std::byte* Memory::write(Space space, uint64_t address, uint32_t bytes, Site site, Access access,
                         const void* value) {
  const uint64_t offset = locate(space, address, bytes, site, access);
  Region& region = *recent_;
  if (region.space == Space::parameter) throw Fault{site, "write to a parameter"};
  if (region.allocation != nullptr) {
    region.allocation->is_written = true;
    if (!region.cells) region.cells = make_cells(cell_count(region.bytes, region.grain_shift));
  }
  std::byte* place = region.data + site.thread * region.thread_stride + offset;
  if (region.cells) {
    const bool changes = value == nullptr || std::memcmp(place, value, bytes) != 0;
    races_.write(&region.cells[offset >> region.grain_shift], bytes >> region.grain_shift, access,
                 site, changes);
  }
  if (value != nullptr) std::memcpy(place, value, bytes);
  return place;
}

}  // namespace anyshape::ptx
