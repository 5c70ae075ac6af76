#include "native/finalize/translate.h"

#include "native/finalize/access.h"
#include "native/finalize/copies.h"
#include "native/finalize/declarations.h"
#include "native/finalize/dot_products.h"
#include "native/finalize/matrices.h"
#include "native/finalize/operations.h"
#include "native/finalize/subgroups.h"

namespace anyshape::native::finalizer {
namespace {

// Inlining can double a shader's size with each level of calls.
constexpr uint64_t most_emitted_parts = 2'000'000;
constexpr int most_call_depth = 128;

/// One inlined call. Phis and the result pass through variables, which LLVM then removes.
struct InlinedFrame {
  const Function& function;
  Values values;
  std::map<Id, LLVMBasicBlockRef> blocks;
  std::map<Id, Parts> phis;
  /// For each block that has been begun, how many calls of `converge` had been emitted before it.
  std::map<Id, int> meetings_before;
  Parts result;
  LLVMBasicBlockRef exit = nullptr;
};

class Translator {
 public:
  Translator(const Binary& binary, const PortableKernel& kernel, Code& code, TargetHooks& hooks)
      : binary_(binary),
        code_(code),
        hooks_(hooks),
        declarations_(binary, kernel, code, hooks),
        thread_(hooks.begin(declarations_.interface())),
        globals_(declarations_.bind(thread_)) {}

  void run() { emit_call(binary_.function(declarations_.entry_point()), Type{}, {}); }

 private:
  const Value& value_of(const InlinedFrame& call, const Instruction& user, Id id) const {
    for (const Values* scope : {&call.values, &globals_}) {
      if (const auto found = scope->find(id); found != scope->end()) return found->second;
    }
    binary_.refuse(user);
  }

  Parts variables_for(const Type& type) const {
    const std::vector<Type::Member> leaves = leaves_of(type);
    return map_parts(leaves.size(),
                     [&](size_t part) { return code_.variable(leaves[part].type->in_register); });
  }

  void assign(const Parts& variables, const Value& value) const {
    for (size_t i = 0; i < variables.size(); ++i) code_.write(value.parts[i], variables[i]);
  }

  Parts read(const Parts& variables) const {
    return map_parts(variables.size(), [&](size_t part) { return code_.read(variables[part]); });
  }

  Parts emit_call(const Function& function, const Type& result, std::vector<Value> arguments) {
    InlinedFrame call{.function = function, .result = variables_for(result)};
    for (size_t i = 0; i < arguments.size(); ++i) {
      call.values[function.parameters[i]] = std::move(arguments[i]);
    }
    const std::vector<Id> order = structured_order(function);
    for (const Id label : order) {
      call.blocks[label] = code_.new_block();
      for (const Instruction& phi : function.blocks.at(label)) {
        if (phi.op != spv::OpPhi) break;
        call.phis[phi.result] = variables_for(declarations_.result_type(phi));
      }
    }
    call.exit = code_.new_block();
    LLVMBuildBr(code_.get(), call.blocks[function.first_block]);
    ++depth_;
    for (const Id label : order) emit_block(call, label);
    --depth_;
    code_.continue_in(call.exit);
    return read(call.result);
  }

  // Comes before the instruction is emitted, since a call recurses.
  void count(const Instruction& instruction) {
    if (++emitted_parts_ > most_emitted_parts || depth_ > most_call_depth) {
      binary_.refuse(instruction, "the kernel is too large once its calls are inlined");
    }
  }

  void emit_block(InlinedFrame& call, Id label) {
    code_.continue_in(call.blocks[label]);
    call.meetings_before[label] = meetings_;
    const std::vector<Instruction>& block = call.function.blocks.at(label);
    for (const Instruction& instruction : std::span(block).first(block.size() - 1)) {
      count(instruction);
      Value value = emit_instruction(call, instruction);
      emitted_parts_ += value.parts.size();
      if (instruction.result != 0) call.values[instruction.result] = std::move(value);
    }
    count(block.back());
    for (const Id next : successors(block.back())) prepare_edge(call, label, next);
    emit_terminator(call, block.back());
  }

  void prepare_edge(InlinedFrame& call, Id from, Id to) {
    for (const Instruction& phi : call.function.blocks.at(to)) {
      if (phi.op != spv::OpPhi) break;
      for (size_t i = 0; i < phi.ids.size(); i += 2) {
        if (phi.ids[i + 1] == from) assign(call.phis[phi.result], value_of(call, phi, phi.ids[i]));
      }
    }
    // Reconverge on the back edge. Otherwise a thread in the next iteration would overtake those
    // that are still in this one.
    const auto header = call.meetings_before.find(to);
    if (header != call.meetings_before.end() && header->second != meetings_) hooks_.converge();
  }

