#pragma once

#include <deque>
#include <map>

#include "native/finalize/targets/hooks.h"
#include "native/finalize/value.h"

namespace anyshape::native::finalizer {

/// The types of one module, which stay at their addresses.
class Types {
 public:
  /// `is_of_module` says that the kernel is a module's, whose read-only memory has no alias that is
  /// written.
  Types(const Binary& binary, const Code& code, const TargetHooks& hooks, bool is_of_module)
      : binary_(binary), code_(code), hooks_(hooks), is_of_module_(is_of_module) {}

  /// False if `instruction` declares no supported type. `length` is that of an OpTypeArray.
  bool declare(const Instruction& instruction, uint64_t length);
  /// `numbers` are the values of its scope, rows, columns and use.
  void declare_cooperative_matrix(const Instruction& instruction,
                                  std::span<const uint64_t> numbers);
  const Type& at(Id id) const { return declared_.at(id); }
  /// A matrix has its layout from the structure around it, so a pointer into one may need another
  /// `element` than it declares.
  const Type* pointing_to(const Type* pointer, const Type* element);

 private:
  Type scalar(DType type) const;
  Type pointer(uint32_t storage) const;
  Type structure(const Instruction& instruction);
  const Type* with_matrix_layout(const Type* type, uint64_t stride, bool is_row_major);

  const Binary& binary_;
  const Code& code_;
  const TargetHooks& hooks_;
  bool is_of_module_;
  std::map<Id, Type> declared_;
  std::deque<Type> derived_;
};

}  // namespace anyshape::native::finalizer
