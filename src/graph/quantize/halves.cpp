#include "graph/quantize/halves.h"

#include <algorithm>
#include <cstring>

#include "graph/analysis/access.h"
#include "graph/analysis/moves.h"
#include "graph/quantize/narrow_panels.h"
#include "graph/simplify/simplify.h"
#include "tensor/arithmetic.h"
#include "tensor/patterns.h"
#include "tensor/rewrite.h"

namespace anyshape::graph {

using tensor::Function;
using tensor::Op;
using tensor::OpKind;
using tensor::Scalar;
using tensor::ScalarNode;
using tensor::ScalarOp;
using tensor::Value;

namespace {

// Simplify folds the widening of a constant below this size, so such a float32 constant may have
// been float16. A table below it is not worth rounding to float16.
constexpr size_t small_bytes = size_t{64} * 1024;
constexpr double least_deferred_scale = 1.0 / 16;

Value add_cast(Function& function, Value value, DType type, const Op& user) {
  Op cast = tensor::compute_op(function[value].shape,
                               tensor::cast(type, tensor::copy_op(function, value).body));
  cast.origins = user.origins;
  return function.add(std::move(cast));
}

// The value behind the reshapes and views that end in `value`.
Value before_rearranging(const Function& function, Value value) {
  while (only_rearranges(function[value])) value = function[value].operands[0];
  return value;
}

// Adds those reshapes and views again, on `source`.
Value add_rearranged(Function& function, Value value, Value source) {
  std::vector<Op> chain;
  for (; only_rearranges(function[value]); value = function[value].operands[0]) {
    chain.push_back(function[value]);
  }
  for (; !chain.empty(); chain.pop_back()) {
    chain.back().type = function[source].type;
    chain.back().operands = {source};
    source = function.add(std::move(chain.back()));
  }
  return source;
}

// The casts go before any reshape, where they can join the kernel that produces the value.
Value add_rounded(Function& function, Value value, DType half, const Op& user) {
  const Value narrow = add_cast(function, before_rearranging(function, value), half, user);
  return add_rearranged(function, value, add_cast(function, narrow, DType::f32, user));
}

// `load` with `source` in place of its own, which has the same shape and may have another type.
Scalar redirected(const Function& function, ScalarNode load, Value source) {
  load.bits =
      tensor::cast(function[source].type, tensor::constant_bits(load.type, load.bits))->bits;
  load.type = function[source].type;
  load.source = source;
  return tensor::make(std::move(load));
}

bool fits(const Op& constant, DType half) {
  if (constant.data.size >= small_bytes) return false;
  for (size_t offset = 0; offset < constant.data.size; offset += sizeof(uint32_t)) {
    uint32_t bits = 0;
    std::memcpy(&bits, constant.data.data + offset, sizeof bits);
    const Scalar element = tensor::cast(half, tensor::constant_bits(DType::f32, bits));
    if (tensor::cast(DType::f32, element)->bits != bits) return false;
  }
  return true;
}

bool widens(const Scalar& value, DType half) {
  return value->op == ScalarOp::cast && value->operands[0]->type == half;
}

// The tensor of `half` that `value` widens, or −1.
Value add_half_source(Function& function, Value value, DType half) {
  Op op = function[value];
  if (only_rearranges(op)) {
    const Value narrow = add_half_source(function, before_rearranging(function, value), half);
    return narrow < 0 ? -1 : add_rearranged(function, value, narrow);
  }
  if (op.kind == OpKind::constant) {
    return fits(op, half) ? add_cast(function, value, half, op) : -1;
  }
  if (!is_elementwise(op) || !widens(op.body, half)) return -1;
  op.type = half;
  op.body = Scalar(op.body->operands[0]);
  const bool is_copy = is_index_map(op) && function[op.body->source].shape == op.shape &&
                       tensor::same(op.body, tensor::copy_op(function, op.body->source).body);
  return is_copy ? op.body->source : function.add(std::move(op));
}

// The element of `half` that `load` only widens, or null.
Scalar half_behind(Function& function, const Scalar& load, DType half) {
  const Value narrow = add_half_source(function, load->source, half);
  if (narrow < 0) return nullptr;
  Scalar element = redirected(function, *load, narrow);
  if (tensor::cast(DType::f32, tensor::constant_bits(half, element->bits))->bits != load->bits) {
    return nullptr;
  }
  const Op& source = function[narrow];
  const Scalar direct = is_index_map(source) ? compose(*element, source.body) : nullptr;
  return direct ? direct : element;
}

// The load and the constant whose product `load` reads, if that constant is as mild as the scale of
// an attention's queries or keys. Scaling the sums instead lets the kernel that makes the operand
// round it too.
std::optional<std::pair<Scalar, Scalar>> as_scaled_load(const Function& function,
                                                        const Scalar& load) {
  const Op& op = function[load->source];
  if (!is_plain_load(load) || !is_elementwise(op) || op.body->op != ScalarOp::mul) return {};
  const Scalar& element = op.body->operands[0];
  const Scalar& scale = op.body->operands[1];
  if (!is_plain_load(element) || scale->op != ScalarOp::constant) return {};
  const double factor = tensor::to_double(scale->type, scale->bits);
  const bool is_mild = factor >= least_deferred_scale && factor <= 1;
  if (!is_mild) return {};
  return std::pair(compose(*load, element), scale);
}

// For each value, whether a softmax takes it, as it is or through maps.
std::vector<bool> find_logits(const Function& function) {
  std::vector<bool> is_logit(function.size());
  for (Value value = function.size(); value-- > 0;) {
    const Op& op = function[value];
    const bool passes_on = is_logit[value] && (is_elementwise(op) || only_rearranges(op));
    if (!passes_on && op.reducer != tensor::Reducer::max) continue;
    for (const Value operand : op.operands) is_logit[operand] = true;
  }
  return is_logit;
}

class Rounder {
 public:
  explicit Rounder(DType half) : half_(half) {}

