#pragma once

#include <llvm-c/Core.h>

#include <string>
#include <string_view>
#include <vector>

#include "base/dtype.h"

namespace anyshape::native {

using Ir = LLVMValueRef;

/// One LLVM module in a context of its own, and the shorthands that the emitters share. A value is
/// a scalar if it is the same in all lanes, and a vector otherwise.
class Builder {
 public:
  explicit Builder(const std::string& name);
  ~Builder();
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  LLVMContextRef context() const { return context_; }
  LLVMModuleRef module() const { return module_; }
  LLVMBuilderRef get() const { return builder_; }

  /// In a register a bool is one bit; in memory it is a byte. One lane gives a scalar type.
  LLVMTypeRef type(DType element, int lanes = 1) const;
  LLVMTypeRef memory_type(DType element, int lanes = 1) const;
  LLVMTypeRef pointer_type() const;
  static LLVMTypeRef widened(LLVMTypeRef element, int lanes);
  static int lanes_of(Ir value);

  Ir constant(LLVMTypeRef scalar_type, uint64_t bits) const;
  Ir int64(int64_t value) const;
  Ir int32(int64_t value) const;
  /// The vector 0, step, 2 × step, ….
  Ir ramp(DType element, int64_t step, int lanes) const;
  Ir splat(Ir value, int lanes) const;

  /// These broadcast a scalar operand if the other is a vector.
  Ir binary(LLVMOpcode op, Ir a, Ir b) const;
  Ir compare(LLVMIntPredicate predicate, Ir a, Ir b) const;
  Ir compare(LLVMRealPredicate predicate, Ir a, Ir b) const;
  Ir select(Ir condition, Ir then, Ir otherwise) const;
  /// An intrinsic whose operands and result have one type.
  Ir elementwise(std::string_view name, std::vector<Ir> operands) const;

  Ir intrinsic(std::string_view name, std::vector<LLVMTypeRef> overloads,
               std::vector<Ir> operands) const;
  Ir element_pointer(LLVMTypeRef element, Ir base, Ir index) const;
  /// At any alignment.
  Ir load(LLVMTypeRef type, Ir pointer) const;
  void store(Ir value, Ir pointer) const;

  /// Give `function` an attribute that LLVM knows by number, or one that is text.
  void mark(Ir function, std::string_view attribute) const;
  void mark(Ir function, std::string_view key, std::string_view value) const;

 private:
  LLVMContextRef context_;
  LLVMModuleRef module_;
  LLVMBuilderRef builder_;
};

}  // namespace anyshape::native
