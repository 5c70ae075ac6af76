#include "native/emit.h"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "base/error.h"
#include "kernel/scratch.h"
#include "native/arithmetic.h"
#include "native/memory.h"
#include "native/polls.h"
#include "native/tiles.h"
#include "native/transposes.h"
#include "tensor/tile.h"

namespace anyshape::native {

using kernel::Block;
using kernel::LoopKind;
using kernel::Statement;
using kernel::StatementKind;
using tensor::Reducer;
using tensor::Scalar;
using tensor::ScalarOp;

namespace {

class Emitter {
 public:
  Emitter(Builder& builder, const kernel::Kernel& kernel, const target::Target& target)
      : builder_(builder),
        kernel_(kernel),
        target_(target),
        indices_(builder),
        memory_(builder, indices_),
        scratch_(kernel::lay_out_scratch(kernel)),
        polls_(place_polls(kernel)),
        fuel_(builder, target) {}

  Ir emit(const module::ArgumentLayout& layout) {
    LLVMTypeRef pointer = builder_.pointer_type();
    std::array parameters{pointer, builder_.type(DType::i64), pointer, pointer};
    function_ = LLVMAddFunction(builder_.module(), kernel_.name.c_str(),
                                LLVMFunctionType(LLVMVoidTypeInContext(builder_.context()),
                                                 parameters.data(), parameters.size(), 0));
    continue_in(new_block());
    exit_ = new_block();
    bind_arguments(layout);
    emit_block(kernel_.body);
    LLVMBuildBr(builder_.get(), exit_);
    continue_in(exit_);
    LLVMBuildRetVoid(builder_.get());
    return function_;
  }

 private:
  Ir task() const { return LLVMGetParam(function_, 1); }
  Ir state() const { return LLVMGetParam(function_, 3); }
  Ir byte_pointer(int parameter, Ir offset) const {
    return builder_.element_pointer(builder_.type(DType::u8), LLVMGetParam(function_, parameter),
                                    offset);
  }

  LLVMBasicBlockRef new_block() const {
    return LLVMAppendBasicBlockInContext(builder_.context(), function_, "");
  }
  void continue_in(LLVMBasicBlockRef block) const {
    LLVMPositionBuilderAtEnd(builder_.get(), block);
  }

  void bind_arguments(const module::ArgumentLayout& layout) {
    for (const kernel::Buffer& buffer : kernel_.buffers) {
      const bool is_private = buffer.space == MemorySpace::private_;
      buffers_.push_back({nullptr, buffer.type, is_private, !is_private});
    }
    kernel::visit(kernel_.body, [&](const Statement& statement) {
      if (statement.kind == StatementKind::store) buffers_[statement.buffer].is_read_only = false;
    });
    for (int address = 0; address < layout.address_count; ++address) {
      buffers_[address].base = builder_.load(
          builder_.pointer_type(),
          byte_pointer(0, builder_.int64(module::ArgumentLayout::address_offset(address))));
    }
    for (size_t i = 0; i < layout.scalars.size(); ++i) {
      const auto [type, offset] = layout.scalars[i];
      Ir value = builder_.load(builder_.type(type), byte_pointer(0, builder_.int64(offset)));
      indices_.define(kernel_.scalars[i].name(),
                      emit_arithmetic(builder_, ScalarOp::cast, DType::i64, type, {value}), 0);
    }
    ignored_fault_ = stack_array(DType::i64, sizeof(module::IndexFault) / sizeof(int64_t));
  }

  Ir stack_array(DType type, int64_t elements) {
    LLVMBasicBlockRef here = LLVMGetInsertBlock(builder_.get());
    LLVMBasicBlockRef entry = LLVMGetEntryBasicBlock(function_);
    LLVMPositionBuilder(builder_.get(), entry, LLVMGetFirstInstruction(entry));
    Ir array =
        LLVMBuildAlloca(builder_.get(), LLVMArrayType2(builder_.memory_type(type), elements), "");
    LLVMSetAlignment(array, 64);
    continue_in(here);
    return array;
  }

