#pragma once

#include <spirv/unified1/spirv.h>

#include <cstdint>
#include <span>
#include <vector>

namespace anyshape::runtime {

struct SpirvInstruction {
  std::span<const uint32_t> words;

  uint32_t operation() const { return words[0] & SpvOpCodeMask; }
  bool is(SpvOp wanted, size_t least_words) const {
    return operation() == wanted && words.size() >= least_words;
  }
};

/// All that follows the header. Throws an `invalid_model` error if the instructions do not fill
/// `words`.
std::vector<SpirvInstruction> instructions_of(std::span<const uint32_t> words);

/// Whether the shader declares cooperative matrices.
bool has_matrices(std::span<const uint32_t> words);

}  // namespace anyshape::runtime
