#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

namespace anyshape::target {

/// A level of the x86-64 psABI or a GPU's generation by its own name ("x86-64-v3", "sm_86"), and
/// an extension as LLVM spells it ("fma", "avx512vnni").
using Features = std::set<std::string, std::less<>>;

/// What a device has, and what is fast on it. Schedules go by this, and never by a target's name.
struct Machine {
  /// Of the device at hand, which may have more than any one Target names.
  Features features;

  // Of a CPU's core. The caches are the least that current cores have.
  int vector_bytes = 16;
  int vector_registers = 32;
  int64_t cache_line_bytes = 64;
  int64_t l1_bytes = int64_t{32} * 1024;
  int64_t l2_bytes = int64_t{512} * 1024;
  /// Whether it converts float16 on other pipes than those that multiply.
  bool widens_beside_products = false;
  /// Whether a non-temporal prefetch is quicker than another, and still fills the second cache.
  bool streams_past_caches = false;

  // Of a GPU.
  int workgroup_threads = 0;
  uint32_t workgroup_bytes = 0;
  /// 0 where the code has to run with any.
  int subgroup_size = 0;

  /// The 32-bit elements that fill a cache.
  int64_t l1_words() const { return l1_bytes / 4; }
  int64_t l2_words() const { return l2_bytes / 4; }
};

}  // namespace anyshape::target