  void emit_block(const Block& block) {
    for (size_t i = 0; i < block.size(); ++i) {
      const Statement& statement = block[i];
      if (const auto square = match_transposition(std::span(block).subspan(i))) {
        emit_transposition(*square, std::span(block).subspan(i, square->rows.size()));
        i += square->rows.size() - 1;
        continue;
      }
      switch (statement.kind) {
        case StatementKind::loop:
          emit_loop(statement);
          break;
        case StatementKind::branch:
          emit_branch(
              indices_.all_hold({statement.value}), [&] { emit_block(statement.body); },
              [&] { emit_block(statement.otherwise); });
          break;
        case StatementKind::let:
          emit_let(statement);
          break;
        case StatementKind::allocate:
          emit_allocate(statement);
          break;
        case StatementKind::store:
          emit_store(statement);
          break;
        case StatementKind::prefetch:
          emit_prefetch(statement);
          break;
        case StatementKind::barrier:
        case StatementKind::reduce:
        case StatementKind::subgroup_reduce:
        case StatementKind::matrix:
        case StatementKind::copy:
        case StatementKind::commit:
        case StatementKind::wait:
          internal_error("kernel '{}' synchronises threads, but is for a CPU", kernel_.name);
      }
    }
  }

  void emit_transposition(const Transposition& square, std::span<const Statement> loops) {
    indices_.set_lanes(loops[0].variable.name(), static_cast<int>(loops.size()));
    std::vector<Ir> rows;
    rows.reserve(loops.size());
    for (const sym::Expr& row : square.rows) {
      rows.push_back(memory_.load(buffers_[square.source], row, {}, 0));
    }
    const std::vector<Ir> columns = transposed(builder_, std::move(rows));
    for (size_t i = 0; i < loops.size(); ++i) {
      const Statement& store = loops[i].body[0];
      memory_.store(buffers_[store.buffer], store.value, columns[i], nullptr, false);
    }
    indices_.set_lanes("", 1);
  }

  void emit_branch(Ir condition, const std::function<void()>& then,
                   const std::function<void()>& otherwise = {}) {
    const std::array arms{new_block(), new_block()};
    LLVMBasicBlockRef after = new_block();
    Ir entrance = LLVMBuildCondBr(builder_.get(), condition, arms[0], arms[1]);
    for (const int arm : {0, 1}) {
      continue_in(arms.at(arm));
      indices_.enter(entrance);
      if (const auto& body = arm == 0 ? then : otherwise) body();
      indices_.leave();
      LLVMBuildBr(builder_.get(), after);
    }
    continue_in(after);
  }

  void emit_loop(const Statement& loop) {
    const std::string& name = loop.variable.name();
    if (loop.loop == LoopKind::unrolled) internal_error("loop {} was not unrolled", name);
    if (loop.loop == LoopKind::task) {
      indices_.define(name, task(), 0);
      emit_block(loop.body);
      return;
    }
    if (loop.loop == LoopKind::vector) {
      indices_.set_lanes(name, static_cast<int>(loop.value.offset()));
      if (loop.value == 1) indices_.define(name, builder_.int64(0), 0);
      emit_block(loop.body);
      indices_.set_lanes("", 1);
      return;
    }
    emit_serial_loop(loop);
  }

