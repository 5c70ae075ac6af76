#pragma once

#include <nanobind/nanobind.h>

namespace anyshape::python {

void define_generator(nanobind::module_& native);

}  // namespace anyshape::python
