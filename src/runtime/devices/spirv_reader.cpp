#include "runtime/devices/spirv_reader.h"

#include <algorithm>

#include "base/error.h"
#include "module/spirv_image.h"
#include "target/target.h"

namespace anyshape::runtime {

std::vector<SpirvInstruction> instructions_of(std::span<const uint32_t> words) {
  const auto refuse = [] {
    fail(ErrorCode::invalid_model, "the module holds SPIR-V that is malformed");
  };
  if (words.size() < module::spirv_header_words) refuse();
  std::vector<SpirvInstruction> instructions;
  for (words = words.subspan(module::spirv_header_words); !words.empty();) {
    const size_t count = words[0] >> SpvWordCountShift;
    if (count == 0 || count > words.size()) refuse();
    instructions.push_back({words.first(count)});
    words = words.subspan(count);
  }
  return instructions;
}

bool has_matrices(std::span<const uint32_t> words) {
  return std::ranges::any_of(instructions_of(words), [](const SpirvInstruction& instruction) {
    return instruction.is(SpvOpCapability, 2) && instruction.words[1] == target::matrix_capability;
  });
}

}  // namespace anyshape::runtime