  void emit_serial_loop(const Statement& loop) {
    Ir extent = indices_.value(loop.value);
    Ir zero = builder_.int64(0);
    Ir has_iterations = loop.value.range().min >= 1
                            ? LLVMConstAllOnes(builder_.type(DType::boolean))
                            : builder_.compare(LLVMIntSGT, extent, zero);
    LLVMBasicBlockRef entered = new_block();
    LLVMBasicBlockRef after = new_block();
    indices_.enter(LLVMBuildCondBr(builder_.get(), has_iterations, entered, after));
    continue_in(entered);

    const auto found = polls_.find(&loop);
    const Poll* poll = found == polls_.end() ? nullptr : &found->second;
    const auto spend = [&](Ir amount) { fuel_.spend(state(), amount, exit_); };
    const auto body = [&](Ir iteration) {
      if (poll != nullptr && poll->strip == 1) spend(builder_.int64(poll->cost));
      indices_.define(loop.variable.name(), iteration, indices_.depth());
      emit_block(loop.body);
      return LLVMBuildNSWAdd(builder_.get(), iteration, builder_.int64(1), "");
    };
    const auto strip = [&](Ir first) {
      Ir length = builder_.elementwise(
          "llvm.smin", {builder_.binary(LLVMSub, extent, first), builder_.int64(poll->strip)});
      spend(builder_.binary(LLVMMul, length, builder_.int64(poll->cost)));
      Ir end = LLVMBuildNSWAdd(builder_.get(), first, length, "");
      emit_counter(first, end, body);
      return end;
    };
    if (poll != nullptr && poll->strip > 1) {
      emit_counter(zero, extent, strip);
    } else {
      emit_counter(zero, extent, body);
    }
    indices_.leave();
    LLVMBuildBr(builder_.get(), after);
    continue_in(after);
  }

  // A do-while loop whose counter runs from `first` to `end`. `body` gives the counter's next
  // value.
  void emit_counter(Ir first, Ir end, const std::function<Ir(Ir)>& body) {
    LLVMBasicBlockRef before = LLVMGetInsertBlock(builder_.get());
    LLVMBasicBlockRef head = new_block();
    LLVMBuildBr(builder_.get(), head);
    continue_in(head);
    Ir counter = LLVMBuildPhi(builder_.get(), builder_.type(DType::i64), "");
    std::array values{first, body(counter)};
    std::array blocks{before, LLVMGetInsertBlock(builder_.get())};
    LLVMAddIncoming(counter, values.data(), blocks.data(), values.size());
    LLVMBasicBlockRef after = new_block();
    LLVMBuildCondBr(builder_.get(), builder_.compare(LLVMIntNE, values[1], end), head, after);
    continue_in(after);
  }

  void emit_let(const Statement& let) {
    const std::string& name = let.variable.name();
    if (!let.stored) {
      indices_.define(name, indices_.value(let.value), indices_.depth_of(let.value));
      return;
    }
    values_.clear();
    mask_ = nullptr;
    indices_.define(name, emit_value(tensor::cast(DType::i64, let.stored)), indices_.depth());
  }

  void emit_allocate(const Statement& allocation) {
    Buffer& buffer = buffers_[allocation.buffer];
    buffer.elements = allocation.value.constant().value_or(0);
    const auto offset = scratch_.byte_offsets.find(allocation.buffer);
    if (offset == scratch_.byte_offsets.end()) {
      buffer.base = stack_array(
          buffer.type, buffer.elements + kernel::private_slack_bytes / size_of(buffer.type));
    } else {
      buffer.base =
          indices_.emit_at(0, [&] { return byte_pointer(2, indices_.value(offset->second)); });
    }
  }

  void emit_prefetch(const Statement& prefetch) {
    const Buffer& buffer = buffers_[prefetch.buffer];
    constexpr int non_temporal = 0;
    constexpr int second_level = 2;
    const bool bypasses =
        prefetch.reuse == kernel::Reuse::none && target_.machine.streams_past_caches;
    builder_.intrinsic(
        "llvm.prefetch", {builder_.pointer_type()},
        {indices_.pointer(builder_.memory_type(buffer.type), buffer.base, prefetch.value),
         builder_.int32(0), builder_.int32(bypasses ? non_temporal : second_level),
         builder_.int32(1)});
  }

