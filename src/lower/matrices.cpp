#include "lower/matrices.h"

#include <algorithm>
#include <bit>

#include "graph/analysis/access.h"
#include "kernel/matrices.h"
#include "lower/tails.h"
#include "schedule/illegal.h"
#include "tensor/strides.h"
#include "tensor/tile.h"

namespace anyshape::lower {

using kernel::Block;
using kernel::LoopKind;
using kernel::Statement;
using tensor::Scalar;
using tensor::ScalarOp;
using tensor::Value;

namespace {

constexpr int word_bytes = 4;

int64_t power_of_two_over(const sym::Expr& value) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(value.offset())));
}

// The tensorized loops are the last three.
int tensorized_loop(const Cursor& cursor, int which) {
  return cursor.nest().loops.end()[which - 3];
}

Statement matrix(int buffer, sym::Expr index, Scalar value,
                 tensor::Reducer reducer = tensor::Reducer::none) {
  Statement statement = kernel::store(buffer, std::move(index), std::move(value), reducer);
  statement.kind = kernel::StatementKind::matrix;
  return statement;
}

Statement vector_loop(const std::string& name, int64_t lanes,
                      const std::function<Statement(const sym::Expr&)>& store) {
  const sym::Expr lane = sym::symbol(name, {0, std::max<int64_t>(lanes - 1, 1)});
  return kernel::loop(LoopKind::vector, lane, lanes, {store(lane)});
}

