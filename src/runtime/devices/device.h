#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "module/program.h"
#include "runtime/exec/run_options.h"

// What the executor asks of a device. An address is a number on every device, and on the host it
// is a pointer.

namespace anyshape::runtime {

/// The streams on which other libraries may have work that uses some memory of a GPU.
enum class Sharing : uint8_t { none, default_stream, any_stream };

/// Memory that goes back to its device with its last owner. No unfinished command may use it then.
struct DeviceMemory {
  std::shared_ptr<const void> owner;
  uint64_t address = 0;
  size_t size = 0;
  /// Lives as long as `owner`. Null unless this is a GPU's memory that other libraries can have.
  std::atomic<Sharing>* sharing = nullptr;

  bool is_shared() const { return sharing != nullptr && *sharing != Sharing::none; }
};

/// The addresses from `begin` up to `end`, which a command reads, or may also write.
struct Access {
  uint64_t begin = 0;
  uint64_t end = 0;
  bool is_written = false;
};

/// A dispatch at one size. The figures are as in module::Dispatch.
struct Work {
  int64_t tasks = 0;
  int64_t operations = 0;
  int64_t bytes_read = 0;
  int64_t bytes_written = 0;
  int64_t scratch_bytes = 0;
  int64_t iterations = 0;
};

struct Launch {
  int kernel = 0;
  std::span<const std::byte> arguments;
  /// All the memory that it touches through its arguments.
  std::span<const Access> accesses;
  Work work;
  size_t dispatch = 0;      ///< Its number in faults and in RunOptions.
  std::string_view origin;  ///< Whom to name if the device refuses it.
  /// Only for finalised code of a shader that is no module's kernel: its workgroups on each axis,
  /// whose product is `work.tasks`. `arguments` is then the whole block of module/finalized.h.
  std::optional<std::array<uint32_t, 3>> grid;
  bool may_fault = true;  ///< False if its kernel checks no index.
};

struct Fault {
  size_t dispatch = 0;
  module::IndexFault index;
};

/// The commands of one run at a time, which take effect as if in order. Each may start at once, or
/// only in `finish`. After an exception a queue can only be destroyed, which waits for the commands
/// that have started.
class Queue {
 public:
  virtual ~Queue() = default;

  /// Starts a run. `options` must last until its last `finish`.
  virtual void begin(const RunOptions& options) = 0;

  /// If false, a Launch needs neither `accesses` nor `origin`.
  virtual bool reads_accesses() const { return true; }

  /// Keeps nothing that `launch` points to. There may be no tasks.
  virtual void launch(const Launch& launch) = 0;

  // Each range lies within one allocation, and the two do not overlap. Host memory that is read
  // must hold its value from the call until `finish`; what is written has it after `finish`.
  virtual void upload(uint64_t to, const std::byte* from, size_t bytes) = 0;
  virtual void download(std::byte* to, uint64_t from, size_t bytes) = 0;
  virtual void copy(uint64_t to, uint64_t from, size_t bytes) = 0;

  /// Later commands start after the work that other libraries now have on the GPU's default stream.
  virtual void follow_default_stream() {}

  /// Waits for the commands so far; more may follow. Gives the first bad index, after which the
  /// other commands may or may not have run. Throws `cancelled` and `device_lost`.
  virtual std::optional<Fault> finish() = 0;
};

/// A Program's kernels on a device. Any number of threads may use it, each with its own queue.
class Code {
 public:
  virtual ~Code() = default;
  /// The queue must not outlive this.
  virtual std::unique_ptr<Queue> make_queue() = 0;
};

/// Any number of threads may use a device at once.
class Device {
 public:
  virtual ~Device() = default;

  /// As `devices` lists it.
  virtual std::string name() const = 0;
  /// Changes with a GPU's hardware and with the version of its driver.
  virtual std::string identity() const { return name(); }
  /// Whether its memory is the host's, so that nothing needs to be transferred.
  virtual bool is_host() const = 0;
  /// The value of module::threads_symbol.
  virtual int threads() const = 0;

  /// Aligned to 64 bytes, with any contents. Throws `out_of_memory`.
  virtual DeviceMemory allocate(size_t bytes) = 0;
  /// The same for a Tensor. If `is_pooled`, the device may keep the memory for a later one.
  virtual DeviceMemory allocate_tensor(size_t bytes, bool /*is_pooled*/) { return allocate(bytes); }
  /// Frees what the device keeps for reuse.
  virtual void release_memory() {}
  /// Another library's memory, for a Tensor. Throws `invalid_input` if it is not this device's.
  virtual DeviceMemory borrow(DeviceMemory memory);
  /// `program` is for one of the device's targets. With no kernels, its queues still copy.
  virtual std::unique_ptr<Code> load(const module::Program& program) = 0;
};

/// Makes `memory` at least `bytes` large, with room to grow. Its contents may be lost.
void reserve(Device& device, DeviceMemory& memory, size_t bytes);

inline uint64_t host_address(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }
inline std::byte* host_pointer(uint64_t address) {
  return reinterpret_cast<std::byte*>(address);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace anyshape::runtime
