#include "graph/quantize/narrow_panels.h"

#include <algorithm>
#include <string>
#include <vector>

#include "base/narrow.h"
#include "graph/analysis/access.h"
#include "graph/quantize/dequantization.h"
#include "target/tuning/selection.h"

namespace anyshape::graph {

using tensor::Function;
using tensor::Op;
using tensor::Scalar;
using tensor::ScalarOp;

namespace {

// The longest chain of computes that is looked through: a dequantisation, its rounding to float16,
// and the widening of that for the product.
constexpr int most_conversions = 3;
constexpr int wide_bits = 32;

Scalar integer(int64_t value) { return tensor::integer_constant(DType::i32, value); }

// The axis that blocks run along.
int depth_axis(const Op& op) { return static_cast<int>(op.reduction.size()) - 1; }
std::string k_name(const Op& op) { return tensor::reduction_axis_name(depth_axis(op)); }

// Whether `value` changes along K about as often as a weight does, and so is no scale or zero
// point.
bool is_dense(const Op& op, const Scalar& value) {
  return std::ranges::any_of(tensor::loads_in(value), [&](const Scalar& load) {
    const int64_t block = block_along(load, k_name(op));
    return block > 0 && block < tuning::least_quantization_block;
  });
}

// The bits that `value` would be stored in.
int bits_of(const Function& function, const Scalar& value) {
  const auto range = range_of(function, value);
  if (range && range->max - range->min < 256) return range->max - range->min < 16 ? 4 : 8;
  return 8 * size_of(value->type);
}

// The chain of nodes from a decoded weight down to the value that will be stored for it. It follows
// the one dense operand of each node, and ends at the node with the fewest bits.
std::vector<Scalar> path_to_stored(const Function& function, const Op& op) {
  const auto dense = [&](const Scalar& value) { return is_dense(op, value); };
  std::vector<Scalar> path{
      written_out(function, op.body->operands[1], k_name(op), most_conversions)};
  while (path.back()->op != ScalarOp::load &&
         std::ranges::count_if(path.back()->operands, dense) == 1) {
    path.push_back(*std::ranges::find_if(path.back()->operands, dense));
  }
  const auto bits = [&](const Scalar& value) { return bits_of(function, value); };
  path.erase(std::ranges::min_element(path, {}, bits) + 1, path.end());
  return path;
}

class Packer {
 public:
  Packer(Function& function, const Op& op, const Contraction& contraction, int64_t width)
      : function_(function), op_(op), contraction_(contraction), width_(width) {}

  // Stores the last node of `path` in panels, and builds the others again on top of its load. Their
  // other operands, the scales and zero points, get panels with one element for each block.
  Scalar pack(const std::vector<Scalar>& path) {
    Scalar result = bits_of(function_, path.back()) == 4 ? store_nibbles(path.back())
                                                         : store_blocks(path.back(), 1);
    for (size_t level = path.size() - 1; level-- > 0;) {
      tensor::ScalarNode node = *path[level];
      for (Scalar& operand : node.operands) {
        operand = operand == path[level + 1] ? result : store_parameter(operand);
      }
      result = tensor::make(std::move(node));
    }
    return result;
  }

 private:
  const sym::Expr& depth() const { return op_.reduction.back(); }
  sym::Expr k_index(const sym::Expr& extent) const {
    return tensor::reduction_axis(depth_axis(op_), extent);
  }
  Scalar at_k(const Scalar& value, const sym::Expr& k) const {
    return tensor::substitute(value, {{k_name(op_), k}});
  }

  // Stores `element`, in which the K index counts blocks, and gives the load for each real K index.
  Scalar store(const Scalar& element, const sym::Expr& block) {
    tensor::Shape reduction = op_.reduction;
    for (const int axis : long_axes(reduction)) {
      if (!uses_reduction_axis(element, axis)) reduction[axis] = 1;
    }
    reduction.back() = sym::ceil_div(depth(), block);
    return at_k(add_panels(function_, op_, contraction_, width_, reduction, element),
                sym::floor_div(k_index(depth()), block));
  }

  Scalar store_parameter(const Scalar& value) {
    if (tensor::loads_in(value).empty()) return value;
    const Scalar whole =
        written_out(function_, value, tensor::output_axis_name(contraction_.column_axis), 1);
    if (whole->op == ScalarOp::cast && size_of(whole->operands[0]->type) < size_of(whole->type)) {
      return tensor::cast(whole->type, store_parameter(whole->operands[0]));
    }
    const int64_t block = block_along(value, k_name(op_));
    return store_blocks(value, block > 0 ? block : depth());
  }

  // One element for each block along K, as a byte if it fits one.
  Scalar store_blocks(const Scalar& value, const sym::Expr& block) {
    const Scalar first = at_k(value, k_index(sym::ceil_div(depth(), block)) * block);
    const auto range = range_of(function_, value);
    if (!range || range->max - range->min >= 256) return store(first, block);
    if (range->min >= -128 && range->max < 128) {
      return tensor::cast(value->type, store(tensor::cast(DType::i8, first), block));
    }
    const Scalar narrow = tensor::cast(DType::i32, first) - integer(range->min);
    const Scalar loaded = tensor::cast(DType::i32, store(tensor::cast(DType::u8, narrow), block));
    return tensor::cast(value->type, loaded + integer(range->min));
  }

  // Two K indices in a byte, the first lowest.
  Scalar store_nibbles(const Scalar& value) {
    const auto nibble = [](const Scalar& x) {
      return tensor::apply(ScalarOp::bit_and, {x, integer(15)});
    };
    const Scalar least = integer(range_of(function_, value).value_or(sym::Range()).min);
    const Scalar narrow = nibble(tensor::cast(DType::i32, value) - least);
    const sym::Expr even = 2 * k_index(sym::ceil_div(depth(), 2));
    const Scalar odd = kept_inside(function_, at_k(narrow, even + 1), depth() - 2 - even);
    const Scalar pair = tensor::cast(DType::u8, at_k(narrow, even) + odd * integer(16));
    const Scalar byte = tensor::cast(DType::i32, store(pair, 2));
    const Scalar high = tensor::apply(ScalarOp::shift_right, {byte, integer(4)});
    const Scalar own = tensor::choose(sym::mod(k_index(depth()), 2), {nibble(byte), high});
    return tensor::cast(value->type, own + least);
  }

  Function& function_;
  const Op& op_;
  const Contraction& contraction_;
  int64_t width_;
};

}  // namespace

bool has_narrow_columns(const Function& function, const Op& op) {
  const Scalar narrow = path_to_stored(function, op).back();
  return is_dense(op, narrow) && bits_of(function, narrow) < wide_bits;
}

tensor::Value pack_narrow_contraction(Function& function, Op op, const Contraction& contraction,
                                      int64_t width) {
  const std::vector<Scalar> path = path_to_stored(function, op);
  op.body = contraction.rows * Packer(function, op, contraction, width).pack(path);
  op.vector_axis = contraction.column_axis;
  return function.add(std::move(op));
}

}  // namespace anyshape::graph
