#include "graph/select/few_channels.h"

#include <algorithm>

#include "graph/analysis/access.h"
#include "target/tuning/selection.h"
#include "tensor/strides.h"

namespace anyshape::graph {

using tensor::Function;
using tensor::Op;
using tensor::Scalar;

namespace {

// Whether the last reduction axis is a few channels under a window that has borders.
bool has_few_channels(const Op& op, const Scalar& rows) {
  if (op.reduction.size() < 2 || op.reduction.back().range().max >= tuning::few_channels)
    return false;
  const std::string channel =
      tensor::reduction_axis_name(static_cast<int>(op.reduction.size()) - 1);
  return !rows->guards.empty() &&
         std::none_of(rows->guards.begin(), rows->guards.end(),
                      [&](const sym::Expr& guard) { return sym::depends_on(guard, channel); });
}

// A positive multiple of an axis, or of its quotient by a constant.
bool rises(const sym::Term& term) {
  const sym::AtomNode& atom = *term.factors[0];
  return term.coefficient > 0 && term.factors.size() == 1 &&
         (atom.kind == sym::AtomKind::symbol ||
          (atom.kind == sym::AtomKind::floor_div && atom.operands[0].is_symbol() &&
           atom.operands[1].is_constant()));
}

// `load` without its guards, from a copy of its source that has the borders. Null unless each
// guard is a bound on one index, and each index rises with every axis.
Scalar load_from_padded_copy(Function& function, const Op& op, const Scalar& load) {
  sym::Substitution first;
  sym::Substitution last;
  for (int axis = 0; axis < op.rank(); ++axis) {
    first[tensor::output_axis_name(axis)] = 0;
    last[tensor::output_axis_name(axis)] = op.shape[axis] - 1;
  }
  for (int axis = 0; axis < std::ssize(op.reduction); ++axis) {
    first[tensor::reduction_axis_name(axis)] = 0;
    last[tensor::reduction_axis_name(axis)] = op.reduction[axis] - 1;
  }
  const auto varying = [&](const sym::Expr& expr) { return expr - sym::substitute(expr, first); };

  tensor::Shape shape;
  std::vector<sym::Expr> indices;
  tensor::ScalarNode element = *load;
  element.guards.clear();
  for (sym::Expr& index : element.indices) {
    const sym::Expr offset = varying(index);
    if (!std::all_of(offset.terms().begin(), offset.terms().end(), rises)) return nullptr;
    shape.push_back(sym::max(sym::substitute(offset, last) + 1, 0));
    indices.push_back(offset);
    const sym::Expr axis = tensor::output_axis(static_cast<int>(shape.size()) - 1, shape.back());
    index = index - offset + axis;
    for (const sym::Expr& guard : load->guards) {
      if (offset != 0 && varying(guard) == offset) element.guards.push_back(guard - offset + axis);
      if (offset != 0 && varying(guard) == -offset) element.guards.push_back(guard + offset - axis);
    }
  }
  if (element.guards.size() != load->guards.size()) return nullptr;
  Op copy = tensor::compute_op(shape, guard_fixed_indices(function, std::move(element)));
  copy.origins = op.origins;
  copy.copy_reason = "an image of few channels is padded, so that its convolution needs no guards";
  return tensor::load(function, function.add(std::move(copy)), indices);
}

}  // namespace

Scalar load_few_channels(Function& function, const Op& op, const Scalar& rows) {
  const Scalar padded =
      has_few_channels(op, rows) ? load_from_padded_copy(function, op, rows) : nullptr;
  return padded ? padded : rows;
}

void pad_few_channels(Function& function, Op& op) {
  op.body = load_few_channels(function, op, op.body->operands[0]) * op.body->operands[1];
}

void fill_up_channels(Function& function, Op& op) {
  const auto is_one_short = [](const sym::Expr& extent) {
    return extent.is_constant() && extent.offset() % 4 == 3;
  };
  const int last = static_cast<int>(op.reduction.size()) - 1;
  tensor::ScalarNode rows = *op.body->operands[0];
  tensor::ScalarNode columns = *op.body->operands[1];
  if (!has_few_channels(op, op.body->operands[0]) || rows.bits != 0 || columns.bits != 0) return;
  const sym::Expr channels = op.reduction[last];
  const auto found = std::ranges::find(rows.indices, tensor::reduction_axis(last, channels));
  if (!is_one_short(channels) || found == rows.indices.end()) return;
  const auto axis = static_cast<int>(found - rows.indices.begin());
  tensor::Shape shape = function[rows.source].shape;
  if (shape[axis] != channels) return;
  shape[axis] = op.reduction[last] = channels + 1;
  const std::vector<sym::Expr> indices = tensor::output_axes(shape);
  Op copy = tensor::compute_op(
      shape, tensor::guarded_load(rows.source, indices, {channels - 1 - indices[axis]},
                                  tensor::constant(rows.type, 0)));
  tensor::AxisOrder order = tensor::row_major_order(copy.rank());
  std::rotate(order.begin() + axis, order.begin() + axis + 1, order.end());
  copy.strides = tensor::packed_strides(shape, order);
  copy.origins = op.origins;
  copy.copy_reason = "an image of few channels is filled up, so that a pixel is whole vectors";
  rows.source = function.add(std::move(copy));

  const sym::Expr channel = tensor::reduction_axis(last, op.reduction[last]);
  columns.guards.push_back(channels - 1 - channel);
  sym::Substitution longer{{channel.name(), channel}};
  // The taps of a row of the window are filled up too, so that the K indices that a workgroup
  // stages at a time lie in one row.
  if (sym::Expr& taps = op.reduction[last - 1]; is_one_short(taps)) {
    const sym::Expr tap = tensor::reduction_axis(last - 1, taps + 1);
    rows.guards.push_back(taps - 1 - tap);
    columns.guards.push_back(taps - 1 - tap);
    longer[tap.name()] = tap;
    taps += 1;
  }
  const auto lengthened = [&](tensor::ScalarNode load) {
    for (sym::Expr& index : load.indices) index = sym::substitute(index, longer);
    for (sym::Expr& guard : load.guards) guard = sym::substitute(guard, longer);
    return tensor::make(std::move(load));
  };
  op.body = lengthened(std::move(rows)) * lengthened(std::move(columns));
}

}  // namespace anyshape::graph
