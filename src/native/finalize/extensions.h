#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <span>
#include <vector>

namespace anyshape::native::finalizer {

/// A module in a form that SPIRV-Tools can validate and parse, even in a release that is older than
/// SPV_KHR_cooperative_matrix. That extension's instructions are replaced by their counterparts in
/// SPV_NV_cooperative_matrix, and the set of target/async_copies.h is renamed to a non-semantic
/// one. The type of SPV_KHR_bfloat16 poses as float16.
struct KnownForm {
  std::vector<uint32_t> words;
  /// The id that NVIDIA's instruction has no place for, by the position of its first word: a matrix
  /// type's use, or the layout of a load or store. No validator has seen it.
  std::map<size_t, uint32_t> left_out;
  std::set<uint32_t> signed_products;  ///< The results of matrix products on signed integers.
  /// The results of OpFMul on matrices, which poses as OpFAdd since NVIDIA's extension lacks it.
  std::set<uint32_t> scalings;
  uint32_t async_copy_set = 0;  ///< Its id, or 0.
  uint32_t bfloat16_type = 0;   ///< The same.
};

/// `words` may be damaged in any way. What cannot be rewritten is kept, for the validator to
/// refuse.
KnownForm to_known_form(std::span<const uint32_t> words);

}  // namespace anyshape::native::finalizer
