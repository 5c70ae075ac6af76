#pragma once

#include <vector>

#include "tensor/function.h"

namespace anyshape::graph {

/// Groups computes into kernels by setting `fused_into`, after `inline_elementwise`. A group is
/// one of:
///
///   - a contraction or a reduction across rows, with the elementwise compute that consumes it;
///   - a chain of batched contractions and of what lies between them, as in attention;
///   - a convolution with the layers before it, over strips of rows (see graph/fuse/strips.h);
///   - the stages of a Winograd convolution;
///   - computes that each need only the same row of the others, as in softmax and the norms.
///
/// The last compute is the group's result. In the last sort of group, a compute that later kernels
/// read too is a further result (`is_also_stored`).
///
/// It then records the kind of each group and the roles of its stages (see tensor/groups.h).
void fuse(tensor::Function& function);

/// False for an operation that may have its operand computed straight into its own memory.
bool only_reads(const tensor::Op& op);

/// A kernel's computes as a function of their own: an input, with its strides, for each stored
/// value that they read, then the computes, of which the last is the result. A scan, sort
/// or scatter stands alone, after an input for each of its operands.
struct Group {
  tensor::Function function;
  /// Where the inputs, the result and all the computes stand in the fused function.
  std::vector<tensor::Value> operands;
  tensor::Value result = 0;
  std::vector<tensor::Value> members;
  /// Its further results. As arguments they come after the inputs, and before `result`.
  std::vector<tensor::Value> also_stored;
};

/// In the order that they run, without those of regions.
std::vector<Group> extract_groups(const tensor::Function& function);

}  // namespace anyshape::graph
