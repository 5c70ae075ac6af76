#pragma once

#include <optional>
#include <string>

#include "base/bytes.h"
#include "module/module.h"

namespace anyshape::cli {

/// A float may be off by a share of its value, plus an absolute amount. Unless they are given, they
/// are 1e-3, and the larger of 1e-5 and 1e-4 of the tensor's median magnitude. For a 16-bit float
/// both shares are 4 ULP, and for a narrower one 1 ULP. At fp16 precision, where any operand may
/// have been rounded the other way, both are 2% for a float32, and at fast precision 10%.
struct Tolerance {
  module::Precision precision = module::Precision::fp32;
  std::optional<double> relative;
  std::optional<double> absolute;
};

/// Says how `actual` differs from `expected`, if it does. Integers must be equal.
std::optional<std::string> difference(const Array& actual, const Array& expected,
                                      const Tolerance& tolerance);

/// For a model that rounds its activations to integers: a value near a half may round either way,
/// and every later layer then differs a little. Gives the size of the difference if it is no more
/// than that explains: a root mean square of 5% for floats, or of one step for 8-bit integers.
std::optional<std::string> as_flipped_roundings(const Array& actual, const Array& expected);

}  // namespace anyshape::cli
