#include "native/finalize/code.h"

#include <algorithm>

namespace anyshape::native::finalizer {
namespace {

Ir call_assembly(const Code& code, std::string_view text, std::string_view constraints,
                 LLVMTypeRef result, std::vector<Ir> operands, bool has_side_effects) {
  std::vector<LLVMTypeRef> types(operands.size());
  std::ranges::transform(operands, types.begin(), LLVMTypeOf);
  LLVMTypeRef signature = LLVMFunctionType(result, types.data(), types.size(), 0);
  Ir callee =
      LLVMGetInlineAsm(signature, text.data(), text.size(), constraints.data(), constraints.size(),
                       has_side_effects ? 1 : 0, 0, LLVMInlineAsmDialectATT, 0);
  return LLVMBuildCall2(code.get(), signature, callee, operands.data(), operands.size(), "");
}

void add_attributes(const Code& code, Ir call, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    const unsigned kind = LLVMGetEnumAttributeKindForName(name.data(), name.size());
    LLVMAddCallSiteAttribute(call, LLVMAttributeFunctionIndex,
                             LLVMCreateEnumAttribute(code.context(), kind, 0));
  }
}

// Undoes Code::offset by a number of bytes.
std::pair<Ir, uint64_t> split_constant_offset(Ir pointer) {
  const bool is_offset = LLVMIsAConstantExpr(pointer) != nullptr
                             ? LLVMGetConstOpcode(pointer) == LLVMGetElementPtr
                             : LLVMIsAGetElementPtrInst(pointer) != nullptr;
  if (!is_offset || LLVMIsAConstantInt(LLVMGetOperand(pointer, 1)) == nullptr ||
      LLVMGetGEPSourceElementType(pointer) !=
          LLVMInt8TypeInContext(LLVMGetTypeContext(LLVMTypeOf(pointer)))) {
    return {pointer, 0};
  }
  return {LLVMGetOperand(pointer, 0), LLVMConstIntGetSExtValue(LLVMGetOperand(pointer, 1))};
}

}  // namespace

Ir Code::start_function(const std::string& name, LLVMTypeRef result,
                        std::vector<LLVMTypeRef> parameters) {
  function_ = LLVMAddFunction(module(), name.c_str(),
                              LLVMFunctionType(result, parameters.data(), parameters.size(), 0));
  mark(function_, "nounwind");
  // An image imports nothing, so no loop may become a call of memset.
  mark(function_, "no-builtins", "");
  continue_in(new_block());
  LLVMBasicBlockRef body = new_block();
  LLVMBuildBr(get(), body);
  continue_in(body);
  return function_;
}

Ir Code::call(Ir function, std::vector<Ir> arguments) const {
  return LLVMBuildCall2(get(), LLVMGlobalGetValueType(function), function, arguments.data(),
                        arguments.size(), "");
}

LLVMTypeRef Code::bytes_type(uint64_t count) const {
  return LLVMArrayType2(type(DType::u8), count);
}

Ir Code::at_entry(const std::function<Ir()>& emit) const {
  LLVMBasicBlockRef here = LLVMGetInsertBlock(get());
  LLVMPositionBuilderBefore(get(), LLVMGetLastInstruction(LLVMGetEntryBasicBlock(function_)));
  Ir value = emit();
  continue_in(here);
  return value;
}

Ir Code::variable(LLVMTypeRef type) const {
  Ir memory = at_entry([&] { return LLVMBuildAlloca(get(), type, ""); });
  if (LLVMGetTypeKind(type) == LLVMArrayTypeKind) LLVMSetAlignment(memory, block_alignment);
  return memory;
}

Ir Code::variable_with(Ir initial) const {
  Ir memory = variable(LLVMTypeOf(initial));
  write(initial, memory);
  return memory;
}

Ir Code::read(Ir variable) const { return read(LLVMGetAllocatedType(variable), variable); }

Ir Code::read(LLVMTypeRef type, Ir pointer) const {
  return LLVMBuildLoad2(get(), type, pointer, "");
}

Ir Code::write(Ir value, Ir pointer) const { return LLVMBuildStore(get(), value, pointer); }

Ir Code::offset(Ir pointer, uint64_t bytes) const {
  const auto [base, before] = split_constant_offset(pointer);
  bytes += before;
  return bytes == 0 ? base : element_pointer(type(DType::u8), base, int64(bytes));
}

Ir Code::offset(Ir pointer, Ir index, uint64_t stride) const {
  if (LLVMIsAConstantInt(index) != nullptr) {
    return offset(pointer, LLVMConstIntGetSExtValue(index) * stride);
  }
  const auto [base, bytes] = split_constant_offset(pointer);
  return offset(element_pointer(bytes_type(stride), base, index), bytes);
}

void Code::set_metadata(Ir instruction, std::string_view kind, std::vector<Ir> values) const {
  LLVMSetMetadata(instruction, LLVMGetMDKindIDInContext(context(), kind.data(), kind.size()),
                  LLVMMDNodeInContext(context(), values.data(), values.size()));
}

void Code::mark_invariant(Ir load) const { set_metadata(load, "invariant.load", {}); }

Ir Code::mark_below(Ir call, uint32_t end) const {
  set_metadata(call, "range", {int32(0), int32(end)});
  return call;
}

Ir Code::vector_of(const std::vector<Ir>& elements) const {
  if (elements.size() == 1) return elements[0];
  Ir vector = LLVMGetPoison(LLVMVectorType(LLVMTypeOf(elements[0]), elements.size()));
  for (int i = 0; i < std::ssize(elements); ++i) {
    vector = LLVMBuildInsertElement(get(), vector, elements[i], int32(i), "");
  }
  return vector;
}

