#include "native/transposes.h"

#include <bit>

#include "tensor/patterns.h"

namespace anyshape::native {

using kernel::Statement;

namespace {

// The load that `loop` stores, if it is a vector loop that does nothing else; or null.
tensor::Scalar copied_load(const Statement& loop) {
  if (loop.kind != kernel::StatementKind::loop || loop.loop != kernel::LoopKind::vector ||
      loop.body.size() != 1) {
    return nullptr;
  }
  const Statement& store = loop.body[0];
  const bool copies = store.kind == kernel::StatementKind::store && store.guards.empty() &&
                      store.reducer == tensor::Reducer::none &&
                      tensor::is_plain_load(store.stored) && store.stored->source != store.buffer &&
                      loop.variable.is_symbol() &&
                      sym::stride_of(store.value, loop.variable.name()) == 1;
  return copies ? store.stored : nullptr;
}

}  // namespace

std::optional<Transposition> match_transposition(std::span<const Statement> statements) {
  const Statement& first = statements[0];
  const tensor::Scalar column = copied_load(first);
  if (!column) return std::nullopt;
  const int64_t side = first.value.offset();
  if (side < 2 || side > std::ssize(statements) ||
      !std::has_single_bit(static_cast<uint64_t>(side)))
    return std::nullopt;
  for (int64_t n = 1; n < side; ++n) {
    const Statement& loop = statements[n];
    const tensor::Scalar next = copied_load(loop);
    if (!next || loop.variable != first.variable || loop.value != side ||
        next->source != column->source || next->indices[0] != column->indices[0] + n) {
      return std::nullopt;
    }
  }
  Transposition found{column->source};
  for (int64_t row = 0; row < side; ++row) {
    found.rows.push_back(sym::substitute(column->indices[0], {{first.variable.name(), row}}) +
                         first.variable);
  }
  return found;
}

// Each round interleaves the first half of the rows with the second.
std::vector<Ir> transposed(const Builder& builder, std::vector<Ir> rows) {
  const auto side = static_cast<int>(rows.size());
  for (int done = 1; done < side; done *= 2) {
    std::vector<Ir> next;
    for (int row = 0; row < side; ++row) {
      std::vector<Ir> mask(side);
      for (int lane = 0; lane < side; ++lane) {
        mask[lane] = builder.int32(lane % 2 * side + (row % 2 * side + lane) / 2);
      }
      next.push_back(LLVMBuildShuffleVector(builder.get(), rows[row / 2], rows[(row + side) / 2],
                                            LLVMConstVector(mask.data(), side), ""));
    }
    rows = std::move(next);
  }
  return rows;
}

}  // namespace anyshape::native
