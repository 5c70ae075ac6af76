#include "native/finalize/declarations.h"

#include <algorithm>
#include <cstring>

#include "base/align.h"
#include "base/error.h"
#include "native/finalize/access.h"
#include "native/finalize/built_ins.h"
#include "native/finalize/operations.h"

namespace anyshape::native::finalizer {
namespace {

using Binding = module::FinalizedKernel::Binding;

// Limits on every target. A GPU's limit on workgroup memory is lower still.
constexpr uint64_t most_threads = 1024;
constexpr uint64_t most_workgroup_bytes = 1 << 20;
constexpr uint64_t most_private_bytes = 96 << 10;
constexpr uint64_t most_push_constant_bytes = 1024;
constexpr size_t most_buffers = 128;
constexpr uint64_t most_parts = 1 << 14;

auto key_of(const Binding& binding) { return std::pair(binding.set, binding.binding); }

std::string name_of(const Instruction& entry_point) {
  std::string name(sizeof(uint32_t) * (entry_point.literals.size() - 1), '\0');
  std::memcpy(name.data(), &entry_point.literals[1], name.size());
  return name.substr(0, name.find('\0'));
}

}  // namespace

Declarations::Declarations(const Binary& binary, const PortableKernel& kernel, Code& code,
                           const TargetHooks& hooks)
    : binary_(binary),
      kernel_(kernel),
      code_(code),
      hooks_(hooks),
      types_(binary, code, hooks, kernel.arguments.has_value()),
      interface_{{kernel.symbol}, kernel.arguments, binary.has_subgroup_operations()} {
  choose_entry_point();
  // A throwaway function for the builder to emit into. Operations on constants fold, so it stays
  // empty unless one is refused.
  Ir unused = code.start_function("", code.void_type(), {});
  for (const Instruction& instruction : binary.declarations()) declare(instruction);
  LLVMDeleteFunction(unused);

  for (const Instruction& instruction : binary.declarations()) {
    if (instruction.op == spv::OpExecutionMode || instruction.op == spv::OpExecutionModeId) {
      set_mode(instruction);
    }
  }
  for (const Instruction& instruction : binary.declarations()) {
    if (binary.decorated(instruction.result, spv::DecorationBuiltIn) == spv::BuiltInWorkgroupSize) {
      if (instruction.op == spv::OpVariable) binary.refuse(instruction);
      const Value& size = constant_at(instruction, instruction.result);
      set_threads(instruction, {size.number(0), size.number(1), size.number(2)});
    }
  }
}

void Declarations::choose_entry_point() {
  std::vector<const Instruction*> matches;
  std::string names;
  for (const Instruction& instruction : binary_.declarations()) {
    if (instruction.op != spv::OpEntryPoint) continue;
    const std::string name = name_of(instruction);
    names += fmt::format("{}'{}'", names.empty() ? "" : ", ", name);
    if (kernel_.entry_point.empty() || kernel_.entry_point == name) matches.push_back(&instruction);
  }
  if (matches.size() != 1) {
    fail(ErrorCode::invalid_input,
         "'{}' does not name one entry point of the kernel '{}': it has {}", kernel_.entry_point,
         kernel_.symbol, names);
  }
  if (matches[0]->literals[0] != spv::ExecutionModelGLCompute) binary_.refuse(*matches[0]);
  entry_point_ = matches[0]->ids[0];
}

void Declarations::set_threads(const Instruction& source, std::array<uint64_t, 3> threads) {
  if (std::ranges::min(threads) == 0 || std::ranges::max(threads) > most_threads ||
      threads[0] * threads[1] * threads[2] > most_threads) {
    binary_.refuse(source, fmt::format("a workgroup has from 1 to {} threads", most_threads));
  }
  std::ranges::copy(threads, interface_.kernel.threads.begin());
}

void Declarations::set_mode(const Instruction& mode) {
  if (mode.ids[0] != entry_point_) return;
  const auto operand = [&](size_t position) {
    return constant_at(mode, mode.ids[position]).number();
  };
  switch (mode.literals[0]) {
    case spv::ExecutionModeLocalSize:
      return set_threads(mode, {mode.literals[1], mode.literals[2], mode.literals[3]});
    case spv::ExecutionModeLocalSizeId:
      return set_threads(mode, {operand(1), operand(2), operand(3)});
    // The generated code always satisfies these modes.
    case spv::ExecutionModeSignedZeroInfNanPreserve:
    case spv::ExecutionModeDenormPreserve:
    case spv::ExecutionModeRoundingModeRTE:
    case spv::ExecutionModeSubgroupUniformControlFlowKHR:
      return;
    default:
      binary_.refuse(mode);
  }
}

void Declarations::check_decoration(const Instruction& decoration) {
  const uint32_t kind = decoration.literals[decoration.op == spv::OpDecorate ? 0 : 1];
  if (kind == spv::DecorationVolatile || kind == spv::DecorationCoherent) {
    has_volatile_memory_ = true;
  }
  if (kind == spv::DecorationFPRoundingMode &&
      decoration.literals.back() != spv::FPRoundingModeRTE) {
    binary_.refuse(decoration);
  }
}

const Type& Declarations::result_type(const Instruction& instruction) const {
  const Type& type = types_.at(instruction.type);
  if (type.part_count > most_parts) {
    binary_.refuse(instruction, fmt::format("a value has at most {} scalars", most_parts));
  }
  return type;
}

const Value& Declarations::constant_at(const Instruction& user, Id id) const {
  const auto found = values_.find(id);
  if (found == values_.end()) binary_.refuse(user);
  return found->second;
}

uint64_t Declarations::array_length(const Instruction& array) {
  if (array.op != spv::OpTypeArray) return 0;
  const uint64_t length = constant_at(array, array.ids[1]).number();
  if (length == 0) binary_.refuse(array, "its length is specialised to 0");
  return length;
}

Parts Declarations::constant(const Instruction& instruction) {
  const Type& type = result_type(instruction);
  Operation operation{instruction.op, &type, {}, instruction.literals};
  for (const Id id : instruction.ids) operation.operands.push_back(constant_at(instruction, id));
  if (instruction.op == spv::OpSpecConstantOp) {
    operation.op = static_cast<spv::Op>(operation.literals[0]);
    operation.literals.erase(operation.literals.begin());
  }
  if (const auto id = binary_.decorated(instruction.result, spv::DecorationSpecId);
      id && kernel_.constants.contains(*id)) {
    const uint64_t bits = kernel_.constants.at(*id);
    return {code_.constant(type.in_register, type.scalar == DType::boolean ? bits != 0 : bits)};
  }
  std::optional<Parts> parts = emit_operation(code_, operation);
  if (!parts || !std::ranges::all_of(*parts, LLVMIsConstant)) binary_.refuse(instruction);
  return std::move(*parts);
}

void Declarations::declare(const Instruction& instruction) {
  switch (instruction.op) {
    case spv::OpEntryPoint:
    case spv::OpExecutionMode:
    case spv::OpExecutionModeId:
      return;
    case spv::OpDecorate:
    case spv::OpMemberDecorate:
      return check_decoration(instruction);
    case spv::OpVariable:
      return declare_variable(instruction);
    case spv::OpTypeCooperativeMatrixNV: {
      std::vector<uint64_t> numbers;
      for (const Id id : std::span(instruction.ids).subspan(1)) {
        numbers.push_back(constant_at(instruction, id).number());
      }
      return types_.declare_cooperative_matrix(instruction, numbers);
    }
    default:
      break;
  }
  if (instruction.is_async_copy) binary_.refuse(instruction);
  if (instruction.type != 0) {
    Value value{&result_type(instruction), constant(instruction)};
    values_[instruction.result] = std::move(value);
    return;
  }
  if (!types_.declare(instruction, array_length(instruction))) binary_.refuse(instruction);
  constexpr uint32_t sizing = module::workgroup_words_constant;
  if (instruction.op == spv::OpTypeArray && !kernel_.constants.contains(sizing) &&
      binary_.decorated(instruction.ids[1], spv::DecorationSpecId) == sizing &&
      binary_.use_count(instruction.ids[1]) == 1 && binary_.use_count(instruction.result) == 1) {
    sized_array_ = &types_.at(instruction.result);
  }
}

Binding Declarations::binding_of(const Instruction& variable) const {
  return {binary_.decorated(variable.result, spv::DecorationDescriptorSet).value_or(0),
          binary_.decorated(variable.result, spv::DecorationBinding).value_or(0)};
}

void Declarations::declare_variable(const Instruction& variable) {
  const Type& pointer = types_.at(variable.type);
  const Type& type = *pointer.element;
  module::FinalizedKernel& kernel = interface_.kernel;
  switch (pointer.storage) {
    case spv::StorageClassInput:
    case spv::StorageClassPrivate:
      return;
    case spv::StorageClassPushConstant:
      if (type.bytes > most_push_constant_bytes) {
        binary_.refuse(variable, fmt::format("it has over {} bytes", most_push_constant_bytes));
      }
      kernel.push_constant_bytes = std::max<uint32_t>(kernel.push_constant_bytes, type.bytes);
      return;
    case spv::StorageClassUniform:
    case spv::StorageClassStorageBuffer: {
      if (type.kind != Type::Kind::structure) binary_.refuse(variable, "it is an array of buffers");
      const Binding binding = binding_of(variable);
      const auto place = std::ranges::lower_bound(kernel.buffers, key_of(binding), {}, key_of);
      if (place == kernel.buffers.end() || key_of(*place) != key_of(binding)) {
        kernel.buffers.insert(place, binding);
      }
      if (kernel.buffers.size() > most_buffers) {
        binary_.refuse(variable, fmt::format("a kernel has at most {} buffers", most_buffers));
      }
      return;
    }
    case spv::StorageClassWorkgroup: {
      if (!variable.ids.empty()) binary_.refuse(variable, "it has an initial value");
      if (type.is_block) binary_.refuse(variable, "it is a block, which may overlap others");
      const uint64_t offset = align_up<uint64_t>(kernel.fixed_bytes, type.alignment);
      if (offset + type.bytes > most_workgroup_bytes) {
        binary_.refuse(variable, "a workgroup has at most 1 MiB of memory");
      }
      if (&type == sized_array_ && binary_.use_count(variable.type) == 1) {
        kernel.least_sized_bytes = type.bytes;
      } else {
        workgroup_offsets_[variable.result] = offset;
        kernel.fixed_bytes = offset + type.bytes;
      }
      return;
    }
    default:
      binary_.refuse(variable);
  }
}

Value Declarations::allocate(const Instruction& variable, const Value* initial) {
  const Type& pointer = types_.at(variable.type);
  const Type& type = *pointer.element;
  // Scalars and vectors are promoted to registers, and so take no private memory.
  constexpr uint64_t most_register_parts = 4;
  if (type.part_count > most_register_parts) private_bytes_ += type.bytes;
  if (private_bytes_ > most_private_bytes) {
    binary_.refuse(variable, fmt::format("a thread has at most {} bytes", most_private_bytes));
  }
  Value address{&pointer, {code_.variable(code_.bytes_type(type.bytes))}};
  if (initial != nullptr) emit_store(code_, address, initial->parts, false);
  return address;
}

Value Declarations::bind_variable(const Instruction& variable, const Thread& thread) {
  const Type& pointer = types_.at(variable.type);
  const module::FinalizedKernel& kernel = interface_.kernel;
  switch (pointer.storage) {
    case spv::StorageClassInput: {
      const Instruction* name = binary_.decoration(variable.result, spv::DecorationBuiltIn);
      if (name == nullptr) binary_.refuse(variable);
      const Value initial{pointer.element,
                          emit_built_in(code_, static_cast<spv::BuiltIn>(name->literals[1]),
                                        interface_, thread, hooks_.lanes())};
      if (initial.parts.size() != initial.type->part_count) binary_.refuse(*name);
      return allocate(variable, &initial);
    }
    case spv::StorageClassPrivate:
      return allocate(variable,
                      variable.ids.empty() ? nullptr : &constant_at(variable, variable.ids[0]));
    case spv::StorageClassPushConstant:
      return {&pointer, {thread.arguments}};
    case spv::StorageClassWorkgroup:
      if (!workgroup_offsets_.contains(variable.result)) return {&pointer, {thread.sized_memory}};
      return {&pointer, {code_.offset(thread.fixed_memory, workgroup_offsets_[variable.result])}};
    default: {
      const auto place = std::ranges::find(kernel.buffers, key_of(binding_of(variable)), key_of);
      const uint64_t start = kernel.buffers_offset() +
                             (place - kernel.buffers.begin()) * sizeof(module::BufferArgument);
      const auto field = [&](LLVMTypeRef type, size_t offset) {
        return code_.load(type, code_.offset(thread.arguments, start + offset));
      };
      return {&pointer,
              {field(pointer.in_register, offsetof(module::BufferArgument, address))},
              field(code_.type(DType::u64), offsetof(module::BufferArgument, bytes))};
    }
  }
}

Values Declarations::bind(const Thread& thread) {
  for (const Instruction& instruction : binary_.declarations()) {
    if (instruction.op != spv::OpVariable) continue;
    Value address = bind_variable(instruction, thread);
    values_[instruction.result] = std::move(address);
  }
  return std::move(values_);
}

}  // namespace anyshape::native::finalizer
