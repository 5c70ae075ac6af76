#include "spirv/stores.h"

#include <algorithm>

#include "kernel/unroll.h"
#include "spirv/arithmetic.h"

namespace anyshape::spirv {

using kernel::Statement;
using tensor::Reducer;
using tensor::Scalar;
using tensor::ScalarOp;

namespace {

/// A store whose operands have been evaluated. Only the load of the old element, for a reduction,
/// is still to come.
struct Pending {
  const Statement* store = nullptr;
  Id condition = 0;
  Id value = 0;
  Id factor = 0;  ///< In a sum of products, what `value` is multiplied by.
};

Pending evaluate(const Context& context, const Statement& store, Id condition) {
  Values values(context, condition);
  const Scalar& stored = store.stored;
  if (store.reducer == Reducer::sum && stored->op == ScalarOp::mul) {
    return {&store, condition, values.factor(stored->operands[0]),
            values.factor(stored->operands[1])};
  }
  return {&store, condition, values.value(stored)};
}

Id new_element(const Context& context, const Pending& pending) {
  const Statement& store = *pending.store;
  if (store.reducer == Reducer::none) return pending.value;
  const DType type = store.stored->type;
  const Id old = context.memory.load(store.buffer, store.value);
  if (pending.factor == 0) {
    return emit_combine(context.builder, store.reducer, type, old, pending.value);
  }
  return emit_arithmetic(context.builder, ScalarOp::multiply_add, type, type,
                         {pending.value, pending.factor, old});
}

bool sets_register(const Context& context, const Statement& store) {
  return context.memory.is_register(store.buffer, store.value);
}

void write(const Context& context, const Pending& pending) {
  const Statement& store = *pending.store;
  Memory& memory = context.memory;
  if (pending.condition != 0 && sets_register(context, store)) {
    const Id old = memory.load(store.buffer, store.value);
    return memory.store(store.buffer, store.value,
                        context.builder.select(store.stored->type, pending.condition,
                                               new_element(context, pending), old));
  }
  context.builder.branch(pending.condition, [&] {
    memory.store(store.buffer, store.value, new_element(context, pending));
  });
}

class VectorStore {
 public:
  VectorStore(const Context& context, const Statement& loop, const Statement& store)
      : context_(context), loop_(loop), store_(store) {}

  void emit() {
    kernel::Block lanes = unrolled(store_);
    const bool sets_registers = std::ranges::all_of(
        lanes, [&](const Statement& lane) { return sets_register(context_, lane); });
    std::vector<sym::Expr> uniform;
    Statement varying = store_;
    if (!sets_registers) {
      varying.guards.clear();
      for (const sym::Expr& guard : store_.guards) {
        (varies(guard) ? varying.guards : uniform).push_back(guard);
      }
    }
    if (!uniform.empty()) lanes = unrolled(varying);
    context_.builder.branch(context_.indices.all_hold(uniform), [&] { emit_lanes(lanes); });
  }

 private:
  const std::string& lane_name() const { return loop_.variable.name(); }
  bool varies(const sym::Expr& expr) const { return sym::depends_on(expr, lane_name()); }

  kernel::Block unrolled(const Statement& store) const {
    kernel::Kernel lanes{
        .body = {kernel::loop(kernel::LoopKind::unrolled, loop_.variable, loop_.value, {store})}};
    kernel::unroll_loops(lanes);
    return std::move(lanes.body);
  }

  bool is_vector(int buffer, const sym::Expr& index) const {
    return context_.memory.is_argument(buffer) && sym::stride_of(index, lane_name()) == 1;
  }

  bool fills_quad(const kernel::Block& lanes) const {
    return store_.reducer == Reducer::none && sym::stride_of(store_.value, lane_name()) == 1 &&
           context_.memory.is_quad(store_.buffer, lanes[0].value, lanes.size());
  }

  void load_together(int buffer, const sym::Expr& index, Id condition, uint64_t fill) {
    std::vector<sym::Expr> indices;
    indices.reserve(loop_.value.offset());
    for (int64_t lane = 0; lane < loop_.value.offset(); ++lane) {
      indices.push_back(sym::substitute(index, {{lane_name(), lane}}));
    }
    context_.memory.load_together(buffer, indices, condition, fill);
  }

  void emit_lanes(const kernel::Block& lanes) {
    const bool has_all_lanes = std::ssize(lanes) == loop_.value.offset() && !lanes.empty();
    for (const Scalar& load : tensor::loads_in(store_.stored)) {
      if (has_all_lanes && load->operands.empty() && is_vector(load->source, load->indices[0]) &&
          std::ranges::none_of(load->guards,
                               [&](const sym::Expr& guard) { return varies(guard); })) {
        load_together(load->source, load->indices[0], context_.indices.all_hold(load->guards),
                      load->bits);
      }
    }
    // Every lane reads before any writes.
    std::vector<Pending> pending;
    for (const Statement& lane : lanes) {
      pending.push_back(evaluate(context_, lane, context_.indices.all_hold(lane.guards)));
    }
    const auto is_guarded = [](const Pending& lane) { return lane.condition != 0; };
    if (!has_all_lanes || !(is_vector(store_.buffer, store_.value) || fills_quad(lanes)) ||
        std::ranges::any_of(pending, is_guarded)) {
      for (const Pending& lane : pending) write(context_, lane);
      return;
    }
    if (store_.reducer != Reducer::none) load_together(store_.buffer, store_.value, 0, 0);
    Words elements;
    for (const Pending& lane : pending) elements.push_back(new_element(context_, lane));
    context_.memory.store_together(store_.buffer, lanes[0].value, elements);
  }

  const Context& context_;
  const Statement& loop_;
  const Statement& store_;
};

}  // namespace

void emit_store(const Context& context, const Statement& store) {
  const Id condition = context.indices.all_hold(store.guards);
  // A store to a register is predicated without a branch, so that CSE can share operands among the
  // stores of a register tile.
  if (sets_register(context, store)) return write(context, evaluate(context, store, condition));
  context.builder.branch(condition, [&] { write(context, evaluate(context, store, 0)); });
}

void emit_vector_loop(const Context& context, const Statement& loop) {
  for (const Statement& store : loop.body) VectorStore(context, loop, store).emit();
}

}  // namespace anyshape::spirv