  void emit_store(const Statement& store) {
    const Buffer& buffer = buffers_[store.buffer];
    std::vector<sym::Expr> uniform;
    std::vector<sym::Expr> varying;
    for (const sym::Expr& guard : store.guards) {
      (indices_.varies(guard) ? varying : uniform).push_back(guard);
    }
    // A masked store to a private buffer can become a load, a blend and a full store if the vector
    // lies inside the buffer, or starts inside it and ends in its slack.
    const auto ramp = indices_.as_ramp(store.value);
    bool rewrites_all = buffer.is_private && ramp && ramp->step == 1 &&
                        indices_.lanes() * size_of(buffer.type) <= kernel::private_slack_bytes;
    if (rewrites_all &&
        (store.value.range().min < 0 || store.value.range().max >= buffer.elements)) {
      for (const sym::Expr& guard : varying) {
        const auto falling = indices_.as_ramp(guard);
        rewrites_all = rewrites_all && falling && falling->step.range().max < 0;
        if (rewrites_all && falling->first.range().min < 0) uniform.push_back(falling->first);
      }
    }
    const auto write = [&] { emit_write(store, varying, rewrites_all); };
    if (uniform.empty()) return write();
    emit_branch(indices_.all_hold(uniform), write);
  }

  // Scalarises a store whose lanes all have the same address, as when at most one of them can be
  // inside its axis.
  void emit_scalarized_store(const Statement& store) {
    Ir values = builder_.splat(emit_value(store.stored), indices_.lanes());
    Ir mask = mask_ == nullptr ? nullptr : builder_.splat(mask_, indices_.lanes());
    for (int lane = 0; lane < indices_.lanes(); ++lane) {
      const auto part = [&](Ir vector) {
        return LLVMBuildExtractElement(builder_.get(), vector, builder_.int32(lane), "");
      };
      const auto write = [&] {
        memory_.store(buffers_[store.buffer], store.value, part(values), nullptr, false);
      };
      mask == nullptr ? write() : emit_branch(part(mask), write);
    }
  }

  void emit_write(const Statement& store, std::vector<sym::Expr> guards, bool rewrites_all) {
    const Buffer& buffer = buffers_[store.buffer];
    values_.clear();
    mask_ = indices_.all_hold(guards);
    const bool across_lanes = indices_.lanes() > 1 && !indices_.varies(store.value);
    if (across_lanes && store.reducer == Reducer::none) return emit_scalarized_store(store);
    const auto old_value = [&] {
      if (across_lanes || rewrites_all) guards.clear();
      return memory_.load(buffer, store.value, guards, 0);
    };
    Ir value = nullptr;
    if (across_lanes) {
      value = builder_.splat(emit_value(store.stored), indices_.lanes());
      if (mask_ != nullptr) {
        value =
            builder_.select(mask_, value, emit_value(tensor::identity(store.reducer, buffer.type)));
      }
      value = emit_reduce_lanes(builder_, store.reducer, buffer.type, value);
      value = emit_combine(builder_, store.reducer, buffer.type, old_value(), value);
    } else if (store.reducer == Reducer::sum && store.stored->op == ScalarOp::mul) {
      value = emit_arithmetic(builder_, ScalarOp::multiply_add, buffer.type, buffer.type,
                              {emit_value(store.stored->operands[0]),
                               emit_value(store.stored->operands[1]), old_value()});
    } else if (store.reducer == Reducer::sum && store.stored->op == ScalarOp::tile) {
      // The old value goes in as the accumulator, since LLVM does not fold an addition into a
      // dot-product instruction.
      value = add_tile(old_value(), *store.stored);
    } else {
      value = emit_value(store.stored);
      if (store.reducer != Reducer::none) {
        value = emit_combine(builder_, store.reducer, buffer.type, old_value(), value);
      }
    }
    memory_.store(buffer, store.value, value, across_lanes ? nullptr : mask_, rewrites_all);
  }

  Ir add_tile(Ir sum, const tensor::ScalarNode& node) {
    const auto emit = [&](const Scalar& operand) { return emit_value(operand); };
    if (Ir result = emit_tile(builder_, target_, indices_.lanes(), node, emit, sum)) return result;
    const Scalar plain = tensor::reference_body(tensor::tile_operation_of(node), node.operands);
    return emit_combine(builder_, Reducer::sum, node.type, sum, emit_value(plain));
  }

