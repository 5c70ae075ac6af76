#pragma once

#include <unordered_map>

#include "native/finalize/finalize.h"
#include "native/finalize/types.h"

namespace anyshape::native::finalizer {

using Values = std::unordered_map<Id, Value>;

/// What precedes a module's functions, specialised and laid out for one entry point.
class Declarations {
 public:
  Declarations(const Binary& binary, const PortableKernel& kernel, Code& code,
               const TargetHooks& hooks);

  Id entry_point() const { return entry_point_; }
  const Interface& interface() const { return interface_; }
  Types& types() { return types_; }
  /// Whether any memory is decorated Volatile or Coherent.
  bool has_volatile_memory() const { return has_volatile_memory_; }

  /// The type of `instruction`'s result, which is refused if it is too large to be a value.
  const Type& result_type(const Instruction& instruction) const;
  /// The address of a new variable of the thread's own, which `initial` may fill.
  Value allocate(const Instruction& variable, const Value* initial);
  /// Emits the module's variables at the start of `thread`. Gives them and the constants.
  Values bind(const Thread& thread);

 private:
  void declare(const Instruction& instruction);
  void choose_entry_point();
  void set_threads(const Instruction& source, std::array<uint64_t, 3> threads);
  void set_mode(const Instruction& mode);
  void check_decoration(const Instruction& decoration);
  const Value& constant_at(const Instruction& user, Id id) const;
  uint64_t array_length(const Instruction& array);
  Parts constant(const Instruction& instruction);
  void declare_variable(const Instruction& variable);
  module::FinalizedKernel::Binding binding_of(const Instruction& variable) const;
  Value bind_variable(const Instruction& variable, const Thread& thread);

  const Binary& binary_;
  const PortableKernel& kernel_;
  Code& code_;
  const TargetHooks& hooks_;
  Types types_;
  Values values_;
  Id entry_point_ = 0;
  Interface interface_;
  bool has_volatile_memory_ = false;
  const Type* sized_array_ = nullptr;
  std::map<Id, uint64_t> workgroup_offsets_;  ///< The array that is sized at the launch has none.
  uint64_t private_bytes_ = 0;
};

}  // namespace anyshape::native::finalizer
