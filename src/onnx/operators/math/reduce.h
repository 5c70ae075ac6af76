#pragma once

#include "onnx/operators/common.h"

namespace anyshape::onnx {

/// The position of the extreme along `axis`. A NaN is the extreme of any row that has one.
Tensor find_extreme(Node& node, const Tensor& x, int axis, Reducer reducer, bool keeps_axis,
                    bool takes_last);

}  // namespace anyshape::onnx
