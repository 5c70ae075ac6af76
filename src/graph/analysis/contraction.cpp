#include "graph/analysis/contraction.h"

#include <algorithm>
#include <bit>

#include "graph/analysis/access.h"
#include "graph/quantize/dequantization.h"
#include "sym/estimate.h"
#include "target/tuning/micro_kernel.h"
#include "tensor/tile.h"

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

int64_t usual_panel_width(const target::Target& target) {
  const int64_t vectors = target.machine.vector_registers / tuning::registers_per_panel_vector;
  return vectors * vector_lanes(target, DType::f32);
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
  if (is_product_of_loads(op))
    return op.type == DType::f32 || op.vector_axis >= 0 ? match_product(op) : std::nullopt;
  if (op.reducer != tensor::Reducer::sum || op.vector_axis < 0 ||
      !tensor::has_tile_operation(op.body))
    return std::nullopt;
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

Scalar scale_of_sums(const Op& op) {
  const bool is_scaled = op.body->op == ScalarOp::mul &&
                         op.body->operands[0]->op == ScalarOp::mul &&
                         uses_axis(op.body->operands[0], op.vector_axis);
  return is_scaled ? op.body->operands[1] : nullptr;
}

Scalar plain_product(const Op& op) {
  const Scalar scale = scale_of_sums(op);
  if (!scale) return op.body;
  const std::vector<Scalar>& factors = op.body->operands[0]->operands;
  return factors[0] * (factors[1] * scale);
}

int vector_lanes(const target::Target& target, DType type) {
  return target.machine.vector_bytes / std::max(size_of(type), 4);
}

int tile_rows(const target::Target& target, const target::TileOperation& operation, int64_t width) {
  const auto vectors = static_cast<int>(width / vector_lanes(target, operation.accumulator));
  // The registers that hold no accumulator: a row of the panel, and one broadcast of the rows.
  const int reserved = (vectors + 1) * operation.words + operation.temporaries;
  return std::min(tuning::most_micro_kernel_rows,
                  (target.machine.vector_registers - reserved) / vectors);
}

int tile_rows(const target::Target& target, int64_t width) {
  return tile_rows(target, *find_tile_operation(target, DType::f32), width);
}

int64_t panel_width(const target::Target& target, const sym::Expr& columns) {
  if (target.is_gpu()) {
    const int64_t needed = std::clamp(columns.range().max, tuning::narrowest_workgroup_panel,
                                      tuning::widest_workgroup_panel);
    return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(needed)));
  }
  const int64_t lanes = vector_lanes(target, DType::f32);
  const int64_t usual = usual_panel_width(target);
  if (!columns.is_constant()) return usual;
  // One K index of a tile takes as long as its multiply-adds, its loads or the latency of one
  // multiply-add, whichever is longest. A core starts as many loads a cycle as multiply-adds.
  const auto time_a_row = [&](int64_t width) {
    const int64_t vectors = width / lanes;
    const int64_t rows = tile_rows(target, width);
    const int64_t slots =
        std::max({rows * vectors, rows + vectors + 1, tuning::accumulators_to_hide_latency});
    const int64_t panels = (columns.offset() + width - 1) / width;
    return static_cast<double>(slots * panels) / static_cast<double>(rows);
  };
  int64_t best = usual;
  for (int64_t width = lanes; width <= usual + lanes; width += lanes) {
    if (time_a_row(width) < tuning::other_panel_width_time * time_a_row(best)) best = width;
  }
  return best;
}

int64_t narrow_panel_width(const target::Target& target, const sym::Expr& columns) {
  const int64_t width = panel_width(target, columns);
  return target.is_gpu() ? width : std::min(width, usual_panel_width(target));
}

Scalar add_panels(tensor::Function& function, const Op& op, const Contraction& contraction,
                  int64_t width, const tensor::Shape& reduction, const Scalar& element) {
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
  for (const int axis : long_axes(reduction)) {
    unpack[tensor::reduction_axis_name(axis)] =
        add_axis(reduction[axis], tensor::reduction_axis(axis, reduction[axis]));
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
