#pragma once

// Copies of an image of few channels, for the convolution that reads it. Each function changes a
// product of two loads that is about to be added to `function`, or leaves it if it does not fit.

#include "tensor/function.h"

namespace anyshape::graph {

/// Has `op` read a copy that includes the borders, so that its taps need no guards.
void pad_few_channels(tensor::Function& function, tensor::Op& op);
/// The same for `rows`, which stands for the first factor of `op`. Gives the load to take instead.
tensor::Scalar load_few_channels(tensor::Function& function, const tensor::Op& op,
                                 const tensor::Scalar& rows);

/// A GPU fetches the channels of a pixel as vectors of four. Where there are nearly as many, as in
/// a colour image, `op` reads a channels-last copy that is filled up with zeros, as its weights
/// are.
void fill_up_channels(tensor::Function& function, tensor::Op& op);

}  // namespace anyshape::graph
