#pragma once

#include "runtime/load/open.h"

namespace anyshape::python {

/// `_native.Options`.
struct Options {
  runtime::Options all;
};

}  // namespace anyshape::python
