#pragma once

#include "onnx/operators/common.h"

namespace anyshape::onnx {

/// log(1 + x), accurate for small x too.
Scalar log_one_plus(const Scalar& x);
Scalar softplus(const Scalar& x);
Scalar sigmoid(const Scalar& x);
/// x × sigmoid(alpha × x)
Scalar swish(const Scalar& x, float alpha);
Scalar exact_gelu(const Scalar& x);
Scalar tanh_gelu(const Scalar& x);

/// Gives alpha for 0 and beta for 1, or `otherwise` if the node has none.
using ActivationParameter = std::function<float(int which, float otherwise)>;

/// The activation that a recurrent or a fused operator names in an attribute. It asks, at once, for
/// the parameters that it has and no others.
Unary find_activation(std::string_view name, const ActivationParameter& parameter);
/// The same, with its parameters in the attributes `alpha` and `beta`.
Unary activation_of(Node& node, std::string_view name, std::string_view alpha,
                    std::string_view beta);
/// Gives that activation of the first input, with the attributes "alpha" and "beta".
void produce_named(Node& node, std::string_view name);

}  // namespace anyshape::onnx
