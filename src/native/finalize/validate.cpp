#include "native/finalize/validate.h"

#include <spirv-tools/libspirv.hpp>
#include <spirv/unified1/spirv.hpp>

#include "base/error.h"
#include "module/spirv_image.h"

namespace anyshape::native {
namespace {

using Words = std::vector<uint32_t>;

constexpr size_t id_bound_position = 3;

void append(Words& words, uint32_t op, const Words& operands) {
  words.push_back(((operands.size() + 1) << spv::WordCountShift) | op);
  words.insert(words.end(), operands.begin(), operands.end());
}

// The validator does not look at the operands of an OpSpecConstantOp. So this gives the valid
// module `words` with one more function, in which each is an ordinary instruction; or nothing if
// there is none.
Words with_constants_as_code(std::span<const uint32_t> words) {
  uint32_t next_id = words[id_bound_position];
  uint32_t entry_point = 0;
  Words heading;
  Words body;
  for (auto rest = words.subspan(module::spirv_header_words); !rest.empty();) {
    const std::span instruction = rest.first(rest[0] >> spv::WordCountShift);
    rest = rest.subspan(instruction.size());
    const uint32_t op = instruction[0] & spv::OpCodeMask;
    if (op == spv::OpEntryPoint) entry_point = instruction[2];
    if (op == spv::OpFunction && instruction[2] == entry_point) {
      heading = {instruction[1], next_id++, spv::FunctionControlMaskNone, instruction[4]};
    }
    if (op != spv::OpSpecConstantOp) continue;
    Words operands{instruction[1], next_id++};
    operands.insert(operands.end(), instruction.begin() + 4, instruction.end());
    append(body, instruction[3], operands);
  }
  if (body.empty()) return {};
  Words result(words.begin(), words.end());
  append(result, spv::OpFunction, heading);
  append(result, spv::OpLabel, {next_id++});
  result.insert(result.end(), body.begin(), body.end());
  append(result, spv::OpReturn, {});
  append(result, spv::OpFunctionEnd, {});
  result[id_bound_position] = next_id;
  return result;
}

}  // namespace

void validate(std::span<const uint32_t> words, std::string_view subject) {
  std::string complaint;
  spvtools::SpirvTools tools(SPV_ENV_VULKAN_1_3);
  tools.SetMessageConsumer([&](spv_message_level_t, const char*, const spv_position_t&,
                               const char* message) { complaint += message; });
  spvtools::ValidatorOptions options;
  options.SetScalarBlockLayout(true);
  if (words.size() < module::spirv_header_words || words[0] != spv::MagicNumber) {
    complaint = "it lacks the header";
  } else if (tools.Validate(words.data(), words.size(), options)) {
    const Words more = with_constants_as_code(words);
    if (more.empty() || tools.Validate(more.data(), more.size(), options)) return;
  }
  complaint.erase(complaint.find_last_not_of('\n') + 1);
  fail(ErrorCode::invalid_model, "{} is invalid: {}", subject, complaint);
}

}  // namespace anyshape::native
