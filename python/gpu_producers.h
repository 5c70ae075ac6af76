#pragma once

#include <nanobind/nanobind.h>

namespace anyshape::python {

/// DLPack's capsule for another library's array on a CUDA or HIP GPU. The default stream is by then
/// behind the work that fills the array. Invalid for any other object. Throws an `invalid_input`
/// error if the library refuses.
nanobind::object gpu_capsule(nanobind::handle value, bool is_written);

/// Whether that DLDeviceType is CUDA's, and not HIP's or another.
bool is_cuda(int device_type);

}  // namespace anyshape::python
