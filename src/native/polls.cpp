#include "native/polls.h"

#include <algorithm>
#include <cstddef>

#include "module/arguments.h"

namespace anyshape::native {
namespace {

using kernel::Statement;
using kernel::StatementKind;

// The most work between two charges: well under a millisecond of arithmetic.
constexpr int64_t most_unpaid = int64_t{1} << 20U;
// For a body of at least this cost, charging in every iteration is negligible.
constexpr int64_t large_body = 1024;
constexpr int64_t most_overcharge = 8;

class PollPlacer {
 public:
  std::unordered_map<const Statement*, Poll> polls;

  // The cost of one execution of `block` that the enclosing loop must charge.
  int64_t cost_of(const kernel::Block& block) {
    int64_t cost = 0;
    for (const Statement& statement : block) cost += cost_of(statement);
    return cost;
  }

 private:
  int64_t cost_of(const Statement& statement) {
    const size_t earlier_polls = polls.size();
    int64_t cost = 1 + std::max(cost_of(statement.body), cost_of(statement.otherwise));
    if (statement.stored) tensor::visit(statement.stored, [&](const tensor::Scalar&) { ++cost; });
    if (statement.kind != StatementKind::loop || statement.loop != kernel::LoopKind::serial) {
      return cost;
    }
    const int64_t most_iterations = std::max<int64_t>(statement.value.range().max, 1);
    // A loop that is charged for its longest run, but takes one iteration, would poll far too
    // often.
    const bool pays_itself =
        cost >= large_body && !statement.value.is_constant() && most_iterations > most_overcharge;
    if (!pays_itself && most_iterations <= most_unpaid / cost) return most_iterations * cost;
    const bool is_tight = cost < large_body && polls.size() == earlier_polls;
    polls[&statement] = {cost, is_tight ? most_unpaid / cost : 1};
    return 1;
  }
};

}  // namespace

std::unordered_map<const Statement*, Poll> place_polls(const kernel::Kernel& kernel) {
  PollPlacer placer;
  placer.cost_of(kernel.body);
  return std::move(placer.polls);
}

Ir Fuel::field(Ir state, size_t offset) const {
  return builder_.element_pointer(builder_.type(DType::u8), state,
                                  builder_.int64(static_cast<int64_t>(offset)));
}

// A function that saves the registers and calls the state's `poll`. A plain call would clobber the
// vector registers, and the loops around it would then spill their accumulators.
Ir Fuel::make_poller() const {
  LLVMTypeRef pointer = builder_.pointer_type();
  LLVMTypeRef type = LLVMFunctionType(LLVMVoidTypeInContext(builder_.context()), &pointer, 1, 0);
  Ir poller = LLVMAddFunction(builder_.module(), "$poll", type);
  LLVMSetLinkage(poller, LLVMInternalLinkage);
  for (const char* attribute : {"cold", "noinline", "noredzone", "nounwind"})
    builder_.mark(poller, attribute);
  if (target_.architecture == target::Architecture::x86_64) {
    // `preserve_all` would leave out the registers of AVX-512.
    builder_.mark(poller, "no_caller_saved_registers", "");
    // Otherwise LLVM emits a vzeroupper right after it has restored the vector registers.
    builder_.mark(poller, "target-features", "-vzeroupper");
  } else {
    LLVMSetFunctionCallConv(poller, LLVMPreserveAllCallConv);
  }

  LLVMBasicBlockRef here = LLVMGetInsertBlock(builder_.get());
  LLVMPositionBuilderAtEnd(builder_.get(),
                           LLVMAppendBasicBlockInContext(builder_.context(), poller, ""));
  Ir state = LLVMGetParam(poller, 0);
  Ir poll = builder_.load(pointer, field(state, offsetof(module::TaskState, poll)));
  LLVMBuildCall2(builder_.get(), type, poll, &state, 1, "");
  LLVMBuildRetVoid(builder_.get());
  LLVMPositionBuilderAtEnd(builder_.get(), here);
  return poller;
}

void Fuel::spend(Ir state, Ir amount, LLVMBasicBlockRef stop) {
  if (poller_ == nullptr) poller_ = make_poller();
  LLVMBuilderRef code = builder_.get();
  Ir kernel = LLVMGetBasicBlockParent(stop);
  LLVMBasicBlockRef poll = LLVMAppendBasicBlockInContext(builder_.context(), kernel, "");
  LLVMBasicBlockRef go_on = LLVMAppendBasicBlockInContext(builder_.context(), kernel, "");
  Ir fuel = field(state, offsetof(module::TaskState, fuel));
  Ir left = builder_.binary(LLVMSub, builder_.load(builder_.type(DType::i64), fuel), amount);
  builder_.store(left, fuel);
  LLVMBuildCondBr(code, builder_.compare(LLVMIntSLT, left, builder_.int64(0)), poll, go_on);

  LLVMPositionBuilderAtEnd(code, poll);
  Ir call = LLVMBuildCall2(code, LLVMGlobalGetValueType(poller_), poller_, &state, 1, "");
  LLVMSetInstructionCallConv(call, LLVMGetFunctionCallConv(poller_));
  LLVMBuildCondBr(code, has_stopped(state), stop, go_on);
  LLVMPositionBuilderAtEnd(code, go_on);
}

Ir Fuel::has_stopped(Ir state) const {
  Ir left =
      builder_.load(builder_.type(DType::i64), field(state, offsetof(module::TaskState, fuel)));
  return builder_.compare(LLVMIntSLT, left, builder_.int64(0));
}

}  // namespace anyshape::native
