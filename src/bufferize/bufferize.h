#pragma once

#include <map>
#include <string>
#include <vector>

#include "bufferize/options.h"
#include "module/plan.h"
#include "tensor/function.h"

namespace anyshape::bufferize {

struct Placement {
  /// Of each value; buffer −1 for a statement, and for a value that exists only in a kernel.
  std::vector<module::Address> addresses;
  std::map<tensor::Value, std::vector<Placement>> regions;
};

struct Bufferized {
  /// With the copies that let every write go in place (see bufferize/copies.h).
  tensor::Function function;
  /// Of the function and all its regions, without lifetimes. A weight's index is into `weights`. A
  /// `pooled` buffer stands for a loop-carried value or a region's result, and gets its memory by
  /// moves from other buffers. So does the last of several buffers that are the same output.
  std::vector<module::Buffer> buffers;
  std::vector<Bytes> weights;
  Placement placement;
};

/// Gives each value of a fused function its memory: analyses it (see bufferize/analysis.h), and
/// only then adds copies. Views and aliases share their operand's buffer, the parts of a concat are
/// slices of its buffer, and an output is computed straight into the caller's.
///
/// Each buffer gets its memory space by the rule of tensor/spaces.h. If that gives none, or a
/// region's output has different spaces in the two branches or in successive iterations, this
/// throws an `invalid_model` error.
Bufferized bufferize(const tensor::Function& function, const Options& options = {});

/// Where `op` lies, and the bytes that it covers, if it starts `byte_offset` into `buffer`.
module::Address address_of(const tensor::Op& op, int buffer, const sym::Expr& byte_offset);

}  // namespace anyshape::bufferize
