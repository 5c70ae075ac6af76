#pragma once

#include <vector>

#include "tensor/function.h"

namespace anyshape::bufferize {

/// Whether `op` is a view or an alias, which does no work and aliases its operand's memory.
bool is_window(const tensor::Op& op);
bool is_row_major(const tensor::Op& op);
/// Whether two tensors of equal shapes, which may be written differently, have the same strides.
bool same_layout(const tensor::Op& a, const tensor::Op& b);

/// For each value, the concat that it is computed straight into, or −1. That may be so of a concat
/// of computes too. Any other first operand gets −1, since the concat then grows that operand's
/// buffer in place.
std::vector<tensor::Value> find_concats(const tensor::Function& function);

/// A read by the kernel or statement at `position`. The function's outputs count as read at
/// position `function.size()`.
struct Read {
  tensor::Value position = -1;
  tensor::Value reader = -1;
};
/// Liveness: for each value, the last read of it or of any alias of it.
std::vector<Read> find_last_reads(const tensor::Function& function);

}  // namespace anyshape::bufferize
