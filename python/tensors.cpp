#include "tensors.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "arrays.h"
#include "base/error.h"
#include "runtime/devices.h"

namespace anyshape::python {
namespace {

namespace nb = nanobind;
using runtime::Tensor;

DType type_named(std::string_view name) {
  for (int code = 0; code <= static_cast<int>(DType::i2); ++code) {
    const std::optional<DType> type = dtype_from_onnx(code);
    if (type && onnx_name(*type) == name) return *type;
  }
  fail(ErrorCode::unsupported, "a Tensor cannot have the type {}", name);
}

void create(Tensor* place, std::string_view device, std::string_view type,
            std::vector<int64_t> shape) {
  const nb::gil_scoped_release unlocked;
  new (place) Tensor(
      runtime::make_tensor(runtime::open_device(device), type_named(type), std::move(shape)));
}

void assign(const Tensor& to, nb::handle value) {
  if (const Tensor* from = nullptr; nb::try_cast(value, from)) {
    const nb::gil_scoped_release unlocked;
    return runtime::copy(to, *from);
  }
  ArrayView view;
  if (!view.open("value", value, to.type)) type_named(view.foreign_type());
  const nb::gil_scoped_release unlocked;
  runtime::write(to, view.input("value"));
}

Array to_host(const Tensor& tensor) {
  const nb::gil_scoped_release unlocked;
  return runtime::read(tensor);
}

}  // namespace

const Tensor* tensor_in(nb::handle value) {
  if (PyObject_CheckBuffer(value.ptr()) != 0) return nullptr;
  const nb::object inner = nb::getattr(value, "_native", nb::none());
  return nb::isinstance<Tensor>(inner) ? nb::inst_ptr<Tensor>(inner) : nullptr;
}

void define_tensors(nb::module_& native) {
  nb::class_<Tensor>(native, "Tensor")
      .def("__init__", create)
      .def_ro("shape", &Tensor::shape)
      .def_ro("strides", &Tensor::strides)
      .def_prop_ro("type", [](const Tensor& tensor) { return onnx_name(tensor.type); })
      .def_prop_ro("device", [](const Tensor& tensor) { return tensor.device->name(); })
      .def("view", runtime::view_of)
      .def("write", assign)
      .def("read", [](const Tensor& tensor) { return to_numpy(to_host(tensor)); });
}

}  // namespace anyshape::python