  Ir emit_value(const Scalar& node) {
    if (const auto found = values_.find(node); found != values_.end()) return found->second;
    if (node->op == ScalarOp::tile) {
      return values_[node] = add_tile(builder_.constant(builder_.type(node->type), 0), *node);
    }
    std::vector<Ir> operands;
    operands.reserve(node->operands.size());
    for (const Scalar& operand : node->operands) operands.push_back(emit_value(operand));
    return values_[node] = emit_node(*node, operands);
  }

  Ir emit_node(const tensor::ScalarNode& node, const std::vector<Ir>& operands) {
    switch (node.op) {
      case ScalarOp::constant:
        return builder_.constant(builder_.type(node.type), node.bits);
      case ScalarOp::index:
        return indices_.value(node.indices[0]);
      case ScalarOp::load:
        for (int position = 0; position < std::ssize(operands); ++position) {
          indices_.define(tensor::data_index(position).name(), operands[position],
                          indices_.depth());
        }
        return memory_.load(buffers_[node.source], node.indices[0], node.guards, node.bits);
      case ScalarOp::choose: {
        Ir position = indices_.value(node.indices[0]);
        Ir result = operands[0];
        for (int choice = 1; choice < std::ssize(operands); ++choice) {
          result = builder_.select(builder_.compare(LLVMIntEQ, position, builder_.int64(choice)),
                                   operands[choice], result);
        }
        return result;
      }
      case ScalarOp::checked_index:
        return emit_checked_index(node, operands[0]);
      default:
        return emit_arithmetic(builder_, node.op, node.type, node.operands.back()->type, operands);
    }
  }

  // A bounds check without a branch: the report is always stored, but for a good index into a dummy
  // record.
  Ir emit_checked_index(const tensor::ScalarNode& node, Ir index) {
    index = LLVMBuildFreeze(builder_.get(), index, "");
    Ir extent = indices_.value(node.indices[0]);
    Ir zero = builder_.int64(0);
    Ir wrapped = builder_.select(builder_.compare(LLVMIntSLT, index, zero),
                                 builder_.binary(LLVMAdd, index, extent), index);
    Ir is_bad = builder_.compare(LLVMIntUGE, wrapped, extent);
    Ir result = builder_.select(is_bad, zero, wrapped);
    if (Builder::lanes_of(index) > 1) {
      if (mask_ != nullptr) is_bad = builder_.binary(LLVMAnd, is_bad, mask_);
      index = emit_reduce_lanes(builder_, Reducer::max, DType::i64,
                                builder_.select(is_bad, index, builder_.int64(sym::Range::lowest)));
      is_bad = builder_.intrinsic("llvm.vector.reduce.or", {LLVMTypeOf(is_bad)}, {is_bad});
    }
    static_assert(offsetof(module::TaskState, fault) == 0);
    Ir record = builder_.select(is_bad, state(), ignored_fault_);
    int field = 0;
    for (Ir value : {builder_.int64(node.source + 1), index, extent}) {
      builder_.store(value, builder_.element_pointer(builder_.type(DType::i64), record,
                                                     builder_.int64(field++)));
    }
    return result;
  }

  Builder& builder_;
  const kernel::Kernel& kernel_;
  const target::Target& target_;
  Indices indices_;
  Memory memory_;
  kernel::ScratchLayout scratch_;
  std::unordered_map<const Statement*, Poll> polls_;
  Fuel fuel_;
  std::vector<Buffer> buffers_;
  Ir function_ = nullptr;
  LLVMBasicBlockRef exit_ = nullptr;
  Ir ignored_fault_ = nullptr;
  // The values emitted so far for the current store, and its lane mask.
  std::unordered_map<Scalar, Ir> values_;
  Ir mask_ = nullptr;
};

}  // namespace

Ir emit_kernel(Builder& builder, const kernel::Kernel& kernel, const module::ArgumentLayout& layout,
               const target::Target& target) {
  if (kernel.threads != 0)
    internal_error("kernel '{}' has threads, so it is for a GPU", kernel.name);
  return Emitter(builder, kernel, target).emit(layout);
}

}  // namespace anyshape::native
