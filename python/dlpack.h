#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <optional>

#include "base/dtype.h"

namespace anyshape::python {

/// None for a type of under 8 bits, which DLPack packs and Anyshape does not.
std::optional<nanobind::dlpack::dtype> dlpack_type(DType type);

/// The functions that share a Tensor's memory on the CPU with other libraries, in both directions.
void define_dlpack(nanobind::module_& native);

}  // namespace anyshape::python
