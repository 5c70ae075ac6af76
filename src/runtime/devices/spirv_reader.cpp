#include "runtime/devices/spirv_reader.h"

#include "base/error.h"
#include "module/spirv_image.h"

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

}  // namespace anyshape::runtime
