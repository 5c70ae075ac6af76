// Weights that get no narrow panels may be widened to 32 bits when a model is opened: those below
// tuning::least_narrow_weights, and those of depthwise and transposed convolutions. On a CPU, so
// may those of grouped convolutions, and of float convolutions by Winograd's algorithm or strips.

#include "graph/quantize/narrow_panels.h"

#include <algorithm>
#include <string>
#include <vector>

#include "base/narrow.h"
#include "graph/analysis/access.h"
#include "graph/quantize/dequantization.h"
#include "graph/quantize/word_fields.h"
#include "target/tuning/selection.h"
#include "tiles/words.h"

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

// Whether a GPU stores `value` in words. Along a shorter K they would be mostly padding.
bool suits_words(const Function& function, const Op& op, const Scalar& value) {
  const auto range = range_of(function, value);
  return range && range->max - range->min < 256 &&
         op.reduction.back().range().min >= tuning::few_channels;
}

class Packer {
 public:
  Packer(Function& function, const Op& op, const Contraction& contraction, int64_t width)
      : function_(function), op_(op), contraction_(contraction), width_(width) {}

  // Stores the last node of `path` in panels, and builds the others again on top of its load. Their
  // other operands, the scales and zero points, get panels with one element for each block.
  Scalar pack(const std::vector<Scalar>& path) {
    return rebuild(path, path.size() - 1,
                   bits_of(function_, path.back()) == 4 ? store_nibbles(path.back())
                                                        : store_blocks(path.back(), 1));
  }

  // The same with words. If only zero points lie between the stored value and its conversion to
  // f32, all that is one step.
  Scalar pack_words(const std::vector<Scalar>& path) {
    const Scalar& stored = path.back();
    const int64_t least = range_of(function_, stored).value_or(sym::Range()).min;
    const WordField field = store_words(stored, least);
    std::vector<Scalar> zero_points;
    for (size_t level = path.size() - 1; level-- > 0;) {
      const Scalar& node = path[level];
      if (node->op == ScalarOp::cast && node->type == DType::f32) {
        Scalar zero_point = integer(-least);
        for (const Scalar& own : zero_points) zero_point = zero_point + store_parameter(own);
        return rebuild(path, level, centred_float(field, zero_point));
      }
      if (node->type != DType::i32 || !range_of(function_, node)) break;
      if (node->op == ScalarOp::sub && node->operands[0] == path[level + 1]) {
        zero_points.push_back(node->operands[1]);
      } else if (node->op != ScalarOp::cast) {
        break;
      }
    }
    return rebuild(path, path.size() - 1,
                   tensor::cast(stored->type, extract(field) + integer(least)));
  }

 private:
  // The first node of `path`, with `result` in place of the one at `level`.
  Scalar rebuild(const std::vector<Scalar>& path, size_t level, Scalar result) {
    while (level-- > 0) {
      tensor::ScalarNode node = *path[level];
      for (Scalar& operand : node.operands) {
        operand = operand == path[level + 1] ? result : store_parameter(operand);
      }
      result = tensor::make(std::move(node));
    }
    return result;
  }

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

  WordField store_words(const Scalar& value, int64_t least) {
    const int bits = bits_of(function_, value);
    const int count = wide_bits / bits;
    const Scalar narrow = tensor::cast(DType::i32, value) - integer(least);
    std::vector<Scalar> parts;
    parts.reserve(count);
    for (int part = 0; part < count; ++part) {
      const sym::Expr k = k_index(sym::ceil_div(depth(), count)) * count + part;
      parts.push_back(kept_inside(function_, at_k(narrow, k), depth() - 1 - k));
    }
    return {store(tiles::word_of(parts, bits), count), bits, k_index(depth())};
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
                                      const target::Target& target, bool may_scale_sum) {
  const std::vector<Scalar> path = path_to_stored(function, op);
  Packer packer(function, op, contraction,
                narrow_panel_width(target, op.shape[contraction.column_axis]));
  const bool has_words = target.is_gpu() && suits_words(function, op, path.back());
  const Scalar weight = has_words ? packer.pack_words(path) : packer.pack(path);
  if (has_words && may_scale_sum && weight->op == ScalarOp::mul && path[0]->op == ScalarOp::mul) {
    const int scale = path[0]->operands[0] == path[1] ? 1 : 0;
    op.body = contraction.rows * weight->operands[1 - scale] * weight->operands[scale];
  } else {
    op.body = contraction.rows * weight;
  }
  op.vector_axis = contraction.column_axis;
  return function.add(std::move(op));
}

}  // namespace anyshape::graph
