#pragma once

#include <cstring>
#include <map>

#include "ptx/allocations.h"
#include "ptx/counts.h"
#include "ptx/parser.h"
#include "ptx/races.h"

namespace anyshape::ptx {

/// Where shared, local and parameter memory begin in their own spaces, so that address 0 is stray.
inline constexpr uint64_t first_address = 1024;

/// What `cvta` adds to an address of `space` to make it generic.
constexpr uint64_t window_of(Space space) {
  const bool is_generic = space == Space::generic || space == Space::global;
  return is_generic ? 0 : uint64_t{0xfff0} << 48 | static_cast<uint64_t>(space) << 40;
}

/// The low `bytes` of the result come from memory. `bytes` is 1, 2, 4 or 8.
inline uint64_t load_bits(const std::byte* from, int bytes) {
  const auto as = [&](auto value) -> uint64_t {
    std::memcpy(&value, from, sizeof value);
    return value;
  };
  if (bytes == 4) return as(uint32_t{});
  return bytes == 8 ? as(uint64_t{}) : bytes == 2 ? as(uint16_t{}) : as(uint8_t{});
}

/// All memory as one launch sees it. An access that is misaligned, lies outside its space or
/// allocation, or races, throws a Fault. Its size is a power of two.
class Memory {
 public:
  Memory(const Kernel& kernel, uint32_t threads, uint64_t dynamic_shared_bytes,
         std::span<const std::byte> parameters, std::array<Allocations*, 2> allocations);

  /// Fills shared and local memory with bytes that are NaN as any float.
  void begin_block();

  Races& races() { return races_; }
  Counts& counts() { return counts_; }

  const std::byte* read(Space space, uint64_t address, uint32_t bytes, Site site,
                        Access access = Access::read) {
    const uint64_t offset = locate(space, address, bytes, site, access);
    const Region& region = *recent_;
    if (region.cells) {
      races_.read(&region.cells[offset >> region.grain_shift],
                  ((bytes - 1) >> region.grain_shift) + 1, access, site);
    }
    return region.data + site.thread * region.thread_stride + offset;
  }

  /// With no `value`, the caller writes through the result.
  std::byte* write(Space space, uint64_t address, uint32_t bytes, Site site, Access access,
                   const void* value = nullptr);

 private:
  struct Region {
    Space space = Space::global;
    uint64_t address = 0;  ///< Generic.
    uint64_t bytes = 0;
    std::byte* data = nullptr;
    uint64_t thread_stride = 0;
    Allocations::Allocation* allocation = nullptr;
    int grain_shift = 0;
    Cells cells;  ///< Null if races are not tracked.

    bool has(Space wanted, uint64_t offset, uint32_t count) const {
      return offset < bytes && count <= bytes - offset &&
             (wanted == space || wanted == Space::generic);
    }
  };

  /// Makes `recent_` the region of the access, and returns the offset in it.
  uint64_t locate(Space space, uint64_t address, uint32_t bytes, Site site, Access access) {
    const uint64_t generic = address + window_of(space);
    if (!recent_->has(space, generic - recent_->address, bytes) || (address & (bytes - 1)) != 0) {
      find_region(space, address, bytes, site, access);
    }
    return generic - recent_->address;
  }

  void find_region(Space space, uint64_t address, uint32_t bytes, Site site, Access access);
  Region* region_at(uint64_t generic);

  const Kernel& kernel_;
  uint32_t threads_;
  std::array<Allocations*, 2> allocations_;
  std::vector<std::byte> shared_bytes_;
  std::vector<std::byte> local_bytes_;
  std::vector<std::byte> parameter_bytes_;
  Region shared_;
  Region local_;
  Region parameters_;
  std::map<const Allocations::Allocation*, Region> globals_;
  Region* recent_ = &shared_;
  Races races_;
  Counts counts_;
};

}  // namespace anyshape::ptx
