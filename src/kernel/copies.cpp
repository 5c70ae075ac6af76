#include "kernel/copies.h"

namespace anyshape::kernel {

Statement copy(int buffer, sym::Expr index, tensor::Scalar first) {
  Statement statement = store(buffer, std::move(index), std::move(first));
  statement.kind = StatementKind::copy;
  return statement;
}

Statement commit_copies() { return {.kind = StatementKind::commit}; }

Statement wait_for_copies(sym::Expr unfinished_groups) {
  return {.kind = StatementKind::wait, .value = std::move(unfinished_groups)};
}

std::string_view copy_problem(const Kernel& kernel, const Statement& copy) {
  const Buffer& target = kernel.buffers[copy.buffer];
  const tensor::Scalar& first = copy.stored;
  if (target.space != MemorySpace::workgroup ||
      (target.type != DType::u32 && target.type != DType::i32)) {
    return "it must go to words in workgroup memory";
  }
  const bool reads_argument = first->op == tensor::ScalarOp::load && first->operands.empty() &&
                              kernel.buffers[first->source].is_argument();
  if (!can_fill(first) || (!reads_argument && !only_fills(copy))) {
    return "its source must be a load of an argument, with zeros or a word for a fill";
  }
  if (!copy.guards.empty() || copy.reducer != tensor::Reducer::none) {
    return "only its source may have guards, and it reduces nothing";
  }
  return "";
}

}  // namespace anyshape::kernel
