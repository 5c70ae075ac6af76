#pragma once

#include <string>
#include <string_view>

#include "ir_text/bufferize_report.h"
#include "ir_text/parse_function.h"
#include "tensor/text/text.h"
#include "tensor/verify.h"

namespace anyshape::bufferize {

/// Starts with a new line, as the raw strings that it is compared with do.
inline std::string reported(std::string_view text, std::string_view options = "") {
  const tensor::Function function = tensor::parse_function(text);
  tensor::verify(function);
  return "\n" + report(function, options);
}

/// The last paragraph of the report.
inline std::string buffers_of(std::string_view text, std::string_view options = "") {
  const std::string all = reported(text, options);
  return all.substr(all.rfind("\n\n") + 1);
}

}  // namespace anyshape::bufferize
