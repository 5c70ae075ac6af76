#pragma once

#include <optional>
#include <string>

#include "base/bytes.h"
#include "module/module.h"

namespace anyshape::cli {

/// Says how `actual` differs from `expected`, if it does. Integers must be equal. A float may be
/// off by 1e-3 of its value plus the larger of 1e-5 and 1e-4 of the tensor's median magnitude; for
/// a 16-bit float both relative bounds are 4 ULP, and for a narrower one 1 ULP. At fp16 precision,
/// where any operand may have been rounded the other way, both are 2% for a float32, and at
/// fast precision 10%.
std::optional<std::string> difference(const Array& actual, const Array& expected,
                                      module::Precision precision);

}  // namespace anyshape::cli
