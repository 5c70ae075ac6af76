#include "ordered/ordered.h"

#include <algorithm>

#include "ordered/scan.h"
#include "ordered/scatter.h"
#include "ordered/sort.h"
#include "tensor/statements.h"
#include "tensor/strides.h"
#include "tensor/text/text.h"

namespace anyshape::ordered {
namespace {

using tensor::Op;
using tensor::OpKind;

/// Sees each tensor of a group as rows along the operation's axis.
class RowFinder {
 public:
  RowFinder(const tensor::Function& group, const Op& op) : group_(group), op_(op) {
    const Shape& shape = group[op.operands.back()].shape;
    for (const int axis : tensor::axis_order(op.shape, tensor::strides_of(op))) {
      if (shape[axis] == 1) continue;
      rows_.are_interleaved = axis != op.axis;
      if (axis == op.axis) continue;
      axes_.push_back(axis);
      rows_.shape.push_back(shape[axis]);
    }
    rows_.length = shape[op.axis];
  }

  const Rows& rows() const { return rows_; }
  Strided result() const { return strided(op_, std::ssize(group_.inputs())); }
  Strided operand(int position) const {
    const std::vector<tensor::Value> inputs = group_.inputs();
    const tensor::Value value = op_.operands[position];
    return strided(group_[value], std::ranges::find(inputs, value) - inputs.begin());
  }

 private:
  Strided strided(const Op& tensor, int64_t memory) const {
    const Shape strides = tensor::strides_of(tensor);
    Strided result{{static_cast<int>(memory)}, tensor.type, {}, strides[op_.axis]};
    for (const int axis : axes_) result.strides.push_back(strides[axis]);
    return result;
  }

  const tensor::Function& group_;
  const Op& op_;
  std::vector<int> axes_;
  Rows rows_;
};

}  // namespace

std::optional<lower::Recipe> recipe_for(const tensor::Function& group,
                                        const target::Target& target) {
  const Op& op = group.ops.back();
  if (!tensor::is_ordered(op)) return std::nullopt;
  Work work{{std::string(tensor::kind_name(op.kind))},
            static_cast<int>(group.inputs().size()),
            target.is_gpu()};
  if (sym::product(op.shape) * sym::product(group[op.operands.back()].shape) == 0) {
    return work.recipe;
  }
  const RowFinder finder(group, op);
  if (op.kind == OpKind::scan) {
    add_scan(work, finder.rows(), finder.operand(0), finder.result(), op.reducer);
  } else if (op.kind == OpKind::sort) {
    const Strided keys = finder.operand(0);
    add_sort(work, {finder.rows(), keys, keys.type, op.descending, op.shape[op.axis]},
             finder.result());
  } else {
    add_scatter(work, finder.rows(), finder.operand(1), finder.operand(2), finder.result(),
                op.reducer);
  }
  return std::move(work.recipe);
}

}  // namespace anyshape::ordered
