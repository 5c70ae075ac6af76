#include "runtime/tensor.h"

#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "base/text.h"

namespace anyshape::runtime {
namespace {

constexpr ErrorCode invalid = ErrorCode::invalid_input;

bool stays_in_memory(const Tensor& tensor) {
  int64_t lowest = tensor.offset;
  int64_t highest = tensor.offset;
  for (size_t axis = 0; axis < tensor.shape.size(); ++axis) {
    int64_t reach = 0;
    if (__builtin_mul_overflow(tensor.shape[axis] - 1, tensor.strides[axis], &reach)) return false;
    int64_t& end = reach < 0 ? lowest : highest;
    if (__builtin_add_overflow(end, reach, &end)) return false;
  }
  return lowest >= 0 && highest < static_cast<int64_t>(tensor.memory.size) / size_of(tensor.type);
}

}  // namespace

bool Tensor::is_empty() const { return std::ranges::count(shape, 0) > 0; }

bool Tensor::is_row_major() const {
  if (is_empty()) return true;
  int64_t expected = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] != 1 && strides[axis] != expected) return false;
    expected *= shape[axis];
  }
  return true;
}

Access Tensor::extent() const {
  if (is_empty()) return {address(), address()};
  Access bytes{address(), address() + size_of(type)};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t reach = (shape[axis] - 1) * strides[axis] * size_of(type);
    (reach < 0 ? bytes.begin : bytes.end) += reach;
  }
  return bytes;
}

std::vector<int64_t> row_major_strides(std::span<const int64_t> shape) {
  std::vector<int64_t> strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) {
    // Only an empty tensor's strides can overflow, and those are never used.
    if (__builtin_mul_overflow(strides[axis], shape[axis], &strides[axis - 1])) {
      strides[axis - 1] = 0;
    }
  }
  return strides;
}

Tensor make_unwritten_tensor(std::shared_ptr<Device> device, DType type, std::vector<int64_t> shape,
                             bool is_pooled) {
  DeviceMemory memory = device->allocate_tensor(byte_count(type, shape), is_pooled);
  std::vector<int64_t> strides = row_major_strides(shape);
  return {std::move(device), std::move(memory), type, std::move(shape), std::move(strides)};
}

Tensor borrow_tensor(std::shared_ptr<Device> device, std::shared_ptr<const void> owner,
                     uint64_t address, DType type, std::vector<int64_t> shape,
                     std::vector<int64_t> strides) {
  const int64_t bytes = byte_count(type, shape);
  if (bytes > 0 && !device->is_host() && address % size_of(type) != 0) {
    fail(invalid, "the address {:#x} is not aligned for elements of {}", address, onnx_name(type));
  }
  Tensor tensor{
      std::move(device), {.address = address}, type, std::move(shape), std::move(strides)};
  // With negative strides, the memory starts before the first element.
  const Access extent = tensor.extent();
  tensor.offset = static_cast<int64_t>(address - extent.begin) / size_of(type);
  tensor.memory =
      tensor.device->borrow({std::move(owner), extent.begin, extent.end - extent.begin});
  return tensor;
}

Tensor view_of(const Tensor& tensor, int64_t offset, std::vector<int64_t> shape,
               std::vector<int64_t> strides) {
  if (shape.size() != strides.size()) {
    fail(invalid, "a view of shape {} cannot have the strides {}", sizes_text(shape),
         sizes_text(strides));
  }
  Tensor view{tensor.device, tensor.memory, tensor.type, std::move(shape), std::move(strides)};
  if (byte_count(view.type, view.shape) == 0) return view;
  if (__builtin_add_overflow(tensor.offset, offset, &view.offset) || !stays_in_memory(view)) {
    fail(invalid, "a view of shape {}, strides {} and offset {} leaves its tensor's {} bytes",
         sizes_text(view.shape), sizes_text(view.strides), offset, tensor.memory.size);
  }
  return view;
}

Input input_of(std::string_view name, const Tensor& tensor) {
  return {.name = name, .type = tensor.type, .shape = tensor.shape, .tensor = &tensor};
}

bool may_overlap(const Tensor& a, const Tensor& b) {
  // Two owners may have borrowed the same memory.
  const bool may_be_borrowed =
      (a.device->is_host() && b.device->is_host()) ||
      (a.device == b.device && (a.memory.is_shared() || b.memory.is_shared()));
  if (!may_be_borrowed &&
      (a.memory.owner != b.memory.owner || a.memory.address != b.memory.address)) {
    return false;
  }
  const Access first = a.extent();
  const Access second = b.extent();
  return std::max(first.begin, second.begin) < std::min(first.end, second.end);
}

void require_on(const Tensor& tensor, const Device& device, std::string_view what) {
  if (tensor.device.get() == &device || (tensor.device->is_host() && device.is_host())) return;
  if (tensor.device->name() == device.name()) {
    fail(invalid, "{} was made before '{}' was opened anew; make it again", what, device.name());
  }
  fail(invalid, "{} is on '{}', but is needed on '{}'", what, tensor.device->name(), device.name());
}

void require_writable(const Tensor& tensor, std::string_view what) {
  if (tensor.is_row_major()) return;
  std::vector<std::pair<int64_t, int64_t>> axes;
  for (size_t axis = 0; axis < tensor.shape.size(); ++axis) {
    if (tensor.shape[axis] > 1)
      axes.emplace_back(std::abs(tensor.strides[axis]), tensor.shape[axis]);
  }
  std::ranges::sort(axes);
  int64_t reach = 0;
  for (const auto& [stride, extent] : axes) {
    if (stride <= reach) {
      fail(invalid,
           "{} cannot be written: the strides {} do not keep apart the elements of shape {}", what,
           sizes_text(tensor.strides), sizes_text(tensor.shape));
    }
    reach += (extent - 1) * stride;
  }
}

}  // namespace anyshape::runtime
