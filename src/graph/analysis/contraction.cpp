#include "graph/analysis/contraction.h"

#include <algorithm>
#include <bit>

#include "graph/analysis/access.h"
#include "graph/quantize/dequantization.h"
#include "sym/estimate.h"
#include "target/tile_operations.h"

namespace anyshape::graph {

using tensor::Op;
using tensor::Scalar;
using tensor::ScalarOp;

namespace {

Contraction with_axes(const Op& op, Contraction contraction) {
  for (const int axis : long_axes(op.shape)) {
    if (axis == contraction.column_axis) continue;
    (uses_axis(contraction.columns, axis) ? contraction.batch_axes : contraction.row_axes)
        .push_back(axis);
  }
  return contraction;
}

}  // namespace

bool is_product_of_loads(const Op& op) {
  return op.kind == tensor::OpKind::compute && op.reducer == tensor::Reducer::sum &&
         op.body->op == ScalarOp::mul && op.body->operands[0]->op == ScalarOp::load &&
         op.body->operands[1]->op == ScalarOp::load;
}

std::optional<Contraction> match_product(const Op& op) {
  if (!is_product_of_loads(op)) return std::nullopt;
  Contraction result{op.body->operands[0], op.body->operands[1], op.vector_axis};
  if (!result.rows->operands.empty() || !result.columns->operands.empty()) return std::nullopt;
  for (const int axis : long_axes(op.shape)) {
    if (op.vector_axis >= 0 || !uses_axis(result.columns, axis) || uses_axis(result.rows, axis))
      continue;
    if (result.column_axis < 0 ||
        sym::estimate(op.shape[axis]) >= sym::estimate(op.shape[result.column_axis])) {
      result.column_axis = axis;
    }
  }
  if (result.column_axis < 0) return std::nullopt;
  return with_axes(op, std::move(result));
}

std::optional<Contraction> match_contraction(const Op& op) {
  if (is_product_of_loads(op)) return op.type == DType::f32 ? match_product(op) : std::nullopt;
  if (op.reducer != tensor::Reducer::sum || op.vector_axis < 0) return std::nullopt;
  Contraction result{.column_axis = op.vector_axis};
  for (const Scalar& load : tensor::loads_in(op.body)) {
    Scalar& first = uses_axis(load, op.vector_axis) ? result.columns : result.rows;
    if (!first) first = load;
  }
  if (!result.rows || !result.columns) return std::nullopt;
  return with_axes(op, std::move(result));
}

bool is_packed_contraction(const Op& op) {
  return op.vector_axis >= 0 && match_contraction(op).has_value();
}

int vector_lanes(const target::Target& target, DType type) {
  return target.machine.vector_bytes / std::max(size_of(type), 4);
}

int tile_rows(const target::Target& target, int64_t width) {
  const bool has_fma = find_tile_operation(target, DType::f32) != nullptr;
  // Beside the accumulators: a row of the panel, one broadcast, and without FMA one product. Each
  // height up to the limit is generated, and more than 8 rows would run out of address registers.
  const auto vectors = static_cast<int>(width / vector_lanes(target, DType::f32));
  return std::min(8, (target.machine.vector_registers - vectors - (has_fma ? 1 : 2)) / vectors);
}

int64_t panel_width(const target::Target& target, const sym::Expr& columns) {
  if (target.is_gpu()) {
    // A workgroup's tile.
    const int64_t most = columns.range().max;
    return std::clamp<int64_t>(std::bit_ceil(static_cast<uint64_t>(std::min<int64_t>(most, 64))),
                               16, 64);
  }
  const int64_t lanes = vector_lanes(target, DType::f32);
  const int64_t usual = target.machine.vector_registers / 8 * lanes;
  if (!columns.is_constant()) return usual;
  // Two multiply-adds or two loads a cycle, and a multiply-add's result takes four cycles.
  const auto cycles_a_row = [&](int64_t width) {
    const int64_t vectors = width / lanes;
    const int64_t rows = tile_rows(target, width);
    const int64_t slots = std::max<int64_t>({rows * vectors, rows + vectors + 1, 8});
    const int64_t panels = (columns.offset() + width - 1) / width;
    return static_cast<double>(slots * panels) / static_cast<double>(rows);
  };
  int64_t best = usual;
  for (int64_t width = lanes; width <= usual + lanes; width += lanes) {
    if (cycles_a_row(width) < 0.97 * cycles_a_row(best)) best = width;
  }
  return best;
}

int64_t narrow_panel_width(const target::Target& target, const sym::Expr& columns) {
  const int64_t lanes = vector_lanes(target, DType::f32);
  return std::min(panel_width(target, columns), target.machine.vector_registers / 8 * lanes);
}

Scalar add_panels(tensor::Function& function, const Op& op, const Contraction& contraction,
                  int64_t width, const tensor::Shape& steps, const Scalar& element) {
  const sym::Expr columns = op.shape[contraction.column_axis];
  const sym::Expr column = tensor::output_axis(contraction.column_axis, columns);

  tensor::Shape shape;
  std::vector<sym::Expr> indices;
  const auto add_axis = [&](const sym::Expr& extent, const sym::Expr& index) {
    shape.push_back(extent);
    indices.push_back(index);
    return tensor::output_axis(static_cast<int>(shape.size()) - 1, extent);
  };
  sym::Substitution unpack;
  for (const int axis : contraction.batch_axes) {
    unpack[tensor::output_axis_name(axis)] =
        add_axis(op.shape[axis], tensor::output_axis(axis, op.shape[axis]));
  }
  const sym::Expr panel = add_axis(sym::ceil_div(columns, width), sym::floor_div(column, width));
  for (const int axis : long_axes(steps)) {
    unpack[tensor::reduction_axis_name(axis)] =
        add_axis(steps[axis], tensor::reduction_axis(axis, steps[axis]));
  }
  const sym::Expr source_column = panel * width + add_axis(width, sym::mod(column, width));
  unpack[tensor::output_axis_name(contraction.column_axis)] = source_column;

  Scalar stored = tensor::substitute(element, unpack);
  if (stored->op == ScalarOp::load) {
    tensor::ScalarNode padded = *stored;
    padded.guards.push_back(columns - 1 - source_column);
    stored = guard_fixed_indices(function, std::move(padded));
  } else {
    stored = kept_inside(function, stored, columns - 1 - source_column);
  }
  Op panels = tensor::compute_op(shape, stored);
  panels.vector_axis = panels.rank() - 1;
  panels.origins = op.origins;
  return tensor::load(function, function.add(std::move(panels)), indices);
}

tensor::Value pack_contraction(tensor::Function& function, Op op, const Contraction& contraction,
                               int64_t width) {
  op.body = contraction.rows *
            add_panels(function, op, contraction, width, op.reduction, contraction.columns);
  op.vector_axis = contraction.column_axis;
  return function.add(std::move(op));
}

}  // namespace anyshape::graph
