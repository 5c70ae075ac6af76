// Products whose columns are decoded from narrow panels. One tile of rows decodes them in its
// registers. Several tiles share each panel, so it is decoded first, into the nearest cache.

#include <numeric>

#include "graph/analysis/contraction.h"
#include "schedule/cpu/families.h"
#include "schedule/cpu/stages.h"
#include "schedule/cpu/tiles.h"
#include "sym/prove.h"
#include "tensor/rewrite.h"
#include "tensor/strides.h"

namespace anyshape::schedule::cpu {

using tensor::Function;
using tensor::Op;
using tensor::ScalarOp;
using tensor::Value;

namespace {

Function with_decoded_panels(Function group, Value stage, const graph::Contraction& contraction) {
  const int64_t width = panel_width_of(group, stage);
  tensor::rewrite_ops(group, [&](Function& result, Op op, Value old) {
    if (old == stage) {
      const tensor::Scalar columns =
          graph::add_panels(result, op, contraction, width, op.reduction, op.body->operands[1]);
      result.ops.back().strides = tensor::row_major_strides(result.ops.back().shape);
      op.body = contraction.rows * columns;
    }
    return result.add(std::move(op));
  });
  return group;
}

}  // namespace

std::optional<Parts> schedule_decoding(const Function& group, const target::Target& target) {
  const Value stage = stages_of(group)[0];
  const Op& op = group[stage];
  const auto contraction = graph::match_contraction(op);
  if (!contraction || op.body->op != ScalarOp::mul || op.body->operands[0]->op != ScalarOp::load ||
      op.body->operands[1]->op == ScalarOp::load) {
    return std::nullopt;
  }
  const sym::Expr rows = count_of(op, contraction->row_axes);
  // A convolution over an image of a few pixels is too rare for a kernel of its own.
  const sym::Expr spare_rows = op.reduction.size() > 1 && !rows.is_constant()
                                   ? -1
                                   : tile_height(group, stage, target) - rows;

  std::vector<int> memories(group.inputs().size() + 1);
  std::iota(memories.begin(), memories.end(), 0);
  Parts parts;
  for (const bool is_shared : {false, true}) {
    const sym::Expr condition = is_shared ? -1 - spare_rows : spare_rows;
    if (sym::holds(condition) == sym::Answer::no) continue;
    auto scheduled = schedule_contraction(
        is_shared ? with_decoded_panels(group, stage, *contraction) : group, target);
    if (!scheduled) return std::nullopt;
    parts.family = scheduled->family;
    parts.parts.push_back({std::move(scheduled->schedule), memories, condition});
  }
  return parts;
}

}  // namespace anyshape::schedule::cpu
