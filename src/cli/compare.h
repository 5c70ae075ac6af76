#pragma once

#include <optional>
#include <string>

#include "base/bytes.h"
#include "module/module.h"

namespace anyshape::cli {

/// Says how `actual` differs from `expected`, if it does. Integers must be equal. A float may be
/// off by 1e-3 of its value plus the larger of 1e-5 and 1e-4 of the tensor's median magnitude;
/// one of 16 bits by four of its steps in both places, and a narrower one by one step. At fp16,
/// where any operand may have been rounded the other way, a float32 may be off by 2% in both
/// places.
std::optional<std::string> difference(const Array& actual, const Array& expected,
                                      module::Precision precision);

}  // namespace anyshape::cli
