// The functions of runtime/tensor.h that write or move elements.

#include <algorithm>
#include <cstring>
#include <functional>

#include "base/error.h"
#include "base/os/memory.h"
#include "base/text.h"
#include "runtime/tensor.h"

namespace anyshape::runtime {
namespace {

/// Elements on the host or on a device.
struct Side {
  uint64_t address = 0;
  std::span<const int64_t> strides;
};

/// Calls `move(to, from, bytes)` for each longest run of elements that are neighbours on both
/// sides.
template <typename Move>
void for_each_run(const Tensor& like, const Side& to, const Side& from, const Move& move) {
  if (like.is_empty()) return;
  const std::vector<int64_t>& shape = like.shape;
  const int64_t size = size_of(like.type);
  size_t outer = shape.size();
  int64_t run = 1;
  for (; outer > 0; run *= shape[--outer]) {
    const size_t axis = outer - 1;
    if (shape[axis] != 1 && (to.strides[axis] != run || from.strides[axis] != run)) break;
  }
  const auto walk = [&](const auto& self, size_t axis, uint64_t target, uint64_t source) -> void {
    if (axis == outer) return move(target, source, run * size);
    for (int64_t i = 0; i < shape[axis]; ++i) {
      self(self, axis + 1, target + i * to.strides[axis] * size,
           source + i * from.strides[axis] * size);
    }
  };
  walk(walk, 0, to.address, from.address);
}

Side side_of(const Tensor& tensor) { return {tensor.address(), tensor.strides}; }

void copy_on_host(const Tensor& like, const Side& to, const Side& from) {
  for_each_run(like, to, from, [](uint64_t target, uint64_t source, size_t bytes) {
    std::memcpy(host_pointer(target), host_pointer(source), bytes);
  });
}

// The queue is on the tensor's device, and follows the work of those who share its memory.
void with_queue(const Tensor& tensor, const std::function<void(Queue&)>& use) {
  const std::unique_ptr<Code> code = tensor.device->load({});
  const RunOptions options;
  const std::unique_ptr<Queue> queue = code->make_queue();
  queue->begin(options);
  if (tensor.memory.is_shared()) queue->follow_default_stream();
  use(*queue);
  queue->finish();
}

void require_alike(const Tensor& to, DType type, std::span<const int64_t> shape) {
  require_writable(to, "the tensor");
  if (to.type == type && std::ranges::equal(to.shape, shape)) return;
  fail(ErrorCode::invalid_input, "{}{} cannot be written into a tensor of {}{}", onnx_name(type),
       sizes_text(shape), onnx_name(to.type), sizes_text(to.shape));
}

}  // namespace

Tensor make_tensor(std::shared_ptr<Device> device, DType type, std::vector<int64_t> shape) {
  Tensor tensor = make_unwritten_tensor(std::move(device), type, std::move(shape));
  // The host gives fresh pages, which are 0 already and cost nothing until they are touched.
  if (tensor.device->is_host() || tensor.is_empty()) return tensor;
  const uint64_t start = tensor.memory.address;
  const size_t bytes = tensor.memory.size;
  constexpr size_t most_uploaded = size_t{64} << 10U;
  const std::vector<std::byte> zeros(std::min(bytes, most_uploaded));
  with_queue(tensor, [&](Queue& queue) {
    // Only the first zeros are uploaded. The device then doubles them by copying.
    queue.upload(start, zeros.data(), zeros.size());
    for (size_t done = zeros.size(); done < bytes; done *= 2) {
      queue.copy(start + done, start, std::min(done, bytes - done));
    }
  });
  return tensor;
}

void write(const Tensor& to, const Input& from) {
  require_alike(to, from.type, from.shape);
  if (to.is_empty()) return;
  if (to.device->is_host() && to.is_row_major()) {
    return copy_row_major(from, host_pointer(to.address()));
  }
  std::shared_ptr<std::byte> packed;
  if (!is_row_major(from)) {
    packed = os::allocate_pages(byte_count(from.type, from.shape));
    copy_row_major(from, packed.get());
  }
  const std::vector<int64_t> strides = row_major_strides(to.shape);
  const Side source{host_address(packed ? packed.get() : from.data), strides};
  if (to.device->is_host()) return copy_on_host(to, side_of(to), source);
  with_queue(to, [&](Queue& queue) {
    for_each_run(to, side_of(to), source, [&](uint64_t target, uint64_t data, size_t bytes) {
      queue.upload(target, host_pointer(data), bytes);
    });
  });
}

void read(const Tensor& from, std::byte* to) {
  if (from.is_empty()) return;
  const std::vector<int64_t> strides = row_major_strides(from.shape);
  const Side target{host_address(to), strides};
  if (from.device->is_host()) return copy_on_host(from, target, side_of(from));
  with_queue(from, [&](Queue& queue) {
    for_each_run(from, target, side_of(from), [&](uint64_t data, uint64_t source, size_t bytes) {
      queue.download(host_pointer(data), source, bytes);
    });
  });
}

Array read(const Tensor& from) {
  const size_t size = byte_count(from.type, from.shape);
  // An empty array needs an address too.
  const auto memory = std::make_shared_for_overwrite<std::byte[]>(std::max<size_t>(size, 1));
  read(from, memory.get());
  return {from.type, from.shape, {memory, memory.get(), size}};
}

void copy(const Tensor& to, const Tensor& from) {
  require_alike(to, from.type, from.shape);
  const bool on_host = to.device->is_host() && from.device->is_host();
  if (!on_host && to.device != from.device) return write(to, Input::of("", read(from)));
  if (may_overlap(to, from)) {
    const Tensor temporary = make_unwritten_tensor(from.device, from.type, from.shape);
    copy(temporary, from);
    return copy(to, temporary);
  }
  if (on_host) return copy_on_host(to, side_of(to), side_of(from));
  with_queue(from.memory.is_shared() ? from : to,
             [&](Queue& queue) { queue_copy(queue, to, from); });
}

void await_sharers(const Tensor& tensor) {
  if (tensor.memory.is_shared()) with_queue(tensor, [](Queue& /*queue*/) {});
}

void share(const Tensor& tensor, Sharing streams) {
  std::atomic<Sharing>* sharing = tensor.memory.sharing;
  if (sharing == nullptr) {
    fail(ErrorCode::unsupported, "the tensor is on '{}', whose memory is not shared",
         tensor.device->name());
  }
  if (streams == Sharing::any_stream) {
    await_sharers(tensor);
    *sharing = streams;
  } else {
    Sharing unshared = Sharing::none;
    sharing->compare_exchange_strong(unshared, streams);
  }
}

void queue_copy(Queue& queue, const Tensor& to, const Tensor& from) {
  if (to.device->is_host()) return copy_on_host(to, side_of(to), side_of(from));
  for_each_run(to, side_of(to), side_of(from), [&](uint64_t target, uint64_t source, size_t bytes) {
    queue.copy(target, source, bytes);
  });
}

}  // namespace anyshape::runtime
