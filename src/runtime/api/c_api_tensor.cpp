#include "runtime/api/c_api.h"

using namespace anyshape;
using runtime::guarded;
using runtime::list_of;
using runtime::required;

namespace {

const runtime::Tensor& of_size(const anyshape_tensor* handle, const void* data, size_t bytes) {
  const runtime::Tensor& tensor = required(handle, "tensor")->tensor;
  const size_t needed = runtime::byte_count(tensor.type, tensor.shape);
  if (bytes != needed) {
    fail(ErrorCode::invalid_input, "the tensor has {} bytes, but the data has {}", needed, bytes);
  }
  if (bytes > 0) required(data, "data");
  return tensor;
}

}  // namespace

anyshape_code anyshape_tensor_create(const char* device, anyshape_type type, size_t rank,
                                     const int64_t* shape, anyshape_tensor** tensor) {
  return guarded([&] {
    required(tensor, "tensor");
    const std::optional<DType> known = dtype_from_onnx(type);
    if (!known) fail(ErrorCode::invalid_input, "a tensor cannot have the unknown type {}", type);
    *tensor = new anyshape_tensor{runtime::make_tensor(
        runtime::open_device(required(device, "device")), *known, list_of(shape, rank, "shape"))};
  });
}

anyshape_code anyshape_tensor_view(const anyshape_tensor* tensor, int64_t offset, size_t rank,
                                   const int64_t* shape, const int64_t* strides,
                                   anyshape_tensor** view) {
  return guarded([&] {
    required(view, "view");
    *view = new anyshape_tensor{runtime::view_of(required(tensor, "tensor")->tensor, offset,
                                                 list_of(shape, rank, "shape"),
                                                 list_of(strides, rank, "strides"))};
  });
}

void anyshape_tensor_destroy(anyshape_tensor* tensor) { delete tensor; }

anyshape_code anyshape_tensor_describe(const anyshape_tensor* tensor, anyshape_type* type,
                                       size_t* rank, const int64_t** shape,
                                       const int64_t** strides) {
  return guarded([&] {
    const runtime::Tensor& given = required(tensor, "tensor")->tensor;
    if (type != nullptr) *type = static_cast<anyshape_type>(given.type);
    if (rank != nullptr) *rank = given.shape.size();
    if (shape != nullptr) *shape = given.shape.data();
    if (strides != nullptr) *strides = given.strides.data();
  });
}

const char* anyshape_tensor_device(const anyshape_tensor* tensor) {
  return tensor == nullptr ? nullptr : tensor->device_name.c_str();
}

anyshape_code anyshape_tensor_write(anyshape_tensor* tensor, const void* data, size_t bytes) {
  return guarded([&] {
    const runtime::Tensor& to = of_size(tensor, data, bytes);
    runtime::write(to, {.type = to.type, .shape = to.shape, .data = data});
  });
}

anyshape_code anyshape_tensor_read(const anyshape_tensor* tensor, void* data, size_t bytes) {
  return guarded(
      [&] { runtime::read(of_size(tensor, data, bytes), static_cast<std::byte*>(data)); });
}

anyshape_code anyshape_tensor_copy(anyshape_tensor* to, const anyshape_tensor* from) {
  return guarded(
      [&] { runtime::copy(required(to, "to")->tensor, required(from, "from")->tensor); });
}
