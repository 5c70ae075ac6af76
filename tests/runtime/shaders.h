#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "module/program.h"

namespace anyshape::runtime {

std::vector<uint32_t> assemble(const std::string& text);

/// The kernels of `adding_program`. Each takes two addresses and u32 scalars, and its task i sets
/// word i at the second address to word i at the first plus the last scalar. It reports a word of
/// `bad_word` as a bad index.
enum AddingKernel {
  add_pushed,   ///< Its arguments just fit the push constants.
  add_spilled,  ///< They just do not.
  add_sized,    ///< It also adds its words of workgroup memory.
};
inline constexpr uint32_t bad_word = 0xBAD0BAD;

/// Kernels only, with empty Plans.
module::Program adding_program();

}  // namespace anyshape::runtime
