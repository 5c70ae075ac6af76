#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>

namespace anyshape::ptx {

/// The global memory that kernels may access. A device address is the host's address.
class Allocations {
 public:
  struct Allocation {
    std::span<std::byte> bytes;
    bool is_written = false;  ///< Whether any kernel has stored to it.
  };

  /// Returns the address.
  uint64_t add(std::span<std::byte> bytes) {
    const auto address = reinterpret_cast<uint64_t>(bytes.data());
    all_[address] = {bytes};
    return address;
  }

  void remove(uint64_t address) { all_.erase(address); }

  /// The allocation that has the byte at `address`, or null.
  Allocation* find(uint64_t address) {
    auto found = all_.upper_bound(address);
    if (found == all_.begin()) return nullptr;
    --found;
    return address - found->first < found->second.bytes.size() ? &found->second : nullptr;
  }

 private:
  std::map<uint64_t, Allocation> all_;
};

}  // namespace anyshape::ptx
