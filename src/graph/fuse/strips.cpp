// Limits of this fusion: a map before a Winograd convolution stays a kernel of its own, as does a
// pool after a convolution unless another convolution follows it.

#include "graph/fuse/strips.h"

#include "graph/analysis/access.h"
#include "graph/analysis/contraction.h"
#include "graph/fuse/epilogue.h"
#include "graph/select/winograd.h"
#include "sym/estimate.h"
#include "target/tuning/fusion.h"

namespace anyshape::graph {

using tensor::Function;
using tensor::Op;
using tensor::Scalar;
using tensor::Value;

namespace {

/// How the image rows of a load's source follow those of its user.
struct RowAccess {
  int axis = 0;
  int64_t stride = 1;
  bool has_window = false;
};

// Nothing unless each strip of the user reads a strip of the source, and other strips read others.
std::optional<RowAccess> follow_rows(const Scalar& load, const Op& user, int y) {
  std::optional<RowAccess> access;
  for (int axis = 0; axis < std::ssize(load->indices); ++axis) {
    const sym::Expr& index = load->indices[axis];
    const auto stride = sym::stride_of(index, tensor::output_axis_name(y));
    if (!is_affine(index, user) || !stride || !stride->is_constant()) return std::nullopt;
    if (*stride == 0) continue;
    if (access) return std::nullopt;
    access = {axis, stride->offset(), index.terms().size() > 1};
  }
  for (const int axis : long_axes(user.shape)) {
    if (axis != user.vector_axis && !uses_axis(load, axis)) return std::nullopt;
  }
  return load->operands.empty() ? access : std::nullopt;
}

/// A reduction and its epilogue, either of which may be missing.
struct Layer {
  std::vector<Value> members;
  Value reduction = -1;
  int y = 0;  ///< The reduction's axis for the image rows.
};

// The layer that ends in `value`, if only `user` needs it.
std::optional<Layer> layer_of(const Function& function, const std::vector<tensor::Uses>& uses,
                              Value value, int y, Value user) {
  const Op& op = function[value];
  if (op.kind != tensor::OpKind::compute || uses[value].only_user() != user ||
      loads_of(function[user], value).size() != 1 || reads_transform(function, op)) {
    return std::nullopt;
  }
  if (!is_elementwise(op)) return Layer{{value}, value, y};
  const Value anchor = epilogue_anchor(function, uses, value);
  if (op.vector_axis >= 0) return std::nullopt;
  if (anchor < 0) return Layer{{value}};
  const auto runs = match_runs(function, op, anchor);
  const auto axes = follow_axes(loads_of(op, anchor)[0], op, {y});
  if (!runs || !is_permutation(*runs) || !axes) return std::nullopt;
  return Layer{{value, anchor}, anchor, axes->at(0)};
}

}  // namespace

bool has_strips(const Op& op) {
  const auto contraction = match_contraction(op);
  const int y = op.rank() - 2;
  return contraction && is_product_of_loads(op) && op.vector_axis >= 0 && y >= 2 &&
         op.vector_axis < y && contraction->batch_axes.empty() &&
         sym::estimate(op.shape[y]) >= tuning::least_strip_image_side &&
         sym::estimate(op.shape[y + 1]) >= tuning::least_strip_image_side &&
         sym::estimate(sym::product(op.reduction) * op.shape[op.vector_axis]) <=
             tuning::most_strip_weights;
}

std::vector<Value> strip_members(const Function& function, const std::vector<tensor::Uses>& uses,
                                 Value convolution) {
  const Op& op = function[convolution];
  if (!has_strips(op)) return {};
  const Scalar rows = op.body->operands[0];
  const auto access = follow_rows(rows, op, op.rank() - 2);
  if (!access) return {};
  auto layer = layer_of(function, uses, rows->source, access->axis, convolution);
  if (!layer) return {};
  // Only a map is cheap enough to compute again where strips overlap. A mere copy saves too little
  // to pay for the coarser tasks.
  if (is_index_map(function[rows->source])) return {};
  if (layer->reduction < 0) return layer->members;
  const Op& window = function[layer->reduction];
  if (access->has_window || !is_stencil(function, window)) return {};

  // A strided window reads the largest tensor of the group, and its strips overlap by few rows. So
  // the convolution before it joins too.
  const Scalar input = leading_load(function, window);
  const auto before = input ? follow_rows(input, window, layer->y) : std::nullopt;
  if (!before || before->stride < 2) return layer->members;
  const auto first = layer_of(function, uses, input->source, before->axis, layer->reduction);
  if (first && first->reduction >= 0 && has_strips(function[first->reduction]) &&
      first->y == function[first->reduction].rank() - 2) {
    layer->members.insert(layer->members.end(), first->members.begin(), first->members.end());
  }
  return layer->members;
}

}  // namespace anyshape::graph
