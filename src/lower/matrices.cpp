#include "lower/matrices.h"

#include <algorithm>
#include <bit>

#include "graph/analysis/access.h"
#include "kernel/fragments.h"
#include "kernel/matrices.h"
#include "lower/element.h"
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
constexpr kernel::Matrices fragment_matrices{
    .rows = kernel::fragment_side, .columns = kernel::fragment_side, .has_fragments = true};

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

// The strides of what `load` reads along the axes `down` and `across`.
kernel::Matrices operand_matrices(const Cursor& cursor, const Scalar& load, const Storage& storage,
                                  const std::string& down, const std::string& across) {
  const sym::Expr position = tensor::linear_index(load->indices, storage.strides);
  const auto stride = [&](const std::string& axis) {
    return static_cast<int>(sym::stride_of(position, axis).value_or(0).constant().value_or(0));
  };
  const kernel::Matrices matrices{.row_stride = stride(down), .column_stride = stride(across)};
  if (std::min(matrices.row_stride, matrices.column_stride) != 1) {
    schedule::illegal("{} is tensorized, but an operand does not lie in rows or in columns",
                      cursor.variable(cursor.nest().loops.back()).name);
  }
  return matrices;
}

// The axis that `loop` was split from.
std::string axis_of(const Cursor& cursor, int loop) {
  const schedule::Variable& variable = cursor.variable(loop);
  if (variable.derivation == schedule::Derivation::axis) {
    return tensor::output_axis_name(variable.source);
  }
  return variable.derivation == schedule::Derivation::reduction_axis
             ? tensor::reduction_axis_name(variable.source)
             : axis_of(cursor, variable.source);
}

/// A thread's part in one product of fragments. The stage's last loops are those of
/// `Schedule::tensorize_in_registers`.
class FragmentProduct {
 public:
  FragmentProduct(const Cursor& cursor, const std::vector<Storage>& storage, kernel::Kernel& kernel)
      : cursor_(cursor), storage_(storage), kernel_(kernel) {}

  std::string rows() const { return axis_of(cursor_, last(2)); }
  std::string columns() const { return axis_of(cursor_, last(1)); }
  std::string k() const { return axis_of(cursor_, last(4)); }

  /// A matrix in workgroup memory starts where the subgroup's first thread would read.
  Scalar shared_operand(const Scalar& load, const std::string& down, const std::string& across) {
    const Storage& source = storage_[load->source];
    kernel::Matrices matrices = operand_matrices(cursor_, load, source, down, across);
    matrices.rows = matrices.columns = kernel::fragment_side;
    kernel_.buffers[source.buffer].matrices = matrices;
    Cursor first = cursor_;
    for (const int from_end : {1, 2}) first.open(threads().end()[-from_end], 0);
    const sym::Expr place = element_at(first, load, storage_, {})->indices[0];
    return tensor::load(source.buffer, DType::u32, {sym::floor_div(place, 2)});
  }

  /// Adds to `block` what collects the thread's components of the first operand, which `load` reads
  /// from private memory.
  Scalar private_operand(const Scalar& load, Block& block) {
    const auto buffer = static_cast<int>(kernel_.buffers.size());
    kernel_.buffers.push_back({"operand", DType::f32, MemorySpace::private_, fragment_matrices});
    block.push_back(kernel::allocate(buffer, kernel::fragment_components));
    for (int component = 0; component < kernel::fragment_components; ++component) {
      Cursor at = cursor_;
      at.open(last(2), kernel::fragment_row(0, component) / (kernel::fragment_side / 2));
      at.open(last(4), kernel::fragment_column(cursor_.value(threads().back()), component));
      block.push_back(kernel::store(buffer, component, element_at(at, load, storage_, {})));
    }
    return tensor::load(buffer, DType::f32, {0});
  }

 private:
  int last(int from_end) const { return cursor_.nest().loops.end()[-from_end]; }
  std::vector<int> threads() const { return schedule::thread_loops(cursor_.nest()); }

  const Cursor& cursor_;
  const std::vector<Storage>& storage_;
  kernel::Kernel& kernel_;
};

}  // namespace

std::optional<target::MatrixShape> matrices_of(const schedule::Schedule& schedule, Value stage) {
  if (space_of(schedule, stage) != MemorySpace::workgroup) return std::nullopt;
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
  const int64_t lanes = cursor.nest().padded_row_lanes;
  row += lanes > 0 ? lanes : kernel::matrix_alignment_words * word_bytes / size_of(op.type);
  storage.strides =
      tensor::packed_strides(storage.bounds, tensor::axis_order(op.shape, tensor::strides_of(op)));
  const sym::Expr elements = sym::product(storage.bounds);
  return {std::move(storage), elements};
}

