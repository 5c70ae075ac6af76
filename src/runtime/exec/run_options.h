#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

namespace anyshape::runtime {

struct Tensor;

/// The caller's memory for an output. It may overlap an input.
struct Destination {
  std::byte* data = nullptr;  ///< Null lets the run allocate.
  size_t capacity = 0;
  /// Instead of `data`: the output stays in the device's memory, here.
  uint64_t device_address = 0;
  /// Instead of either: the output is written into this, which must have exactly its shape. One
  /// that has no device yet becomes a new Tensor. The run's own result then has no bytes.
  Tensor* tensor = nullptr;
};

class TextRun;
struct Work;

struct RunOptions {
  /// Any thread may set it. A CPU reads it within its kernels, and a GPU between submissions.
  const std::atomic<bool>* cancel = nullptr;
  /// Empty, or one for each output.
  std::span<const Destination> destinations;
  /// Called after each dispatch on the CPU, on any thread of the run, while the others wait. Must
  /// not throw.
  std::function<void(size_t dispatch)> after_dispatch;
  /// Called each time that a dispatch with tasks is queued, on the caller's thread.
  std::function<void(size_t dispatch, const Work& work)> before_launch;
  /// Empty, or one for each dispatch, to which its time is added. Dispatches then do not overlap.
  std::span<int64_t> dispatch_nanoseconds;
  /// Random operators without a seed use the evaluator's fixed one, rather than one from the
  /// system.
  bool seeds_as_evaluator = false;
  /// The strings of the run, for a Plan with host calls. A Model sets it.
  TextRun* text = nullptr;
};

}  // namespace anyshape::runtime
