#include "bufferize/aliases.h"

#include "base/error.h"
#include "tensor/strides.h"

namespace anyshape::bufferize {

using tensor::Function;
using tensor::Op;
using tensor::OpKind;
using tensor::Value;

bool is_window(const Op& op) { return op.kind == OpKind::view || op.kind == OpKind::alias; }

bool is_row_major(const Op& op) {
  return !op.strides ||
         tensor::same_strides(op.shape, *op.strides, tensor::row_major_strides(op.shape));
}

bool same_layout(const Op& a, const Op& b) {
  return (is_row_major(a) && is_row_major(b)) ||
         tensor::same_strides(a.shape, tensor::strides_of(a), tensor::strides_of(b));
}

std::vector<Value> find_concats(const Function& function) {
  std::vector<Value> concats(function.size(), -1);
  for (Value value = 0; value < function.size(); ++value) {
    const Op& op = function[value];
    if (op.kind == OpKind::reshape || op.kind == OpKind::contiguous) {
      internal_error("%{} must be lowered and fused before bufferization", value);
    }
    if (op.kind != OpKind::concat) continue;
    const tensor::Shape strides = tensor::strides_of(op);
    for (const Value& part : op.operands) {
      const Op& written = function[part];
      const bool is_computed =
          written.kind == OpKind::compute ||
          (written.kind == OpKind::concat && concats[written.operands[0]] == part);
      if ((is_computed ? concats[part] >= 0 : &part != op.operands.data()) ||
          !tensor::same_strides(written.shape, tensor::strides_of(written), strides)) {
        internal_error("%{} cannot be written into its place in %{}", part, value);
      }
      if (is_computed) concats[part] = value;
    }
  }
  return concats;
}

std::vector<Read> find_last_reads(const Function& function) {
  std::vector<Read> last(function.size());
  for (const tensor::Output& output : function.outputs) {
    last[output.value] = {function.size(), function.size()};
  }
  for (Value value = function.size(); value-- > 0;) {
    const Op& op = function[value];
    const bool shows_operands = is_window(op) || op.kind == OpKind::concat;
    const Read read =
        shows_operands ? last[value] : Read{op.fused_into < 0 ? value : op.fused_into, value};
    for (const Value operand : op.operands) {
      if (read.position > last[operand].position) last[operand] = read;
    }
  }
  return last;
}

}  // namespace anyshape::bufferize