  Value add(Function& function, Op op, bool gives_logits) {
    extend_constants(function, constant_);
    if (is_wide_product(function, op)) {
      const auto is_constant = [&](const Scalar& load) { return constant_[load->source]; };
      const bool is_attention =
          gives_logits && std::ranges::none_of(op.body->operands, is_constant);
      return add_product(function, std::move(op), is_attention);
    }
    if (op.body && half_ == DType::f16) {
      op.body = tensor::rewrite(op.body, [&](ScalarNode node) {
        if (!is_lookup(function, node)) return tensor::make(std::move(node));
        const Value table = add_cast(function, node.source, DType::f16, op);
        return tensor::cast(DType::f32, redirected(function, std::move(node), table));
      });
    }
    return function.add(std::move(op));
  }

 private:
  Value add_product(Function& function, Op op, bool is_attention) const {
    Scalar scale;
    std::vector<Scalar> factors = op.body->operands;
    for (Scalar& factor : factors) {
      if (const auto scaled = is_attention ? as_scaled_load(function, factor) : std::nullopt) {
        factor = scaled->first;
        scale = scale ? scale * scaled->second : scaled->second;
      }
      factor = rounded(function, factor, op);
    }
    op.body = factors[0] * factors[1];
    const Value product = function.add(op);
    if (!scale) return product;
    Op result = tensor::compute_op(op.shape, tensor::copy_op(function, product).body * scale);
    result.origins = op.origins;
    return function.add(std::move(result));
  }

  bool is_wide_product(Function& function, Op op) const {
    if (!is_product_of_loads(op) || op.type != DType::f32) return false;
    const auto widens_to = [&](const Scalar& load, DType half) {
      return add_half_source(function, load->source, half) >= 0;
    };
    const auto is_float16 = [&](const Scalar& load) { return widens_to(load, DType::f16); };
    if (half_ == DType::bf16 && std::ranges::all_of(op.body->operands, is_float16)) return false;
    bool has_columns = false;
    for (int order = 0; order < 2; ++order) {
      const Scalar second = op.body->operands[1];
      if (constant_[second->source] && has_narrow_columns(function, op) && !is_float16(second) &&
          !widens_to(second, half_)) {
        return false;
      }
      has_columns = has_columns || match_product(op);
      op.body = second * op.body->operands[0];
    }
    return has_columns;
  }

  static bool is_lookup(const Function& function, const ScalarNode& node) {
    return node.op == ScalarOp::load && node.type == DType::f32 && !node.operands.empty() &&
           function[node.source].data.size >= small_bytes;
  }

  Scalar rounded(Function& function, const Scalar& load, const Op& user) const {
    if (add_half_source(function, load->source, half_) >= 0) return load;
    return redirected(function, *load, add_rounded(function, load->source, half_, user));
  }

  DType half_;
  std::vector<bool> constant_;
};

void round_operands(Function& function, DType half) {
  tensor::rewrite_regions(function, [&](Function& region) { round_operands(region, half); });
  Rounder rounder(half);
  const std::vector<bool> is_logit = find_logits(function);
  tensor::rewrite_ops(function, [&](Function& result, Op op, Value value) {
    return rounder.add(result, std::move(op), is_logit[value]);
  });
  share_equal_ops(function);
}

}  // namespace

void round_to_float16(Function& function) { round_operands(function, DType::f16); }

void round_to_bfloat16(Function& function) { round_operands(function, DType::bf16); }

std::optional<Value> pack_halves(Function& function, Op op, DType half,
                                 const Contraction& contraction, int64_t width) {
  const Scalar rows = half_behind(function, contraction.rows, half);
  const Scalar columns = rows ? half_behind(function, contraction.columns, half) : nullptr;
  if (!columns) return std::nullopt;
  const Scalar panels = add_panels(function, op, contraction, width, op.reduction, columns);
  op.body = tensor::cast(DType::f32, rows) * tensor::cast(DType::f32, panels);
  op.vector_axis = contraction.column_axis;
  return function.add(std::move(op));
}

}  // namespace anyshape::graph
