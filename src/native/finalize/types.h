#pragma once

#include <deque>
#include <map>

#include "native/finalize/targets/hooks.h"
#include "native/finalize/value.h"

namespace anyshape::native::finalizer {

/// The types of one module, which stay at their addresses.
class Types {
 public:
  Types(const Binary& binary, const Code& code, const TargetHooks& hooks)
      : binary_(binary), code_(code), hooks_(hooks) {}

  /// False if `instruction` declares no supported type. `length` is that of an OpTypeArray.
  bool declare(const Instruction& instruction, uint64_t length);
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
  std::map<Id, Type> declared_;
  std::deque<Type> derived_;
};

}  // namespace anyshape::native::finalizer
