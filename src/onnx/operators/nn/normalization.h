#pragma once

// The normalisations that other operators contain.

#include "onnx/operators/common.h"

namespace anyshape::onnx {

Tensor softmax_along(Node& node, const Tensor& x, const std::vector<int>& axes);
/// A softmax that gives zeros, and not NaN, for a row that is all −infinity. `sink` gives each row
/// one more logit (an attention sink), which counts in the denominator and is left out of the
/// result.
Tensor masked_softmax_along(Node& node, const Tensor& x, const std::vector<int>& axes,
                            const std::function<Scalar(const Indices& row)>& sink = {});
Tensor log_softmax_along(Node& node, const Tensor& x, const std::vector<int>& axes);

/// The statistics keep the normalised axes, with extent 1.
struct Normalized {
  Tensor result;
  Tensor mean;  ///< Zeros, where the rows are not centred.
  Tensor inverse_deviation;
};

struct LayerNorm {
  int first_axis = 0;
  float epsilon = 0;
  bool centres = true;
  Tensor scale;
  std::optional<Tensor> bias;
};
Normalized normalize_layer(Node& node, const Tensor& x, const LayerNorm& norm);
/// By the scale and the bias of inputs 1 and 2, which have an entry for each group or each channel.
Tensor normalize_groups(Node& node, const Tensor& x, int64_t groups, bool per_group);

}  // namespace anyshape::onnx
