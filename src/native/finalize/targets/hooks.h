#pragma once

#include <array>
#include <memory>
#include <optional>
#include <spirv/unified1/spirv.hpp>

#include "base/bytes.h"
#include "module/arguments.h"
#include "module/finalized.h"
#include "native/finalize/code.h"
#include "native/finalize/targets/matrix_unit.h"
#include "target/target.h"

namespace anyshape::native::finalizer {

struct Interface {
  module::FinalizedKernel kernel;  ///< Its `fixed_bytes` are the workgroup's variables alone.
  std::optional<module::ArgumentLayout> arguments;
  bool has_subgroup_operations = false;

  /// Whether a subgroup's threads always reach barriers and collective operations all together.
  /// Those of a module's kernels do, by the rules of kernel/kernel.h.
  bool is_uniform() const { return arguments.has_value(); }
  uint32_t thread_count() const {
    return kernel.threads[0] * kernel.threads[1] * kernel.threads[2];
  }
};

/// What a thread is given. Numbers are i32.
struct Thread {
  Ir arguments = nullptr;  ///< The block of module/finalized.h.
  Ir fixed_memory = nullptr;
  Ir sized_memory = nullptr;
  Ir index = nullptr;  ///< In the workgroup. Subgroups are runs of consecutive threads.
  std::array<Ir, 3> workgroup{};
  std::array<Ir, 3> workgroup_count{};
};

/// All that differs between targets, for the code of one thread of one kernel.
///
/// When the threads of a subgroup have diverged, those at the call of `converge` that was emitted
/// first run first. Calls are emitted in structured order, and at the end of each iteration of a
/// loop that has any, so threads reconverge as early as the source allows.
class TargetHooks {
 public:
  virtual ~TargetHooks() = default;

  virtual int lanes() const = 0;
  virtual unsigned address_space(spv::StorageClass storage) const = 0;

  /// Starts the thread's function. Throws an `unsupported` error if the workgroup is too large.
  virtual Thread begin(const Interface& interface) = 0;
  /// Ends it, and gives a relocatable object or PTX, with the kernel's description in it.
  virtual Bytes finish() = 0;

  /// Comes once in each iteration of a loop. A CPU finds out here whether its run is to stop.
  virtual void poll() {}

  /// Waits for the workgroup, and orders memory within it.
  virtual void barrier() = 0;
  /// Orders memory within the workgroup or the device.
  virtual void fence(bool is_device_wide) = 0;
  /// May tell an atomic instruction that only this device need see it.
  virtual void keep_on_device(Ir /*atomic*/) {}

  /// The lanes that arrive here together, as the bits of an i64.
  virtual Ir converge() = 0;
  /// The mask of the lanes in `active` for which `condition` holds. All of `active` must call this.
  virtual Ir ballot(Ir active, Ir condition) = 0;
  /// The i32 `value` of the thread at `lane`, which is below `lanes()`; any if that is not active.
  virtual Ir shuffle(Ir active, Ir value, Ir lane) = 0;
  /// A cheaper shuffle, from the lane whose number differs in `bit`. All lanes must be active.
  virtual bool has_butterfly(int /*bit*/) const { return false; }
  virtual Ir butterfly(Ir /*value*/, int /*bit*/) { return nullptr; }

  /// `sum` plus the dot product of the signed bytes in two i32s; null without such an instruction.
  /// It is dropped if nothing uses it.
  virtual Ir add_dot_product(Ir /*a*/, Ir /*b*/, Ir /*sum*/) { return nullptr; }
  /// Null if the target has no cooperative matrices.
  virtual const MatrixUnit* matrix_unit() const { return nullptr; }

  /// The instructions of target/async_copies.h. The first is false if the target has none.
  virtual bool start_copy(Ir /*destination*/, Ir /*source*/, Ir /*condition*/) { return false; }
  virtual void commit_copies() {}
  virtual void wait_for_copies(uint32_t /*unfinished_groups*/) {}
};

/// These set `code`'s module to the target. The first chooses among the others.
std::unique_ptr<TargetHooks> make_hooks(Code& code, const target::Target& target);
std::unique_ptr<TargetHooks> make_cpu_hooks(Code& code, const target::Target& target);
std::unique_ptr<TargetHooks> make_amdgpu_hooks(Code& code, const target::Target& target);
std::unique_ptr<TargetHooks> make_nvptx_hooks(Code& code, const target::Target& target);

/// Puts the description of `kernel` into its section of an ELF object.
void add_description(const Code& code, const module::FinalizedKernel& kernel);

}  // namespace anyshape::native::finalizer
