#pragma once

#include "runtime/open.h"

namespace anyshape::python {

/// `_native.Options`.
struct Options {
  runtime::Options all;
};

}  // namespace anyshape::python
