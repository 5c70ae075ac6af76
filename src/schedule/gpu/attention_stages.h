#pragma once

// The stages that flash attention has on a GPU, whichever units multiply.

#include <utility>

#include "tensor/function.h"

namespace anyshape::schedule::gpu {

/// Whether `group` is an attention whose values are few enough for the threads' registers, and
/// whose queries come from no reduction of the group.
bool suits_online_softmax(const tensor::Function& group);

/// The axes of a product that its tiles run along.
struct GemmAxes {
  int rows = 0;
  int columns = 0;
  int k = 0;  ///< Of a staged operand.
};

/// Gives such a group the stages of schedule/softmax.h, and one for the queries, the keys and the
/// values each. Adds masked keys up to a multiple of `tile_keys`, so that no thread or loop has to
/// test for the last one. Gives the axes of the two products.
std::pair<GemmAxes, GemmAxes> stage_attention(tensor::Function& group, int64_t tile_keys);

/// The stage that a factor of `product` loads.
tensor::Value factor_of(const tensor::Function& group, tensor::Value product, int side);

}  // namespace anyshape::schedule::gpu
