#include "lower/half_pairs.h"

#include <algorithm>
#include <utility>

#include "lower/tails.h"
#include "schedule/illegal.h"

namespace anyshape::lower {

using kernel::Block;
using kernel::LoopKind;
using kernel::Statement;
using tensor::Scalar;
using tensor::ScalarOp;

namespace {

Statement vector_loop(const std::string& name, int64_t lanes,
                      const std::function<Statement(const sym::Expr&)>& store) {
  const sym::Expr lane = sym::symbol(name, {0, std::max<int64_t>(lanes - 1, 1)});
  return kernel::loop(LoopKind::vector, lane, lanes, {store(lane)});
}

// Turns a vector loop that stores 16-bit floats into one that collects them in registers, and
// one that stores them two to a word. Guards only cut a vector short, so a word takes the guards of
// its first element.
Block store_words(kernel::Kernel& kernel, Statement loop) {
  const Statement store = loop.body[0];
  const std::string name = loop.variable.name();
  const auto first = sym::exact_div(sym::substitute(store.value, {{name, 0}}), 2);
  if (!first || sym::stride_of(store.value, name) != sym::Expr(1)) {
    schedule::illegal("{} stores an operand of matrices, but not along its rows", name);
  }
  const DType half = store.stored->type;
  const auto registers = static_cast<int>(kernel.buffers.size());
  kernel.buffers.push_back(
      {kernel.buffers[store.buffer].name + ".halves", half, MemorySpace::private_});
  const int64_t words = (loop.value.offset() + 1) / 2;

  Block block{kernel::allocate(registers, 2 * words)};
  if (!store.guards.empty() || loop.value != 2 * words) {
    block.push_back(vector_loop(name, 2 * words, [&](const sym::Expr& lane) {
      return kernel::store(registers, lane, tensor::constant_bits(half, 0));
    }));
  }
  loop.body[0].buffer = registers;
  loop.body[0].value = loop.variable;
  block.push_back(std::move(loop));
  block.push_back(vector_loop(name + ".word", words, [&](const sym::Expr& word) {
    const auto bits_of = [&](int which) {
      const Scalar element = tensor::load(registers, half, {2 * word + which});
      return tensor::cast(DType::u32, tensor::bitcast(DType::u16, element));
    };
    const Scalar high =
        tensor::apply(ScalarOp::shift_left, {bits_of(1), tensor::integer_constant(DType::u32, 16)});
    std::vector<sym::Expr> guards = store.guards;
    for (sym::Expr& guard : guards) guard = sym::substitute(guard, {{name, 2 * word}});
    return kernel::store(store.buffer, *first + word,
                         tensor::apply(ScalarOp::bit_or, {bits_of(0), high}), tensor::Reducer::none,
                         std::move(guards));
  }));
  return block;
}

Block with_words(kernel::Kernel& kernel, int buffer, Block block) {
  const auto fills_it = [&](const Statement& statement) {
    return statement.kind == kernel::StatementKind::store && statement.buffer == buffer;
  };
  Block result;
  for (Statement& statement : block) {
    if (statement.loop == LoopKind::vector && fills_it(statement.body.at(0))) {
      append(result, store_words(kernel, std::move(statement)));
      continue;
    }
    if (statement.buffer == buffer && (statement.kind == kernel::StatementKind::allocate ||
                                       statement.kind == kernel::StatementKind::copy)) {
      statement.value = sym::ceil_div(statement.value, 2);
    }
    if (fills_it(statement)) {
      schedule::illegal("{} is an operand of matrices, but is not stored as vectors",
                        kernel.buffers[buffer].name);
    }
    statement.body = with_words(kernel, buffer, std::move(statement.body));
    statement.otherwise = with_words(kernel, buffer, std::move(statement.otherwise));
    result.push_back(std::move(statement));
  }
  return result;
}

}  // namespace

void pack_half_pairs(kernel::Kernel& kernel) {
  for (int buffer = 0; buffer < std::ssize(kernel.buffers); ++buffer) {
    kernel::Buffer& tile = kernel.buffers[buffer];
    if (!tile.matrices || !is_16_bit_float(tile.type)) continue;
    tile.matrices->half = std::exchange(tile.type, DType::u32);
    kernel.body = with_words(kernel, buffer, std::move(kernel.body));
  }
}

}  // namespace anyshape::lower
