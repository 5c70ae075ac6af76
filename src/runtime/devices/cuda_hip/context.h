#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "base/error.h"
#include "runtime/devices/cuda_hip/driver.h"
#include "runtime/devices/device.h"
#include "target/target.h"

namespace anyshape::runtime::cuda_hip {

/// A GPU as its driver describes it.
struct Gpu {
  int device = 0;    ///< The driver's handle.
  std::string name;  ///< As a caller selects it.
  std::string description;
  target::Target target;
  uint64_t memory_bytes = 0;
  bool is_integrated = false;
  int most_workgroups = 0;  ///< On the x axis.
  int most_shared_bytes = 0;
  int compute_units = 1;
};

/// A GPU in use. What it makes keeps it alive.
class Context : public std::enable_shared_from_this<Context> {
 public:
  Context(const Driver& driver, Gpu gpu);

  /// Calls `body` with the GPU as the thread's current one, and then puts back the caller's own,
  /// since other libraries in the process may count on it. Once the GPU is lost this only throws.
  template <typename Body>
  auto with_current(const Body& body) {
    require_usable();
    try {
      const Current current(*this);
      return body();
    } catch (const Error& error) {
      if (error.code() == ErrorCode::device_lost) is_lost_ = true;
      throw;
    }
  }

  /// For destructors: makes the call if it can, and ignores any failure.
  template <typename Type, typename Argument>
  void call_quietly(const Entry<Type>& entry, Argument argument) noexcept {
    if (driver.is_inherited()) return;
    try {
      const Current current(*this);
      entry.function(argument);
    } catch (...) {  // NOLINT(bugprone-empty-catch)
    }
  }

  /// `handle` is given to `destroy` when its last owner goes.
  std::shared_ptr<void> own(Handle handle, const Entry<Result(Handle)>& destroy);
  /// The GPU must be current.
  std::shared_ptr<void> make_event(unsigned flags);
  DeviceMemory allocate(size_t bytes);
  void require_usable() const;

  const Driver& driver;
  const Gpu gpu;

 private:
  class Current {
   public:
    explicit Current(const Context& context)
        : driver_(context.driver),
          previous_(driver_.enter(context.gpu.device, context.handle_.get())) {}
    Current(const Current&) = delete;
    Current& operator=(const Current&) = delete;
    ~Current() { driver_.leave(previous_); }

   private:
    const Driver& driver_;
    int previous_;
  };

  std::shared_ptr<void> handle_;
  std::atomic<bool> is_lost_ = false;
};

}  // namespace anyshape::runtime::cuda_hip
