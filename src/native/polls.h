#pragma once

#include <cstdint>
#include <unordered_map>

#include "kernel/kernel.h"
#include "native/builder.h"
#include "target/target.h"

// How a kernel lets its run be stopped in the middle of a task: see module::TaskState.

namespace anyshape::native {

/// A loop pays for `strip` iterations at a time, before it runs them.
struct Poll {
  int64_t cost = 0;  ///< Of one iteration, less what the loops inside it pay themselves.
  int64_t strip = 1;
};

/// The loops that may run for long. One whose bounds keep it short, as a tile's loop over weights
/// is, pays nothing itself. A loop with a small body is strip-mined, so its body stays as it is.
std::unordered_map<const kernel::Statement*, Poll> place_polls(const kernel::Kernel& kernel);

/// Emits the payments of one kernel.
class Fuel {
 public:
  Fuel(Builder& builder, const target::Target& target) : builder_(builder), target_(target) {}

  /// Takes `amount` from the fuel of the module::TaskState at `state`, and polls if none is left.
  /// Goes to `stop` if the run is to end.
  void spend(Ir state, Ir amount, LLVMBasicBlockRef stop);
  /// Whether a payment has found that the run is to end.
  Ir has_stopped(Ir state) const;

 private:
  Ir field(Ir state, size_t offset) const;
  Ir make_poller() const;

  Builder& builder_;
  const target::Target& target_;
  Ir poller_ = nullptr;
};

}  // namespace anyshape::native
