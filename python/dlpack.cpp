#include "dlpack.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "base/error.h"
#include "gpu_producers.h"
#include "runtime/devices/devices.h"
#include "tensors.h"
#include "without_gil.h"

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
std::optional<Tensor> take(nb::handle value, std::optional<std::string_view> type) {
  const auto foreign = std::make_shared<nb::ndarray<Constraints...>>();
  if (!nb::try_cast(value, *foreign, false)) return std::nullopt;
  const std::optional<DType> element =
      type ? type_named(*type)
           : find_type([&](DType known) { return dlpack_type(known) == foreign->dtype(); });
  if (!element || std::cmp_not_equal(size_of(*element), foreign->itemsize())) return std::nullopt;

  const int kind = foreign->device_type();
  const std::string device =
      kind == nb::device::cpu::value
          ? "cpu"
          : fmt::format("{}:{}", is_cuda(kind) ? "cuda" : "hip", foreign->device_id());
  const size_t rank = foreign->ndim();
  return runtime::borrow_tensor(runtime::open_device(device, 1), foreign,
                                runtime::host_address(foreign->data()), *element,
                                {foreign->shape_ptr(), foreign->shape_ptr() + rank},
                                {foreign->stride_ptr(), foreign->stride_ptr() + rank});
}

std::optional<Tensor> borrow(nb::handle value, std::optional<std::string_view> type) {
  const nb::object capsule = gpu_capsule(value, true);
  return capsule.is_valid() ? take<>(capsule, type) : take<nb::device::cpu>(value, type);
}

std::optional<Tensor> borrow_to_read(nb::handle value) {
  if (const Tensor* own = tensor_in(value)) return *own;
  std::optional<Tensor> tensor = borrow_gpu_input(value);
  return tensor ? tensor : take<nb::device::cpu, nb::ro>(value, std::nullopt);
}

Tensor borrow_address(std::string_view device, uint64_t address, std::string_view type,
                      const std::vector<int64_t>& shape) {
  Tensor tensor;
  without_gil([&] {
    tensor = runtime::borrow_tensor(runtime::open_device(device), nullptr, address,
                                    type_named(type), shape, runtime::row_major_strides(shape));
  });
  return tensor;
}

void share(const Tensor& tensor, bool is_on_default_stream) {
  if (is_on_default_stream) return runtime::share(tensor, runtime::Sharing::default_stream);
  without_gil([&] { runtime::share(tensor, runtime::Sharing::any_stream); });
}

template <typename Framework>
nb::object lend(const Tensor& tensor, DType type, int device_type, int device) {
  const std::optional<nb::dlpack::dtype> element = dlpack_type(type);
  if (!element) fail(ErrorCode::unsupported, "DLPack has no unpacked type {}", onnx_name(type));
  const nb::capsule owner(new runtime::DeviceMemory(tensor.memory), [](void* memory) noexcept {
    delete static_cast<runtime::DeviceMemory*>(memory);
  });
  return nb::ndarray<Framework>(runtime::host_pointer(tensor.address()), tensor.shape.size(),
                                reinterpret_cast<const size_t*>(tensor.shape.data()), owner,
                                tensor.strides.data(), *element, device_type, device)
      .cast(nb::rv_policy::reference);
}

}  // namespace

std::optional<nb::dlpack::dtype> dlpack_type(DType type) {
  const std::optional<Code> code = code_of(type);
  if (!code) return std::nullopt;
  return nb::dlpack::dtype{static_cast<uint8_t>(*code), static_cast<uint8_t>(8 * size_of(type)), 1};
}

std::optional<Tensor> borrow_gpu_input(nb::handle value) {
  const nb::object capsule = gpu_capsule(value, false);
  if (!capsule.is_valid()) return std::nullopt;
  if (std::optional<Tensor> tensor = take<nb::ro>(capsule, std::nullopt)) return tensor;
  fail(ErrorCode::invalid_input, "the elements of this {} are of no type that a Tensor can have",
       nb::inst_name(value).c_str());
}

void define_dlpack(nb::module_& native) {
  using namespace nb::literals;
  native.def("borrow", borrow, "value"_a.none(), "type"_a = nb::none());
  native.def("borrow_to_read", borrow_to_read, "value"_a.none());
  native.def("borrow_address", borrow_address);
  native.def("share", share);
  native.def("lend", [](const Tensor& tensor, int device_type, int device) {
    return lend<nb::array_api>(tensor, tensor.type, device_type, device);
  });
  native.def("lend_storage", [](const Tensor& tensor) {
    runtime::require_on(tensor, *runtime::open_device("cpu", 1), "the tensor");
    return lend<nb::numpy>(tensor, storage_type(tensor.type), nb::device::cpu::value, 0);
  });
}

}  // namespace anyshape::python