std::vector<Ir> Code::elements_of(Ir vector) const {
  std::vector<Ir> elements(lanes_of(vector), vector);
  if (elements.size() == 1) return elements;
  for (int i = 0; i < std::ssize(elements); ++i) {
    elements[i] = LLVMBuildExtractElement(get(), vector, int32(i), "");
  }
  return elements;
}

Ir Code::pure_assembly(std::string_view text, std::string_view constraints, LLVMTypeRef result,
                       std::vector<Ir> operands) const {
  Ir call = call_assembly(*this, text, constraints, result, std::move(operands), false);
  // The attribute `memory` with the value 0 is memory(none).
  add_attributes(*this, call, {"memory", "nounwind", "willreturn"});
  return call;
}

std::vector<Ir> Code::assembly(std::string_view text, std::string_view constraints,
                               std::vector<LLVMTypeRef> results, std::vector<Ir> operands) const {
  LLVMTypeRef result = results.empty()
                           ? void_type()
                           : LLVMStructTypeInContext(context(), results.data(), results.size(), 0);
  Ir all = call_assembly(*this, text, constraints, result, std::move(operands), true);
  add_attributes(*this, all, {"convergent", "nounwind"});
  std::vector<Ir> values(results.size());
  for (size_t i = 0; i < values.size(); ++i) values[i] = LLVMBuildExtractValue(get(), all, i, "");
  return values;
}

Ir Code::like(Ir model, int64_t value) { return LLVMConstInt(LLVMTypeOf(model), value, 1); }

int Code::width_of(LLVMTypeRef type) {
  const LLVMTypeKind kind = LLVMGetTypeKind(type);
  if (kind == LLVMIntegerTypeKind) return static_cast<int>(LLVMGetIntTypeWidth(type));
  return kind == LLVMFloatTypeKind ? 32 : 64;
}

Ir Code::resize(Ir integer, int width, bool is_signed) const {
  return LLVMBuildIntCast2(get(), integer, LLVMIntTypeInContext(context(), width), is_signed, "");
}

Ir Code::to_bits(Ir value) const {
  LLVMTypeRef from = LLVMTypeOf(value);
  const bool is_address = LLVMGetTypeKind(from) == LLVMPointerTypeKind;
  return LLVMBuildCast(get(), is_address ? LLVMPtrToInt : LLVMBitCast, value,
                       LLVMIntTypeInContext(context(), width_of(from)), "");
}

Ir Code::from_bits(Ir bits, LLVMTypeRef type) const {
  const bool is_address = LLVMGetTypeKind(type) == LLVMPointerTypeKind;
  return LLVMBuildCast(get(), is_address ? LLVMIntToPtr : LLVMBitCast, resize(bits, width_of(type)),
                       type, "");
}

Ir Code::is_set(Ir integer) const { return compare(LLVMIntNE, integer, like(integer, 0)); }

Ir Code::lowest_bit(Ir integer) const {
  Ir zeros =
      intrinsic("llvm.cttz", {LLVMTypeOf(integer)}, {integer, constant(type(DType::boolean), 0)});
  return select(is_set(integer), resize(zeros, 32), int32(-1));
}

Ir Code::highest_bit(Ir integer) const {
  Ir zeros =
      intrinsic("llvm.ctlz", {LLVMTypeOf(integer)}, {integer, constant(type(DType::boolean), 0)});
  return binary(LLVMSub, int32(width_of(LLVMTypeOf(integer)) - 1), resize(zeros, 32));
}

LLVMBasicBlockRef Code::new_block() const {
  return LLVMAppendBasicBlockInContext(context(), function_, "");
}

void Code::continue_in(LLVMBasicBlockRef block) const { LLVMPositionBuilderAtEnd(get(), block); }

void Code::branch(Ir condition, const std::function<void()>& then,
                  const std::function<void()>& otherwise) const {
  LLVMBasicBlockRef first = new_block();
  LLVMBasicBlockRef second = new_block();
  LLVMBasicBlockRef after = new_block();
  LLVMBuildCondBr(get(), condition, first, second);
  continue_in(first);
  then();
  LLVMBuildBr(get(), after);
  continue_in(second);
  if (otherwise) otherwise();
  LLVMBuildBr(get(), after);
  continue_in(after);
}

void Code::repeat(const std::function<Ir()>& body) const {
  LLVMBasicBlockRef start = new_block();
  LLVMBuildBr(get(), start);
  continue_in(start);
  Ir goes_on = body();
  LLVMBasicBlockRef after = new_block();
  LLVMBuildCondBr(get(), goes_on, start, after);
  continue_in(after);
}

void Code::for_each(uint32_t count, const std::function<void(Ir)>& body) const {
  Ir counter = variable_with(int32(0));
  repeat([&] {
    Ir iteration = read(counter);
    body(iteration);
    write(binary(LLVMAdd, iteration, int32(1)), counter);
    return compare(LLVMIntULT, read(counter), int32(count));
  });
}

void Code::for_each_bit(Ir mask, const std::function<void(Ir)>& body) const {
  Ir remaining = variable_with(mask);
  repeat([&] {
    Ir bits = read(remaining);
    body(lowest_bit(bits));
    write(binary(LLVMAnd, bits, binary(LLVMSub, bits, like(bits, 1))), remaining);
    return is_set(read(remaining));
  });
}

}  // namespace anyshape::native::finalizer
