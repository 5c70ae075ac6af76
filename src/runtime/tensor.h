#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "runtime/devices/device.h"
#include "runtime/exec/inputs.h"

namespace anyshape::runtime {

/// Strided elements in a device's memory. A copy of this shares them.
struct Tensor {
  std::shared_ptr<Device> device;
  DeviceMemory memory;
  DType type = DType::f32;
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;  ///< In elements, as is `offset`.
  int64_t offset = 0;

  /// Of the element whose indices are all 0.
  uint64_t address() const { return memory.address + offset * size_of(type); }
  bool is_row_major() const;
  bool is_empty() const;
  /// The bytes from its lowest element to the end of its highest.
  Access extent() const;
};

std::vector<int64_t> row_major_strides(std::span<const int64_t> shape);

/// Row-major, with all its bits 0.
Tensor make_tensor(std::shared_ptr<Device> device, DType type, std::vector<int64_t> shape);
/// Row-major, and may hold another tensor's old contents, so no user may see it until it is
/// written. For `is_pooled` see Device::allocate_tensor.
Tensor make_unwritten_tensor(std::shared_ptr<Device> device, DType type, std::vector<int64_t> shape,
                             bool is_pooled = true);
/// On another library's memory, which `owner` keeps alive if it is not null. `address` is that of
/// the element whose indices are all 0. Throws `invalid_input` and `unsupported`.
Tensor borrow_tensor(std::shared_ptr<Device> device, std::shared_ptr<const void> owner,
                     uint64_t address, DType type, std::vector<int64_t> shape,
                     std::vector<int64_t> strides);

/// `offset` counts from the first element of `tensor`. Throws an `invalid_input` error if an
/// element would lie outside the memory.
Tensor view_of(const Tensor& tensor, int64_t offset, std::vector<int64_t> shape,
               std::vector<int64_t> strides);

Input input_of(std::string_view name, const Tensor& tensor);

/// False only if they share no element.
bool may_overlap(const Tensor& a, const Tensor& b);

// These throw an `invalid_input` error that calls the tensor `what`.

void require_on(const Tensor& tensor, const Device& device, std::string_view what);
/// Requires that no two elements share an address.
void require_writable(const Tensor& tensor, std::string_view what);

// These return when they are done. Both sides need one type and shape.

void write(const Tensor& to, const Input& from);
/// `to` gets the elements in row-major order.
void read(const Tensor& from, std::byte* to);
Array read(const Tensor& from);
/// The two may overlap, and may be on different devices.
void copy(const Tensor& to, const Tensor& from);

/// Waits for the default stream, if another library may use `tensor` there.
void await_sharers(const Tensor& tensor);
/// To be called before a library gets the address of a GPU's `tensor`, for use on those streams.
/// Throws `unsupported` if its device shares no memory.
void share(const Tensor& tensor, Sharing streams);

/// Between tensors of one type, shape and device that do not overlap. The host copies at once.
void queue_copy(Queue& queue, const Tensor& to, const Tensor& from);

}  // namespace anyshape::runtime
