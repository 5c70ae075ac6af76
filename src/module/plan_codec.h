#pragma once

#include "base/bytes.h"
#include "module/program.h"

namespace anyshape::module {

/// A Program's Plans and kernel entries, in the binary form of docs/module-format.md.
Bytes encode_plans(const Program& program);

/// The inverse, with every expression in exactly the form that it had. The target, the image and
/// the weights are left empty. Malformed bytes are an `invalid_model` error.
Program decode_plans(const Bytes& bytes);

}  // namespace anyshape::module
