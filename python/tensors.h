#pragma once

#include <nanobind/nanobind.h>

#include "runtime/tensor.h"

namespace anyshape::python {

/// What an anyshape.Tensor holds, for as long as it lives. Null for any other object.
const runtime::Tensor* tensor_in(nanobind::handle value);

void define_tensors(nanobind::module_& native);

}  // namespace anyshape::python