Block multiply_fragments(const Cursor& cursor, const std::vector<Storage>& storage,
                         const Accumulators& sums, kernel::Kernel& kernel) {
  const auto [rows, columns] =
      tensor::match_reference(*cursor.nest().tile_operation, cursor.op().body).value();
  FragmentProduct product(cursor, storage, kernel);
  const Scalar b = product.shared_operand(columns, product.k(), product.columns());
  Block block;
  const Scalar term =
      rows->op == ScalarOp::load
          ? product.shared_operand(rows, product.rows(), product.k()) * b
          : product.private_operand(rows->operands[0], block) * tensor::bitcast(DType::f32, b);
  block.push_back(sums.add(cursor, term, {}));
  block.back().kind = kernel::StatementKind::matrix;
  kernel.buffers[block.back().buffer].matrices = fragment_matrices;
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
  kernel.buffers.push_back({"sums", cursor.op().type, MemorySpace::private_,
                            kernel::Matrices{shape.rows, shape.columns}});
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
           return matrix(buffer_, slot, tensor::constant(kernel_.buffers[buffer_].type, 0));
         })));
  return block;
}

Block MatrixSums::multiply(const Cursor& cursor, const std::vector<Storage>& storage) const {
  const int k_loop = tensorized_loop(cursor, 2);
  const std::string k = axis_of(cursor, k_loop);
  const auto [rows, columns] =
      tensor::match_reference(*cursor.nest().tile_operation, cursor.op().body).value();
  for (const Scalar& load : {rows, columns}) {
    const Storage& tile = storage[load->source];
    if (sym::substitute(tensor::linear_index(load->indices, tile.strides), cursor.axes()) !=
        tensor::linear_index(tile.origin, tile.strides)) {
      schedule::illegal("{} is tensorized, but an operand's stage is not just its tile",
                        cursor.variable(k_loop).name);
    }
  }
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
    return is_16_bit_float(load->type)
               ? tensor::load(buffer, DType::u32, {sym::floor_div(place, 2)})
               : tensor::load(buffer, load->type, {place});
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

// No thread knows which rows it holds. So the factors go into workgroup memory as one column of
// matrices, which every column of the sums is multiplied by.
Block MatrixSums::multiply_by(const Cursor& cursor, const Element& factor) const {
  constexpr int threads = target::most_workgroup_threads;
  const int64_t rows = subgroups_[0] * own_[0] * shape_.rows;
  const int pitch = shape_.columns + kernel::matrix_alignment_words;
  if (rows > threads) {
    schedule::illegal("{} rescales more rows of matrices than there are threads",
                      cursor.variable(row_axis_).name);
  }
  const auto factors = static_cast<int>(kernel_.buffers.size());
  kernel_.buffers.push_back({"factors", DType::f32, MemorySpace::workgroup,
                             kernel::Matrices{shape_.rows, shape_.columns, pitch, 1}});
  const int64_t threads_a_row = std::min<int64_t>(threads / rows, shape_.columns);
  const int64_t each = shape_.columns / threads_a_row;
  const sym::Expr thread = sym::index("factors.thread", rows * threads_a_row);
  const sym::Expr row = sym::floor_div(thread, threads_a_row);
  const sym::Expr lane = sym::index("factors.lane", each);
  Cursor at = cursor;
  at.open(row_axis_, sym::min(row, cursor.extent(row_axis_).value() - 1));
  at.open(column_axis_, 0);
  Statement store = kernel::store(
      factors, row * pitch + sym::mod(thread, threads_a_row) * each + lane, factor(at));
  if (each > 1) store = kernel::loop(LoopKind::vector, lane, each, {std::move(store)});

  Block block{kernel::allocate(factors, rows * pitch),
              kernel::loop(LoopKind::thread, thread, rows * threads_a_row, {std::move(store)})};
  append(block,
         in_subgroups(for_each_matrix([&](int64_t slot, const sym::Expr& first, const auto&) {
           return matrix(buffer_, slot, tensor::load(factors, DType::f32, {first * pitch}),
                         tensor::Reducer::product);
         })));
  return block;
}

Block MatrixSums::finish(const Storage& storage) const {
  const auto down = static_cast<int>(storage.strides[row_axis_].offset());
  const auto across = static_cast<int>(storage.strides[column_axis_].offset());
  kernel_.buffers[storage.buffer].matrices = {shape_.rows, shape_.columns, down, across};
  return in_subgroups(
      for_each_matrix([&](int64_t slot, const sym::Expr& row, const sym::Expr& column) {
        return matrix(storage.buffer, row * down + column * across,
                      tensor::load(buffer_, kernel_.buffers[buffer_].type, {slot}));
      }));
}

}  // namespace anyshape::lower