// Turns a vector loop that stores float16 elements into one that collects them in registers, and
// one that stores them two to a word. Guards only cut a vector short, so a word takes the guards of
// its first element.
Block store_words(kernel::Kernel& kernel, Statement loop) {
  const Statement store = loop.body[0];
  const std::string name = loop.variable.name();
  const auto first = sym::exact_div(sym::substitute(store.value, {{name, 0}}), 2);
  if (!first || sym::stride_of(store.value, name) != sym::Expr(1)) {
    schedule::illegal("{} stores an operand of matrices, but not along its rows", name);
  }
  const auto registers = static_cast<int>(kernel.buffers.size());
  kernel.buffers.push_back(
      {kernel.buffers[store.buffer].name + ".float16", DType::f16, MemorySpace::private_});
  const int64_t words = (loop.value.offset() + 1) / 2;

  Block block{kernel::allocate(registers, 2 * words)};
  if (!store.guards.empty() || loop.value != 2 * words) {
    block.push_back(vector_loop(name, 2 * words, [&](const sym::Expr& lane) {
      return kernel::store(registers, lane, tensor::constant_bits(DType::f16, 0));
    }));
  }
  loop.body[0].buffer = registers;
  loop.body[0].value = loop.variable;
  block.push_back(std::move(loop));
  block.push_back(vector_loop(name + ".word", words, [&](const sym::Expr& word) {
    const auto bits_of = [&](int which) {
      const Scalar element = tensor::load(registers, DType::f16, {2 * word + which});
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

// The strides of what `load` reads along the axes `down` and `across`. Its stage must hold just
// what the tensorized loops read.
kernel::Matrices operand_matrices(const Cursor& cursor, const Scalar& load, const Storage& storage,
                                  const std::string& down, const std::string& across) {
  const sym::Expr position = tensor::linear_index(load->indices, storage.strides);
  const auto stride = [&](const std::string& axis) {
    return static_cast<int>(sym::stride_of(position, axis).value_or(0).constant().value_or(0));
  };
  const kernel::Matrices matrices{.row_stride = stride(down), .column_stride = stride(across)};
  if (std::min(matrices.row_stride, matrices.column_stride) != 1 ||
      sym::substitute(position, cursor.axes()) !=
          tensor::linear_index(storage.origin, storage.strides)) {
    schedule::illegal("{} is tensorized, but an operand's stage is not just its tile",
                      cursor.variable(tensorized_loop(cursor, 2)).name);
  }
  return matrices;
}

}  // namespace

std::optional<target::MatrixShape> matrices_of(const schedule::Schedule& schedule, Value stage) {
  for (Value user = stage; user <= schedule.result(); ++user) {
    const auto& shape = schedule.nest(user).matrices;
    if (shape && (user == stage || !graph::loads_of(schedule.group()[user], stage).empty())) {
      return shape;
    }
  }
  return std::nullopt;
}

std::pair<Storage, sym::Expr> matrix_storage(const Cursor& cursor, int buffer,
                                             const target::MatrixShape& shape) {
  const tensor::Op& op = cursor.op();
  Storage storage{.buffer = buffer};
  int sides = 0;
  for (const Span& span : cursor.region()) {
    storage.origin.push_back(span.first);
    storage.bounds.emplace_back(1);
    if (span.capacity == 1) continue;
    sides += span.capacity.is_constant() ? 1 : 3;
    storage.bounds.back() = std::max<int64_t>(
        {power_of_two_over(span.capacity), shape.rows, shape.columns, shape.depth});
  }
  sym::Expr& row = storage.bounds.at(tensor::innermost_axis(op));
  if (sides != 2 || row == 1) {
    schedule::illegal("{} is in matrices, but its stage is no tile of a constant size",
                      cursor.variable(0).name);
  }
  // Rows that are an odd number of vectors apart start in different banks.
  row += kernel::matrix_alignment_words * word_bytes / size_of(op.type);
  storage.strides =
      tensor::packed_strides(storage.bounds, tensor::axis_order(op.shape, tensor::strides_of(op)));
  const sym::Expr elements = sym::product(storage.bounds);
  return {std::move(storage), elements};
}

Block pack_float16_pairs(kernel::Kernel& kernel, int buffer, const sym::Expr& elements,
                         Block stores) {
  kernel.buffers[buffer].type = DType::u32;
  Block block{kernel::allocate(buffer, sym::ceil_div(elements, 2))};
  append(block, with_words(kernel, buffer, std::move(stores)));
  return block;
}

MatrixSums::MatrixSums(const Cursor& cursor, const target::MatrixShape& shape,
                       kernel::Kernel& kernel)
    : shape_(shape),
      kernel_(kernel),
      buffer_(static_cast<int>(kernel.buffers.size())),
      row_axis_(tensorized_loop(cursor, 0)),
      column_axis_(tensorized_loop(cursor, 1)),
      own_{power_of_two_over(sym::ceil_div(cursor.capacity(row_axis_), shape.rows)),
           power_of_two_over(sym::ceil_div(cursor.capacity(column_axis_), shape.columns))} {
  kernel.buffers.push_back(
      {"sums", DType::f32, MemorySpace::private_, kernel::Matrices{shape.rows, shape.columns}});
  // A square block loads the fewest operands for its products.
  for (int count = shape.lanes; count < target::most_workgroup_threads; count *= 2) {
    const int side = own_[0] >= own_[1] ? 0 : 1;
    if (own_[side] == 1) break;
    own_[side] /= 2;
    subgroups_[side] *= 2;
  }
}

Block MatrixSums::for_each_matrix(const Action& action) const {
  const sym::Expr down = sym::floor_div(kernel::subgroup_index(), subgroups_[1]);
  const sym::Expr across = sym::mod(kernel::subgroup_index(), subgroups_[1]);
  Block block;
  for (int64_t slot = 0; slot < own_[0] * own_[1]; ++slot) {
    block.push_back(action(slot, (down * own_[0] + slot / own_[1]) * shape_.rows,
                           (across * own_[1] + slot % own_[1]) * shape_.columns));
  }
  return block;
}

Block MatrixSums::in_subgroups(Block body) const {
  constexpr int threads = target::most_workgroup_threads;
  if (const int64_t busy = subgroups_[0] * subgroups_[1]; busy * shape_.lanes < threads) {
    body = only_if(busy - 1 - kernel::subgroup_index(), std::move(body));
  }
  return {
      kernel::loop(LoopKind::thread, sym::index("sums.thread", threads), threads, std::move(body))};
}

Block MatrixSums::start() const {
  Block block{kernel::allocate(buffer_, own_[0] * own_[1])};
  append(block, in_subgroups(for_each_matrix([&](int64_t slot, const auto&, const auto&) {
           return matrix(buffer_, slot, tensor::constant(DType::f32, 0));
         })));
  return block;
}

Block MatrixSums::multiply(const Cursor& cursor, const std::vector<Storage>& storage) const {
  const int k_loop = tensorized_loop(cursor, 2);
  const std::string k =
      tensor::reduction_axis_name(cursor.variable(cursor.variable(k_loop).source).source);
  const auto [rows, columns] =
      tensor::match_reference(*cursor.nest().tile_operation, cursor.op().body).value();
  kernel::Matrices a =
      operand_matrices(cursor, rows, storage[rows->source], tensor::output_axis_name(row_axis_), k);
  kernel::Matrices b = operand_matrices(cursor, columns, storage[columns->source], k,
                                        tensor::output_axis_name(column_axis_));
  a.rows = shape_.rows;
  a.columns = b.rows = shape_.depth;
  b.columns = shape_.columns;
  const auto operand = [&](const Scalar& load, const kernel::Matrices& matrices,
                           const sym::Expr& row, const sym::Expr& column) {
    const int buffer = storage[load->source].buffer;
    kernel_.buffers[buffer].matrices = matrices;
    const sym::Expr place = row * matrices.row_stride + column * matrices.column_stride;
    return tensor::load(buffer, DType::u32, {sym::floor_div(place, 2)});
  };
  Block body;
  for (int64_t first = 0; first < cursor.capacity(k_loop).offset(); first += shape_.depth) {
    append(body, for_each_matrix([&](int64_t slot, const sym::Expr& row, const sym::Expr& column) {
             return matrix(buffer_, slot,
                           operand(rows, a, row, first) * operand(columns, b, first, column),
                           tensor::Reducer::sum);
           }));
  }
  return in_subgroups(std::move(body));
}

Block MatrixSums::finish(const Storage& storage) const {
  const auto down = static_cast<int>(storage.strides[row_axis_].offset());
  const auto across = static_cast<int>(storage.strides[column_axis_].offset());
  kernel_.buffers[storage.buffer].matrices = {shape_.rows, shape_.columns, down, across};
  return in_subgroups(
      for_each_matrix([&](int64_t slot, const sym::Expr& row, const sym::Expr& column) {
        return matrix(storage.buffer, row * down + column * across,
                      tensor::load(buffer_, DType::f32, {slot}));
      }));
}

}  // namespace anyshape::lower
