#pragma once

#include <nanobind/nanobind.h>

namespace anyshape::python {

void define_rtc(nanobind::module_& native);

}  // namespace anyshape::python
