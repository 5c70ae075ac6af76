#include "tensors.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "arrays.h"
#include "base/error.h"
#include "dlpack.h"
#include "runtime/devices/devices.h"
#include "without_gil.h"

namespace anyshape::python {
namespace {

namespace nb = nanobind;
using runtime::Tensor;

void create(Tensor* place, std::string_view device, std::string_view type,
            std::vector<int64_t> shape) {
  without_gil([&] {
    new (place) Tensor(
        runtime::make_tensor(runtime::open_device(device), type_named(type), std::move(shape)));
  });
}

void assign(const Tensor& to, nb::handle value) {
  if (const Tensor* from = nullptr; nb::try_cast(value, from)) {
    return without_gil([&] { runtime::copy(to, *from); });
  }
  ArrayView view;
  if (!view.open("value", value, to.type)) type_named(view.foreign_type());
  without_gil([&] { runtime::write(to, view.input("value")); });
}

Array to_host(const Tensor& tensor) {
  Array array;
  without_gil([&] { array = runtime::read(tensor); });
  return array;
}

std::string_view name_of_code(int64_t code) {
  const std::optional<DType> type = dtype_from_onnx(code);
  if (!type) fail(ErrorCode::unsupported, "a tensor cannot have ONNX's element type {}", code);
  return onnx_name(*type);
}

}  // namespace

std::optional<DType> find_type(const std::function<bool(DType)>& is_wanted) {
  for (int code = 0; code <= static_cast<int>(DType::i2); ++code) {
    const std::optional<DType> type = dtype_from_onnx(code);
    if (type && is_wanted(*type)) return type;
  }
  return std::nullopt;
}

DType type_named(std::string_view name) {
  const auto type = find_type([&](DType known) { return onnx_name(known) == name; });
  if (!type) fail(ErrorCode::unsupported, "a Tensor cannot have the type {}", name);
  return *type;
}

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
  native.def("type_name", name_of_code);
  native.def("type_code", [](std::string_view name) { return static_cast<int>(type_named(name)); });
  // Unlike listing the devices, this loads no other kind's driver.
  native.def("require_device", [](std::string_view name) {
    without_gil([&] { runtime::best_target_of_device(name); });
  });
  define_dlpack(native);
}

}  // namespace anyshape::python
