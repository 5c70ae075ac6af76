#include "native/builder.h"

#include <algorithm>

#include "base/error.h"

namespace anyshape::native {

Builder::Builder(const std::string& name)
    : context_(LLVMContextCreate()),
      module_(LLVMModuleCreateWithNameInContext(name.c_str(), context_)),
      builder_(LLVMCreateBuilderInContext(context_)) {
  LLVMContextSetDiscardValueNames(context_, 1);
}

Builder::~Builder() {
  LLVMDisposeBuilder(builder_);
  LLVMDisposeModule(module_);
  LLVMContextDispose(context_);
}

LLVMTypeRef Builder::type(DType element, int lanes) const {
  if (element == DType::boolean) return widened(LLVMInt1TypeInContext(context_), lanes);
  return memory_type(element, lanes);
}

LLVMTypeRef Builder::memory_type(DType element, int lanes) const {
  if (element == DType::f32) return widened(LLVMFloatTypeInContext(context_), lanes);
  if (element == DType::f64) return widened(LLVMDoubleTypeInContext(context_), lanes);
  return widened(LLVMIntTypeInContext(context_, 8 * size_of(element)), lanes);
}

LLVMTypeRef Builder::pointer_type() const { return LLVMPointerTypeInContext(context_, 0); }

LLVMTypeRef Builder::widened(LLVMTypeRef element, int lanes) {
  return lanes == 1 ? element : LLVMVectorType(element, lanes);
}

int Builder::lanes_of(Ir value) {
  LLVMTypeRef type = LLVMTypeOf(value);
  return LLVMGetTypeKind(type) == LLVMVectorTypeKind ? static_cast<int>(LLVMGetVectorSize(type))
                                                     : 1;
}

Ir Builder::constant(LLVMTypeRef scalar_type, uint64_t bits) const {
  const LLVMTypeKind kind = LLVMGetTypeKind(scalar_type);
  if (kind == LLVMIntegerTypeKind) return LLVMConstInt(scalar_type, bits, 0);
  LLVMTypeRef integer = type(kind == LLVMFloatTypeKind ? DType::i32 : DType::i64);
  return LLVMConstBitCast(LLVMConstInt(integer, bits, 0), scalar_type);
}

Ir Builder::int64(int64_t value) const { return LLVMConstInt(type(DType::i64), value, 1); }

Ir Builder::int32(int64_t value) const { return LLVMConstInt(type(DType::i32), value, 1); }

Ir Builder::ramp(DType element, int64_t step, int lanes) const {
  std::vector<Ir> values(lanes);
  for (int lane = 0; lane < lanes; ++lane)
    values[lane] = LLVMConstInt(type(element), lane * step, 1);
  return LLVMConstVector(values.data(), lanes);
}

Ir Builder::splat(Ir value, int lanes) const {
  if (lanes_of(value) == lanes) return value;
  Ir empty = LLVMGetPoison(widened(LLVMTypeOf(value), lanes));
  return LLVMBuildShuffleVector(builder_,
                                LLVMBuildInsertElement(builder_, empty, value, int32(0), ""), empty,
                                ramp(DType::i32, 0, lanes), "");
}

Ir Builder::binary(LLVMOpcode op, Ir a, Ir b) const {
  const int lanes = std::max(lanes_of(a), lanes_of(b));
  return LLVMBuildBinOp(builder_, op, splat(a, lanes), splat(b, lanes), "");
}

Ir Builder::compare(LLVMIntPredicate predicate, Ir a, Ir b) const {
  const int lanes = std::max(lanes_of(a), lanes_of(b));
  return LLVMBuildICmp(builder_, predicate, splat(a, lanes), splat(b, lanes), "");
}

Ir Builder::compare(LLVMRealPredicate predicate, Ir a, Ir b) const {
  const int lanes = std::max(lanes_of(a), lanes_of(b));
  return LLVMBuildFCmp(builder_, predicate, splat(a, lanes), splat(b, lanes), "");
}

Ir Builder::select(Ir condition, Ir then, Ir otherwise) const {
  const int lanes = std::max({lanes_of(condition), lanes_of(then), lanes_of(otherwise)});
  return LLVMBuildSelect(builder_, condition, splat(then, lanes), splat(otherwise, lanes), "");
}

Ir Builder::elementwise(std::string_view name, std::vector<Ir> operands) const {
  int lanes = 1;
  for (Ir operand : operands) lanes = std::max(lanes, lanes_of(operand));
  for (Ir& operand : operands) operand = splat(operand, lanes);
  LLVMTypeRef type = LLVMTypeOf(operands[0]);
  return intrinsic(name, {type}, std::move(operands));
}

Ir Builder::intrinsic(std::string_view name, std::vector<LLVMTypeRef> overloads,
                      std::vector<Ir> operands) const {
  const unsigned id = LLVMLookupIntrinsicID(name.data(), name.size());
  if (id == 0) internal_error("LLVM has no intrinsic {}", name);
  Ir function = LLVMGetIntrinsicDeclaration(module_, id, overloads.data(), overloads.size());
  return LLVMBuildCall2(builder_, LLVMGlobalGetValueType(function), function, operands.data(),
                        operands.size(), "");
}

Ir Builder::element_pointer(LLVMTypeRef element, Ir base, Ir index) const {
  return LLVMBuildGEP2(builder_, element, base, &index, 1, "");
}

Ir Builder::load(LLVMTypeRef type, Ir pointer) const {
  Ir value = LLVMBuildLoad2(builder_, type, pointer, "");
  LLVMSetAlignment(value, 1);
  return value;
}

void Builder::store(Ir value, Ir pointer) const {
  LLVMSetAlignment(LLVMBuildStore(builder_, value, pointer), 1);
}

void Builder::mark(Ir function, std::string_view attribute) const {
  const unsigned kind = LLVMGetEnumAttributeKindForName(attribute.data(), attribute.size());
  LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex,
                          LLVMCreateEnumAttribute(context_, kind, 0));
}

void Builder::mark(Ir function, std::string_view key, std::string_view value) const {
  LLVMAddAttributeAtIndex(
      function, LLVMAttributeFunctionIndex,
      LLVMCreateStringAttribute(context_, key.data(), key.size(), value.data(), value.size()));
}

}  // namespace anyshape::native
