#include "spirv/copies.h"

#include "kernel/copies.h"
#include "target/async_copies.h"

namespace anyshape::spirv {

using target::AsyncCopy;

namespace {

constexpr DType u32 = DType::u32;

void emit_instruction(Builder& builder, AsyncCopy number, const Words& operands) {
  Words all{builder.imported(target::async_copy_set), static_cast<uint32_t>(number)};
  all.insert(all.end(), operands.begin(), operands.end());
  builder.instruction(spv::OpExtInst, builder.unique_type(spv::OpTypeVoid, {}), all);
}

void copy_now(const Context& context, const kernel::Statement& copy, Id condition) {
  Builder& builder = context.builder;
  const tensor::Scalar& first = copy.stored;
  const int bytes = size_of(first->type);
  std::vector<sym::Expr> indices(kernel::copy_bytes / bytes);
  for (int i = 0; i < std::ssize(indices); ++i) indices[i] = first->indices[0] + i;
  context.memory.load_together(first->source, indices, condition, first->bits);
  Words words(kernel::copy_bytes / 4, builder.word(0));
  for (int i = 0; i < std::ssize(indices); ++i) {
    const Id element = context.memory.load(first->source, indices[i], condition, first->bits);
    const Id shifted =
        builder.pure(spv::OpShiftLeftLogical, u32, {element, builder.word(8 * (i * bytes % 4))});
    Id& word = words[i * bytes / 4];
    word = builder.pure(spv::OpBitwiseOr, u32, {word, shifted});
  }
  context.memory.store_together(copy.buffer, copy.value, words);
}

}  // namespace

void emit_copy_statement(const Context& context, const kernel::Statement& statement) {
  Builder& builder = context.builder;
  if (statement.kind == kernel::StatementKind::commit) {
    return emit_instruction(builder, AsyncCopy::commit, {});
  }
  if (statement.kind == kernel::StatementKind::wait) {
    context.memory.forget_loads();
    return emit_instruction(builder, AsyncCopy::wait, {builder.word(statement.value.offset())});
  }
  const tensor::Scalar& first = statement.stored;
  const auto fill = [&] {
    context.memory.store_together(statement.buffer, statement.value,
                                  Words(kernel::copy_bytes / 4, builder.word(first->bits)));
  };
  if (only_fills(statement)) return fill();
  const Id condition = context.indices.all_hold(first->guards);
  if (!context.memory.is_aligned(first->source)) return copy_now(context, statement, condition);
  // The instruction itself fills only with zeros.
  const auto start = [&](Id has_source) {
    emit_instruction(builder, AsyncCopy::copy,
                     {context.memory.quad_pointer(statement.buffer, statement.value),
                      context.memory.device_pointer(first->source, first->indices[0], 1),
                      has_source != 0 ? has_source : builder.constant(DType::boolean, 1)});
  };
  if (first->bits == 0) return start(condition);
  builder.branch(condition, [&] { start(0); }, fill);
}

}  // namespace anyshape::spirv
