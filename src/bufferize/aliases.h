#pragma once

#include <vector>

#include "tensor/function.h"

namespace anyshape::bufferize {

/// A view or an alias: it reads and writes nothing, and lies in its operand's memory.
bool is_window(const tensor::Op& op);
bool is_row_major(const tensor::Op& op);
/// For two spellings of one shape.
bool same_layout(const tensor::Op& a, const tensor::Op& b);

/// For each value, the concat that it is computed straight into, or −1. A first operand that is
/// not a compute is no part: the concat extends its buffer.
std::vector<tensor::Value> find_concats(const tensor::Function& function);

/// A read by the kernel or statement at `position`. Outputs are read at the function's size.
struct Read {
  tensor::Value position = -1;
  tensor::Value reader = -1;
};
/// For each value, the last read of it or of anything that shows its elements.
std::vector<Read> find_last_reads(const tensor::Function& function);

}  // namespace anyshape::bufferize
