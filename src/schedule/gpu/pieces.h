#pragma once

// Takes apart a group that fusion made around contractions, where no GPU kernel takes it whole.

#include <vector>

#include "graph/fuse/fuse.h"

namespace anyshape::schedule::gpu {

/// The stages that are packed contractions.
std::vector<tensor::Value> contractions_of(const tensor::Function& group);
/// The stage that packs the columns of `contraction`, or −1 if they come packed.
tensor::Value panels_of(const tensor::Function& group, tensor::Value contraction);

/// The same group with plain reductions for its contractions.
tensor::Function unpacked(tensor::Function group);

/// What becomes of the stages between a group's contractions.
enum class Between { apart, together, with_last_contraction };

/// Smaller groups, in the order that they run. Each reduction stays with its epilogue and panels.
std::vector<graph::Group> cut(tensor::Function group, Between between);

}  // namespace anyshape::schedule::gpu