  void emit_terminator(InlinedFrame& call, const Instruction& terminator) {
    const auto block = [&](size_t position) { return call.blocks.at(terminator.ids[position]); };
    const auto operand = [&] { return value_of(call, terminator, terminator.ids[0]); };
    switch (terminator.op) {
      case spv::OpBranch:
        LLVMBuildBr(code_.get(), block(0));
        return;
      case spv::OpBranchConditional:
        LLVMBuildCondBr(code_.get(), operand()[0], block(1), block(2));
        return;
      case spv::OpSwitch: {
        Ir selector = operand()[0];
        const size_t count = terminator.ids.size() - 2;
        Ir choice = LLVMBuildSwitch(code_.get(), selector, block(1), count);
        for (size_t i = 0; i < count; ++i) {
          const size_t words = terminator.literals.size() / count;
          const uint64_t bits =
              literal_bits(std::span(terminator.literals).subspan(i * words, words));
          LLVMAddCase(choice, code_.constant(LLVMTypeOf(selector), bits), block(i + 2));
        }
        return;
      }
      case spv::OpReturnValue:
        assign(call.result, operand());
        [[fallthrough]];
      case spv::OpReturn:
      case spv::OpUnreachable:
        LLVMBuildBr(code_.get(), call.exit);
        return;
      default:
        binary_.refuse(terminator);
    }
  }

  bool is_volatile(const Operation& access) const {
    return declarations_.has_volatile_memory() || finalizer::is_volatile(access);
  }

  Value emit_instruction(InlinedFrame& call, const Instruction& instruction) {
    const Type* type = instruction.type == 0 ? nullptr : &declarations_.result_type(instruction);
    if (instruction.op == spv::OpLoopMerge) hooks_.poll();
    if (instruction.op == spv::OpSelectionMerge || instruction.op == spv::OpLoopMerge) return {};
    if (instruction.op == spv::OpPhi) return {type, read(call.phis[instruction.result])};
    if (instruction.op == spv::OpCooperativeMatrixLengthNV) {
      return {type, {code_.int32(declarations_.types().at(instruction.ids[0]).length)}};
    }

    Operation operation{instruction.op, type, {}, instruction.literals};
    const bool is_call = instruction.op == spv::OpFunctionCall;
    for (const Id id : std::span(instruction.ids).subspan(is_call ? 1 : 0)) {
      operation.operands.push_back(value_of(call, instruction, id));
    }
    std::vector<Value>& operands = operation.operands;
    if (instruction.is_async_copy) {
      emit_async_copy(hooks_, code_, operation);
      return {type};
    }
    switch (instruction.op) {
      case spv::OpFunctionCall:
        return {type, emit_call(binary_.function(instruction.ids[0]), *type, std::move(operands))};
      case spv::OpVariable:
        return declarations_.allocate(instruction, operands.empty() ? nullptr : operands.data());
      case spv::OpCopyObject:
        return operands[0];
      case spv::OpLoad:
        return {type, emit_load(code_, operands[0], is_volatile(operation),
                                alignment_of(code_, operation))};
      case spv::OpStore:
        emitted_parts_ += operands[1].parts.size();
        emit_store(code_, operands[0], operands[1].parts, is_volatile(operation),
                   alignment_of(code_, operation));
        return {};
      case spv::OpAccessChain:
      case spv::OpInBoundsAccessChain:
      case spv::OpPtrAccessChain:
        return emit_access_chain(code_, declarations_.types(), operation);
      case spv::OpArrayLength:
        if (operands[0].buffer_bytes == nullptr) binary_.refuse(instruction);
        return {type, {emit_array_length(code_, operation)}};
      case spv::OpControlBarrier:
        if (operands[0].number() == spv::ScopeSubgroup) ++meetings_;
        [[fallthrough]];
      case spv::OpMemoryBarrier:
        emit_barrier(hooks_, operation);
        return {};
      default: {
        std::optional<Parts> parts = compute(operation);
        if (!parts) binary_.refuse(instruction);
        return {type, std::move(*parts)};
      }
    }
  }

  std::optional<Parts> compute(const Operation& operation) {
    if (has_cooperative_matrices(operation)) {
      if (is_collective(operation.op)) {
        ++meetings_;
        hooks_.converge();
      }
      return emit_matrix_operation(code_, hooks_, thread_, operation);
    }
    if (is_subgroup_operation(operation.op)) {
      ++meetings_;
      return emit_subgroup_operation(code_, hooks_, thread_, operation);
    }
    if (std::optional<Parts> parts = dot_products_.emit(operation)) return parts;
    if (std::optional<Parts> parts = emit_atomic(code_, hooks_, operation)) return parts;
    return operation.type == nullptr ? std::nullopt : emit_operation(code_, operation);
  }

  const Binary& binary_;
  Code& code_;
  TargetHooks& hooks_;
  Declarations declarations_;
  DotProducts dot_products_{code_, hooks_};
  Thread thread_;
  Values globals_;
  int meetings_ = 0;
  int depth_ = 0;
  uint64_t emitted_parts_ = 0;
};

}  // namespace

void translate(const Binary& binary, const PortableKernel& kernel, Code& code, TargetHooks& hooks) {
  Translator(binary, kernel, code, hooks).run();
}

}  // namespace anyshape::native::finalizer
