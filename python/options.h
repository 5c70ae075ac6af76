#pragma once

#include <memory>

#include "runtime/open.h"

namespace anyshape::python {

/// `_native.Options`.
struct Options {
  runtime::Options all;
  std::shared_ptr<runtime::Builder> builder;
};

}  // namespace anyshape::python
