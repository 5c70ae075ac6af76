#include "spirv/builder.h"

#include <spirv/unified1/GLSL.std.450.h>

#include <algorithm>
#include <cstring>
#include <string_view>

#include "base/error.h"
#include "target/target.h"

namespace anyshape::spirv {
namespace {

constexpr uint32_t version_1_5 = 0x00010500;
// NOLINTBEGIN(clang-analyzer-optin.core.EnumCastOutOfRange)
constexpr auto matrix_capability = static_cast<spv::Capability>(target::matrix_capability);
constexpr std::array bfloat16_capabilities{
    static_cast<spv::Capability>(target::bfloat16_capabilities[0]),
    static_cast<spv::Capability>(target::bfloat16_capabilities[1])};
// NOLINTEND(clang-analyzer-optin.core.EnumCastOutOfRange)

Words operator+(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

void append(Words& section, spv::Op op, const Words& operands) {
  section.push_back((static_cast<uint32_t>(operands.size() + 1) << spv::WordCountShift) | op);
  section.insert(section.end(), operands.begin(), operands.end());
}

Words literal(std::string_view text) {
  Words words(text.size() / sizeof(uint32_t) + 1);
  std::memcpy(words.data(), text.data(), text.size());
  return words;
}

// A driver would otherwise be free to reassociate these, which undoes the maths functions' range
// reductions, and to fold NaN × 0.
bool must_round_as_written(spv::Op op, const Words& operands) {
  return op == spv::OpFAdd || op == spv::OpFSub || op == spv::OpFMul || op == spv::OpFDiv ||
         op == spv::OpFNegate || (op == spv::OpExtInst && operands[1] == GLSLstd450Fma);
}

// The integer operations of indices and guards. None can fault, so they may be hoisted out of a
// branch too.
bool may_be_hoisted(spv::Op op, const Words& operands) {
  switch (op) {
    case spv::OpIAdd:
    case spv::OpISub:
    case spv::OpIMul:
    case spv::OpUDiv:
    case spv::OpSDiv:
    case spv::OpShiftRightLogical:
    case spv::OpShiftRightArithmetic:
    case spv::OpBitwiseAnd:
    case spv::OpBitwiseXor:
    case spv::OpIEqual:
    case spv::OpINotEqual:
    case spv::OpSLessThan:
    case spv::OpLogicalAnd:
    case spv::OpSelect:
      return true;
    default:
      return op == spv::OpExtInst &&
             (operands[1] == GLSLstd450SMin || operands[1] == GLSLstd450SMax);
  }
}

}  // namespace

Builder::Builder()
    : capabilities_{spv::CapabilityShader, spv::CapabilityPhysicalStorageBufferAddresses} {}

void Builder::use_matrices() {
  capabilities_.insert({matrix_capability, spv::CapabilityVulkanMemoryModel,
                        spv::CapabilityVulkanMemoryModelDeviceScope});
}

bool Builder::has_matrices() const { return capabilities_.contains(matrix_capability); }

Words Builder::finish(int threads) {
  const Id nothing = unique_type(spv::OpTypeVoid, {});
  const Id signature = unique_type(spv::OpTypeFunction, {nothing});
  const Id function = new_id();
  if (!float_widths_.empty()) {
    require(spv::CapabilitySignedZeroInfNanPreserve);
    require(spv::CapabilityRoundingModeRTE);
  }

  Words words{spv::MagicNumber, version_1_5, 0, next_id_, 0};
  for (const spv::Capability capability : capabilities_) {
    append(words, spv::OpCapability, {capability});
  }
  if (has_matrices()) append(words, spv::OpExtension, literal("SPV_KHR_cooperative_matrix"));
  if (capabilities_.contains(bfloat16_capabilities[0])) {
    append(words, spv::OpExtension, literal("SPV_KHR_bfloat16"));
  }
  if (capabilities_.contains(spv::CapabilityDotProduct)) {
    append(words, spv::OpExtension, literal("SPV_KHR_integer_dot_product"));
  }
  append(words, spv::OpExtInstImport, Words{glsl_} + literal("GLSL.std.450"));
  for (const auto& [set, id] : imports_)
    append(words, spv::OpExtInstImport, Words{id} + literal(set));
  append(words, spv::OpMemoryModel,
         {spv::AddressingModelPhysicalStorageBuffer64,
          has_matrices() ? spv::MemoryModelVulkan : spv::MemoryModelGLSL450});
  append(words, spv::OpEntryPoint,
         Words{spv::ExecutionModelGLCompute, function} + literal("main") + interface_);
  append(words, spv::OpExecutionMode,
         {function, spv::ExecutionModeLocalSize, static_cast<uint32_t>(threads), 1, 1});
  for (const uint32_t width : float_widths_) {
    append(words, spv::OpExecutionMode,
           {function, spv::ExecutionModeSignedZeroInfNanPreserve, width});
  }
  if (!float_widths_.empty()) {
    // A device may need one rounding mode for all widths.
    for (const uint32_t width : {16, 32, 64}) {
      append(words, spv::OpExecutionMode, {function, spv::ExecutionModeRoundingModeRTE, width});
    }
  }
  words = std::move(words) + decorations_ + declarations_;
  append(words, spv::OpFunction, {nothing, function, spv::FunctionControlMaskNone, signature});
  append(words, spv::OpLabel, {first_label_});
  words = std::move(words) + local_variables_ + entry_.code + body_.code;
  append(words, spv::OpReturn, {});
  append(words, spv::OpFunctionEnd, {});
  return words;
}

void Builder::declare(spv::Op op, const Words& operands) { append(declarations_, op, operands); }

void Builder::decorate(Id target, spv::Decoration decoration, const Words& operands) {
  append(decorations_, spv::OpDecorate, Words{target, decoration} + operands);
}

Id Builder::unique_type(spv::Op op, const Words& operands) {
  Id& id = declared_[Words{op} + operands];
  if (id == 0) {
    id = new_id();
    declare(op, Words{id} + operands);
  }
  return id;
}

Id Builder::type(DType type, int lanes) {
  if (lanes > 1) {
    return unique_type(spv::OpTypeVector, {this->type(type), static_cast<uint32_t>(lanes)});
  }
  if (is_narrow(type)) internal_error("{} has no form in SPIR-V", short_name(type));
  if (type == DType::boolean) return unique_type(spv::OpTypeBool, {});
  const uint32_t width = size_of(type) == 8 ? 64 : 32;
  if (width == 64) require(is_float(type) ? spv::CapabilityFloat64 : spv::CapabilityInt64);
  if (!is_float(type)) return unique_type(spv::OpTypeInt, {width, 0});
  float_widths_.insert(width);
  return unique_type(spv::OpTypeFloat, {width});
}

Id Builder::float16_type() {
  require(spv::CapabilityFloat16);
  float_widths_.insert(16);
  return unique_type(spv::OpTypeFloat, {16});
}

Id Builder::bfloat16_type() {
  for (const spv::Capability capability : bfloat16_capabilities) require(capability);
  return unique_type(spv::OpTypeFloat, {16, target::bfloat16_encoding});
}

Id Builder::memory_type(DType type, int lanes) {
  const uint32_t width = 8 * size_of(type);
  if (width >= 32) return this->type(type, lanes);
  require(width == 8 ? spv::CapabilityStorageBuffer8BitAccess
                     : spv::CapabilityStorageBuffer16BitAccess);
  // Without this capability, the validator rejects the conversion of an address to a pointer to
  // this type.
  require(width == 8 ? spv::CapabilityInt8 : spv::CapabilityInt16);
  const Id element = unique_type(spv::OpTypeInt, {width, 0});
  return lanes == 1 ? element
                    : unique_type(spv::OpTypeVector, {element, static_cast<uint32_t>(lanes)});
}

Id Builder::pointer_type(spv::StorageClass storage, Id pointee) {
  const Id type = unique_type(spv::OpTypePointer, {storage, pointee});
  if (storage == spv::StorageClassWorkgroup) workgroup_pointers_.insert(type);
  return type;
}

Id Builder::block_type(Id element, int stride, int length, bool is_read_only) {
  const auto count = static_cast<uint32_t>(length);
  Id& block = declared_[{spv::OpTypeStruct, element, count, is_read_only ? 1U : 0U}];
  if (block != 0) return block;
  // This array is not shared with `array_type`, whose users may not have a stride.
  const Id array = new_id();
  if (length == 0) {
    declare(spv::OpTypeRuntimeArray, {array, element});
  } else {
    declare(spv::OpTypeArray, {array, element, word(count)});
  }
  decorate(array, spv::DecorationArrayStride, {static_cast<uint32_t>(stride)});
  block = new_id();
  declare(spv::OpTypeStruct, {block, array});
  decorate(block, spv::DecorationBlock);
  append(decorations_, spv::OpMemberDecorate, {block, 0, spv::DecorationOffset, 0});
  if (is_read_only) {
    append(decorations_, spv::OpMemberDecorate, {block, 0, spv::DecorationNonWritable});
  }
  return block;
}

Id Builder::constant(DType type, uint64_t bits) {
  const int unused = 64 - 8 * size_of(type);
  bits = is_signed_integer(type) ? static_cast<int64_t>(bits << unused) >> unused
                                 : bits << unused >> unused;
  spv::Op op = spv::OpConstant;
  Words value{static_cast<uint32_t>(bits)};
  if (unused == 0) value.push_back(bits >> 32);
  if (type == DType::boolean) {
    op = bits == 0 ? spv::OpConstantFalse : spv::OpConstantTrue;
    value.clear();
  }
  const Id result_type = this->type(type);
  Id& id = declared_[Words{op, result_type} + value];
  if (id == 0) {
    id = new_id();
    declare(op, Words{result_type, id} + value);
    constant_bits_[id] = unused == 0 ? bits : static_cast<uint32_t>(bits);
  }
  return id;
}

Id Builder::specialization_constant(uint32_t number, uint32_t value) {
  const Id word_type = type(DType::u32);
  Id& id = declared_[{spv::OpSpecConstant, number}];
  if (id == 0) {
    id = new_id();
    declare(spv::OpSpecConstant, {word_type, id, value});
    decorate(id, spv::DecorationSpecId, {number});
  }
  return id;
}

std::optional<uint64_t> Builder::constant_bits(Id value) const {
  const auto found = constant_bits_.find(value);
  return found == constant_bits_.end() ? std::nullopt : std::optional(found->second);
}

Id Builder::variable(spv::StorageClass storage, Id type) {
  const bool is_local = storage == spv::StorageClassFunction;
  const Id pointer = pointer_type(storage, type);
  const Id id = new_id();
  append(is_local ? local_variables_ : declarations_, spv::OpVariable, {pointer, id, storage});
  if (!is_local) interface_.push_back(id);
  return id;
}

Id Builder::built_in(spv::BuiltIn name, Id type) {
  return at_entry([&] {
    return once({spv::OpVariable, name}, [&] {
      const Id input = variable(spv::StorageClassInput, type);
      decorate(input, spv::DecorationBuiltIn, {name});
      return instruction(spv::OpLoad, type, {input});
    });
  });
}

void Builder::statement(spv::Op op, const Words& operands) {
  if (op == spv::OpAccessChain && workgroup_pointers_.contains(operands[0])) {
    workgroup_pointers_.insert(operands[1]);
  }
  // Under Vulkan's memory model, a barrier orders only the accesses that are marked
  // NonPrivatePointer.
  const bool is_shared = has_matrices() && (op == spv::OpLoad || op == spv::OpStore) &&
                         workgroup_pointers_.contains(operands[op == spv::OpLoad ? 2 : 0]);
  append(body_.code, op,
         is_shared ? operands + Words{spv::MemoryAccessNonPrivatePointerMask} : operands);
}

Id Builder::instruction(spv::Op op, Id type, const Words& operands) {
  const Id id = new_id();
  statement(op, Words{type, id} + operands);
  if (must_round_as_written(op, operands)) decorate(id, spv::DecorationNoContraction);
  if (!is_at_entry_ && !loops_.empty()) depths_[id] = loops_.size();
  return id;
}

Id Builder::pure(spv::Op op, Id type, const Words& operands) {
  const Words key = Words{op, type} + operands;
  return once(key, [&] {
    if (is_at_entry_ || !may_be_hoisted(op, operands)) return instruction(op, type, operands);
    size_t depth = 0;
    for (size_t i = op == spv::OpExtInst ? 2 : 0; i < operands.size(); ++i) {
      depth = std::max(depth, depth_of(operands[i]));
    }
    if (depth >= loops_.size()) return instruction(op, type, operands);
    const Id id = new_id();
    append(loops_[depth].hoisted, op, Words{type, id} + operands);
    body_.known[loops_[depth].scope].emplace(key, id);
    if (depth > 0) depths_[id] = depth;
    return id;
  });
}

size_t Builder::depth_of(Id value) const {
  const auto found = depths_.find(value);
  return found == depths_.end() ? 0 : found->second;
}

Id Builder::imported(const std::string& set) {
  Id& id = imports_[set];
  if (id == 0) id = new_id();
  return id;
}

Id Builder::extended(uint32_t number, DType result, const Words& operands) {
  return pure(spv::OpExtInst, result, Words{glsl_, number} + operands);
}

Id Builder::once(const Words& key, const std::function<Id()>& emit) {
  for (const auto& scope : body_.known) {
    if (const auto found = scope.find(key); found != scope.end()) return found->second;
  }
  const Id result = emit();
  body_.known.back().emplace(key, result);
  return result;
}

Id Builder::at_entry(const std::function<Id()>& emit) {
  if (is_at_entry_) return emit();
  std::swap(entry_, body_);
  is_at_entry_ = true;
  const Id result = emit();
  is_at_entry_ = false;
  std::swap(entry_, body_);
  return result;
}

void Builder::start_block(Id label) {
  statement(spv::OpLabel, {label});
  label_ = label;
}

void Builder::nested(Id label, const std::function<void()>& body, Id next) {
  start_block(label);
  body_.known.emplace_back();
  body();
  body_.known.pop_back();
  statement(spv::OpBranch, {next});
}

void Builder::branch(Id condition, const std::function<void()>& then,
                     const std::function<void()>& otherwise) {
  if (condition == 0) return then();
  const Id first = new_id();
  const Id after = new_id();
  const Id second = otherwise ? new_id() : after;
  statement(spv::OpSelectionMerge, {after, spv::SelectionControlMaskNone});
  statement(spv::OpBranchConditional, {condition, first, second});
  nested(first, then, after);
  if (otherwise) nested(second, otherwise, after);
  start_block(after);
}

Id Builder::branch_for_value(Id type, Id condition, const std::function<Id()>& then, Id otherwise) {
  const Id before = label_;
  Id value = 0;
  Id source = 0;
  branch(condition, [&] {
    value = then();
    source = label_;
  });
  return instruction(spv::OpPhi, type, {value, source, otherwise, before});
}

void Builder::loop(DType counter, Id extent, const std::function<void(Id)>& body) {
  const Id before = label_;
  const Id header = new_id();
  const Id first = new_id();
  const Id step = new_id();
  const Id after = new_id();
  const Id next_iteration = new_id();
  const auto start = std::ssize(body_.code);
  loops_.push_back({body_.known.size() - 1});
  statement(spv::OpBranch, {header});
  start_block(header);
  const Id iteration =
      instruction(spv::OpPhi, type(counter), {constant(counter, 0), before, next_iteration, step});
  const Id goes_on = instruction(spv::OpSLessThan, type(DType::boolean), {iteration, extent});
  statement(spv::OpLoopMerge, {after, step, spv::LoopControlMaskNone});
  statement(spv::OpBranchConditional, {goes_on, first, after});
  nested(first, [&] { body(iteration); }, step);
  start_block(step);
  statement(spv::OpIAdd, {type(counter), next_iteration, iteration, constant(counter, 1)});
  statement(spv::OpBranch, {header});
  start_block(after);
  const Words& hoisted = loops_.back().hoisted;
  body_.code.insert(body_.code.begin() + start, hoisted.begin(), hoisted.end());
  loops_.pop_back();
}

}  // namespace anyshape::spirv
