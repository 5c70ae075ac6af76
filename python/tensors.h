#pragma once

#include <nanobind/nanobind.h>

#include <functional>
#include <optional>
#include <string_view>

#include "runtime/tensor.h"

namespace anyshape::python {

/// What an anyshape.Tensor holds, for as long as it lives. Null for any other object.
const runtime::Tensor* tensor_in(nanobind::handle value);

/// The first element type that `is_wanted`.
std::optional<DType> find_type(const std::function<bool(DType)>& is_wanted);

/// By ONNX's name. Throws `unsupported`.
DType type_named(std::string_view name);

/// The class, and what concerns its types and devices.
void define_tensors(nanobind::module_& native);

}  // namespace anyshape::python
