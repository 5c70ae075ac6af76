#include "base/error.h"
#include "module/module.h"

namespace anyshape::module {

std::string_view precision_name(Precision precision) {
  return precision == Precision::fp16 ? "fp16" : "fp32";
}

Precision parse_precision(std::string_view name) {
  for (const Precision precision : {Precision::fp32, Precision::fp16}) {
    if (name == precision_name(precision)) return precision;
  }
  fail(ErrorCode::unsupported, "precision '{}' is not supported; the choices are 'fp32' and 'fp16'",
       name);
}

}  // namespace anyshape::module
