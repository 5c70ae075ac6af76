#pragma once

// What the passes and the schedules ask about how a compute reads its operands.

#include <optional>
#include <vector>

#include "tensor/function.h"

namespace anyshape::graph {

bool is_elementwise(const tensor::Op& op);
/// A compute that only moves data: its body is one load, at indices that no data decides.
bool is_index_map(const tensor::Op& op);
/// The output axes longer than 1.
std::vector<int> long_axes(const tensor::Shape& shape);

int count_nodes(const tensor::Scalar& value);
bool checks_indices(const tensor::Scalar& value);
bool uses_axis(const tensor::Scalar& value, int axis);
bool uses_reduction_axis(const tensor::Scalar& value, int axis);
/// The output axis that `index` is, or −1.
int plain_axis(const sym::Expr& index, const tensor::Op& op);
/// Whether `index` is a sum of multiples of the axes of `op`.
bool is_affine(const sym::Expr& index, const tensor::Op& op);

std::vector<tensor::Scalar> loads_of(const tensor::Op& op, tensor::Value operand);
/// Of the loads that use the most axes, the first that reads no constant if there is one. It
/// decides the layout of a result. Null without loads.
tensor::Scalar leading_load(const tensor::Function& function, const tensor::Op& op);

/// The reduction axis that `op` is best vectorised along, as memory runs along it; or −1 if that is
/// its own innermost axis. Goes by the strides that the layout stage chose.
int row_reduction_axis(const tensor::Function& function, const tensor::Op& op);

/// A reduction whose vectors run along an output axis: pooling, depthwise convolution, column sums.
bool is_stencil(const tensor::Function& function, const tensor::Op& op);

/// For each of `axes` of `user`, the axis of the source that `load` indexes with it alone.
std::optional<std::vector<int>> follow_axes(const tensor::Scalar& load, const tensor::Op& user,
                                            const std::vector<int>& axes);

/// For each axis of an operand, the consumer's axes that count through it, outermost first.
using AxisRuns = std::vector<std::vector<int>>;
/// The runs, if the elementwise `consumer` reads each element of `operand` exactly once, through a
/// permutation and splits of its axes.
std::optional<AxisRuns> match_runs(const tensor::Function& function, const tensor::Op& consumer,
                                   tensor::Value operand);
bool is_permutation(const AxisRuns& runs);

/// What `load` gives, written with `element`: its source's body, or the load that a view stands
/// for. A load with guards or data indices needs `element` to be a load; else, or if their fills
/// differ, the result is null.
tensor::Scalar compose(const tensor::ScalarNode& load, const tensor::Scalar& element);

/// `load` with guards on those of its indices that depend on no axis. Such an index may be valid
/// only because its user is empty whenever its source is, which a copy that has fewer axes is not.
tensor::Scalar guard_fixed_indices(const tensor::Function& function, tensor::ScalarNode load);

/// For each value, whether it is the same in every run.
std::vector<bool> find_constants(const tensor::Function& function);
/// Extends `constant` over the operations that were added to `function` since.
void extend_constants(const tensor::Function& function, std::vector<bool>& constant);

}  // namespace anyshape::graph
