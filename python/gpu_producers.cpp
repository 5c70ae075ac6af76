#include "gpu_producers.h"

#include <nanobind/ndarray.h>

#include <optional>

#include "base/error.h"

namespace anyshape::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;

// DLManagedTensorVersioned and DLPackExchangeAPI, of DLPack 1.3.
struct Managed {
  uint32_t major_version, minor_version;
  void* context;
  void (*deleter)(Managed* self);
  uint64_t flags;
  nb::dlpack::dltensor tensor;
};
struct Exchange {
  uint32_t major_version, minor_version;
  void* older;
  void* allocate;
  int (*export_tensor)(void* object, Managed** tensor);
  void* import_tensor;
  void* describe_tensor;
  int (*current_stream)(int32_t device_type, int32_t device, void** stream);
};

constexpr const char* unused_capsule = "dltensor_versioned";

bool is_gpu(int device_type) {
  return is_cuda(device_type) || device_type == nb::device::rocm::value;
}

const Exchange* exchange_of(nb::handle value) {
  constexpr const char* name = "dlpack_exchange_api";
  const nb::object table = nb::getattr(value.type(), "__dlpack_c_exchange_api__", nb::none());
  if (PyCapsule_IsValid(table.ptr(), name) == 0) return nullptr;
  const auto* exchange = static_cast<const Exchange*>(PyCapsule_GetPointer(table.ptr(), name));
  return exchange->major_version == 1 ? exchange : nullptr;
}

// Whoever takes the tensor renames its capsule.
void free_if_unused(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, unused_capsule) == 0) return;
  auto* managed = static_cast<Managed*>(PyCapsule_GetPointer(capsule, unused_capsule));
  if (managed->deleter != nullptr) managed->deleter(managed);
}

// Through the table of C functions, if the library has one, since PyTorch's `__dlpack__` takes as
// long as several kernels. The table orders no streams, so it serves only a library that is working
// on the default one. Nothing if `__dlpack__` has to be asked.
std::optional<nb::object> exchange_capsule(nb::handle value) {
  const Exchange* exchange = exchange_of(value);
  if (exchange == nullptr) return std::nullopt;
  Managed* managed = nullptr;
  if (exchange->export_tensor(value.ptr(), &managed) != 0) throw nb::python_error();
  const nb::object capsule = nb::steal(PyCapsule_New(managed, unused_capsule, free_if_unused));
  if (!capsule.is_valid()) throw nb::python_error();
  const auto [type, device] = managed->tensor.device;
  if (!is_gpu(type)) return nb::object();
  void* stream = nullptr;
  if (exchange->current_stream(type, device, &stream) != 0) throw nb::python_error();
  return stream == nullptr ? std::optional(capsule) : std::nullopt;
}

nb::object protocol_capsule(nb::handle value) {
  const nb::object ask_device = nb::getattr(value, "__dlpack_device__", nb::none());
  if (ask_device.is_none()) return {};
  const int type = nb::cast<int>(nb::int_(ask_device()[0]));
  if (!is_gpu(type)) return {};
  const int default_stream = is_cuda(type) ? 1 : 0;
  const nb::object ask = value.attr("__dlpack__");
  try {
    return ask("stream"_a = default_stream, "max_version"_a = nb::make_tuple(1, 0));
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_TypeError)) throw;
  }
  return ask("stream"_a = default_stream);  // A library from before DLPack 1.0.
}

}  // namespace

bool is_cuda(int device_type) {
  return device_type == nb::device::cuda::value || device_type == nb::device::cuda_managed::value;
}

nb::object gpu_capsule(nb::handle value, bool is_written) {
  try {
    // Only `__dlpack__` refuses an array that must not be written behind its library's back.
    std::optional<nb::object> capsule = is_written ? std::nullopt : exchange_capsule(value);
    return capsule ? std::move(*capsule) : protocol_capsule(value);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    fail(ErrorCode::invalid_input, "this {} gives no elements by DLPack: {}",
         nb::inst_name(value).c_str(), nb::str(error.value()).c_str());
  }
}

}  // namespace anyshape::python
