#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <optional>

#include "runtime/tensor.h"

namespace anyshape::python {

/// None for a type of under 8 bits, which DLPack packs and Anyshape does not.
std::optional<nanobind::dlpack::dtype> dlpack_type(DType type);

/// On the memory of another library's array, for reading. None unless that is on a CUDA or HIP GPU.
std::optional<runtime::Tensor> borrow_gpu_input(nanobind::handle value);

/// The functions that share a Tensor's memory with other libraries, in both directions.
void define_dlpack(nanobind::module_& native);

}  // namespace anyshape::python
