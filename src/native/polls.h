#pragma once

#include <cstdint>
#include <unordered_map>

#include "kernel/kernel.h"
#include "native/builder.h"
#include "target/target.h"

// Cancellation polls, which let a run be stopped in the middle of a task. A loop subtracts its cost
// from a fuel counter, and polls when that runs out: see module::TaskState.

namespace anyshape::native {

/// A loop is charged for `strip` iterations at a time, before it runs them.
struct Poll {
  int64_t cost = 0;  ///< Of one iteration, less what its inner loops charge themselves.
  int64_t strip = 1;
};

/// Chooses the loops that charge fuel: those that may run for long. One with a small bound on its
/// trip count, such as a micro-kernel's K loop, is left to the loop around it. A loop with a small
/// body is strip-mined, so that its body gains no instruction.
std::unordered_map<const kernel::Statement*, Poll> place_polls(const kernel::Kernel& kernel);

/// Emits the fuel accounting of one kernel.
class Fuel {
 public:
  Fuel(Builder& builder, const target::Target& target) : builder_(builder), target_(target) {}

  /// Takes `amount` from the fuel of the module::TaskState at `state`, and polls if none is left.
  /// Goes to `stop` if the run is to end.
  void spend(Ir state, Ir amount, LLVMBasicBlockRef stop);
  /// Whether a poll has found that the run is to end.
  Ir has_stopped(Ir state) const;

 private:
  Ir field(Ir state, size_t offset) const;
  Ir make_poller() const;

  Builder& builder_;
  const target::Target& target_;
  Ir poller_ = nullptr;
};

}  // namespace anyshape::native
