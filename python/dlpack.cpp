#include "dlpack.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>

#include "base/error.h"
#include "runtime/devices/devices.h"
#include "tensors.h"

namespace anyshape::python {
namespace {

namespace nb = nanobind;
using runtime::Tensor;
using Code = nb::dlpack::dtype_code;

std::optional<Code> code_of(DType type) {
  switch (type) {
    case DType::boolean:
      return Code::Bool;
    case DType::f16:
      return Code::Float;
    case DType::bf16:
      return Code::Bfloat;
    case DType::f8e4m3fn:
      return Code::Float8_E4M3FN;
    case DType::f8e4m3fnuz:
      return Code::Float8_E4M3FNUZ;
    case DType::f8e5m2:
      return Code::Float8_E5M2;
    case DType::f8e5m2fnuz:
      return Code::Float8_E5M2FNUZ;
    case DType::f8e8m0:
      return Code::Float8_E8M0FNU;
    default:
      if (is_narrow(type)) return std::nullopt;
      if (is_float(type)) return Code::Float;
      return is_signed_integer(type) ? Code::Int : Code::UInt;
  }
}

// `type` overrides the producer's. None if `value` gives no such memory.
template <typename... Constraints>
std::optional<Tensor> borrow(nb::handle value, std::optional<std::string_view> type) {
  using Foreign = nb::ndarray<nb::device::cpu, Constraints...>;
  const auto foreign = std::make_shared<Foreign>();
  if (!nb::try_cast(value, *foreign, false)) return std::nullopt;
  const std::optional<DType> element =
      type ? type_named(*type)
           : find_type([&](DType known) { return dlpack_type(known) == foreign->dtype(); });
  if (!element || std::cmp_not_equal(size_of(*element), foreign->itemsize())) return std::nullopt;

  Tensor tensor;
  tensor.device = runtime::open_device("cpu", 1);
  tensor.memory.address = runtime::host_address(foreign->data());
  tensor.type = *element;
  tensor.shape.assign(foreign->shape_ptr(), foreign->shape_ptr() + foreign->ndim());
  tensor.strides.assign(foreign->stride_ptr(), foreign->stride_ptr() + foreign->ndim());
  // With negative strides, the memory starts before the first element.
  const runtime::Access extent = tensor.extent();
  tensor.offset = static_cast<int64_t>(tensor.address() - extent.begin) / size_of(tensor.type);
  tensor.memory = {foreign, extent.begin, extent.end - extent.begin};
  return tensor;
}

template <typename Framework>
nb::object lend(const Tensor& tensor, DType type) {
  const std::optional<nb::dlpack::dtype> element = dlpack_type(type);
  if (!element) fail(ErrorCode::unsupported, "DLPack has no unpacked type {}", onnx_name(type));
  if (!tensor.device->is_host()) {
    fail(ErrorCode::unsupported, "the tensor is on '{}', and only the CPU's memory is shared",
         tensor.device->name());
  }
  const nb::capsule owner(new runtime::DeviceMemory(tensor.memory), [](void* memory) noexcept {
    delete static_cast<runtime::DeviceMemory*>(memory);
  });
  return nb::ndarray<Framework>(runtime::host_pointer(tensor.address()), tensor.shape.size(),
                                reinterpret_cast<const size_t*>(tensor.shape.data()), owner,
                                tensor.strides.data(), *element, nb::device::cpu::value)
      .cast(nb::rv_policy::reference);
}

}  // namespace

std::optional<nb::dlpack::dtype> dlpack_type(DType type) {
  const std::optional<Code> code = code_of(type);
  if (!code) return std::nullopt;
  return nb::dlpack::dtype{static_cast<uint8_t>(*code), static_cast<uint8_t>(8 * size_of(type)), 1};
}

void define_dlpack(nb::module_& native) {
  using namespace nb::literals;
  native.def("borrow", borrow<>, "value"_a.none(), "type"_a = nb::none());
  native.def("borrow_to_read", borrow<nb::ro>, "value"_a.none(), "type"_a = nb::none());
  native.def("lend", [](const Tensor& tensor) { return lend<nb::array_api>(tensor, tensor.type); });
  native.def("lend_storage", [](const Tensor& tensor) {
    return lend<nb::numpy>(tensor, storage_type(tensor.type));
  });
}

}  // namespace anyshape::python
