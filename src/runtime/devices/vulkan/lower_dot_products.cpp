#include "runtime/devices/vulkan/lower_dot_products.h"

#include <algorithm>
#include <string_view>

#include "module/spirv_image.h"
#include "runtime/devices/spirv_reader.h"
#include "runtime/devices/vulkan/word_pairs.h"

namespace anyshape::runtime::vulkan {
namespace {

using Words = std::vector<uint32_t>;

constexpr size_t bound_position = 3;

bool is_dot_product(const SpirvInstruction& instruction) { return instruction.is(SpvOpSDot, 6); }

bool declares_dot_products(const SpirvInstruction& instruction) {
  if (instruction.is(SpvOpCapability, 2)) {
    return instruction.words[1] == SpvCapabilityDotProduct ||
           instruction.words[1] == SpvCapabilityDotProductInput4x8BitPacked;
  }
  const std::span operands = instruction.words.subspan(1);
  return instruction.is(SpvOpExtension, 2) &&
         std::string_view(reinterpret_cast<const char*>(operands.data()), operands.size_bytes())
             .starts_with("SPV_KHR_integer_dot_product");
}

}  // namespace

Words lower_dot_products(std::span<const uint32_t> words) {
  const std::vector<SpirvInstruction> instructions = instructions_of(words);
  const auto first = std::ranges::find_if(instructions, is_dot_product);
  if (first == instructions.end()) return {words.begin(), words.end()};
  const uint32_t word_type = first->words[1];
  // The constants 0, 8, 16 and 24 get the first new ids.
  const uint32_t offsets = words[bound_position];
  uint32_t next_id = offsets + 4;

  Words result(words.begin(), words.begin() + module::spirv_header_words);
  const auto emit = [&](SpvOp op, Words operands) {
    operands.insert(operands.begin(), {word_type, next_id});
    WordPairs::append(result, op, operands);
    return next_id++;
  };
  for (const SpirvInstruction& instruction : instructions) {
    const std::span<const uint32_t> own = instruction.words;
    if (declares_dot_products(instruction)) continue;
    if (is_dot_product(instruction)) {
      const auto product = [&](uint32_t byte) {
        const uint32_t a = emit(SpvOpBitFieldSExtract, {own[3], offsets + byte, offsets + 1});
        return emit(SpvOpIMul,
                    {a, emit(SpvOpBitFieldSExtract, {own[4], offsets + byte, offsets + 1})});
      };
      uint32_t sum = product(0);
      for (const uint32_t byte : {1, 2}) sum = emit(SpvOpIAdd, {sum, product(byte)});
      WordPairs::append(result, SpvOpIAdd, {word_type, own[2], sum, product(3)});
      continue;
    }
    result.insert(result.end(), own.begin(), own.end());
    if (!instruction.is(SpvOpTypeInt, 2) || own[1] != word_type) continue;
    for (uint32_t byte = 0; byte < 4; ++byte) {
      WordPairs::append(result, SpvOpConstant, {word_type, offsets + byte, 8 * byte});
    }
  }
  result[bound_position] = next_id;
  return result;
}

}  // namespace anyshape::runtime::vulkan
