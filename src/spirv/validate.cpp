#include "spirv/validate.h"

#include <spirv-tools/libspirv.hpp>

#include "base/error.h"

namespace anyshape::spirv {

void validate_foreign(std::span<const uint32_t> words) {
  std::string reason;
  spvtools::SpirvTools validator(SPV_ENV_VULKAN_1_3);
  validator.SetMessageConsumer([&](auto /*level*/, auto /*source*/, const auto& /*position*/,
                                   auto text) { reason += text; });
  spvtools::ValidatorOptions options;
  options.SetScalarBlockLayout(true);
  if (validator.Validate(words.data(), words.size(), options)) return;
  fail(ErrorCode::invalid_model, "the SPIR-V is invalid: {}",
       reason.substr(0, reason.find_last_not_of('\n') + 1));
}

}  // namespace anyshape::spirv
