#pragma once

// Interpolation at coordinates that come from data.

#include "onnx/operators/common.h"

namespace anyshape::onnx {

/// One cell of an axis that a sample reads.
struct Tap {
  Scalar cell;  ///< A whole float. Outside the axis, the nearest cell is read.
  Scalar weight;
  Scalar is_read = tensor::constant(DType::boolean, 1);  ///< If not, the cell counts as 0.
};
using Taps = std::vector<Tap>;

Taps linear_taps(const Scalar& place);
/// Keys' kernel with the coefficient `a`.
Taps cubic_taps(const Scalar& place, double a);
/// That kernel at `distance`, which is at most 1 if `is_near` and otherwise between 1 and 2.
Scalar cubic_weight(const Scalar& distance, bool is_near, double a);
/// Whether 0 ≤ `place` ≤ `extent` − 1.
Scalar is_within(const Scalar& place, const Expr& extent);
/// Has the cells outside an axis of `extent` count as 0.
Taps with_zeros_outside(Taps taps, const Expr& extent);
/// The index of the cell that is read for `cell`.
Scalar clamped_cell(const Scalar& cell, const Expr& extent);

/// Requires that the axes of `x` from 2 on are not empty, so that there is a cell to read.
void require_cells(Node& node, const Tensor& x);
/// The weighted sum of `read` over each choice of one tap for every axis of `extents`.
Scalar interpolate_taps(const std::vector<Taps>& taps, const Shape& extents,
                        const std::function<Scalar(const Scalars& cells)>& read);
/// The same, of the image `x[batch, channel]`.
Scalar sample_image(const Tensor& x, const Expr& batch, const Expr& channel,
                    const std::vector<Taps>& taps);

}  // namespace anyshape::onnx
