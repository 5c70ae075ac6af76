#include "graph/quantize/requantization.h"

#include "graph/analysis/access.h"
#include "tensor/patterns.h"

namespace anyshape::graph {

using tensor::Scalar;
using tensor::ScalarOp;

namespace {

// Beyond this, a scale times the reciprocal could leave the range of float32.
constexpr double most_reciprocal = 0x1p40;

class Folder {
 public:
  Folder(const tensor::Function& function, const std::set<tensor::Value>& scaled_sums)
      : function_(function), scaled_sums_(scaled_sums) {}

  // `load` × `factor`, or null.
  Scalar times(const Scalar& load, const Scalar& factor) const {
    Scalar sum = load;
    Scalar bias = tensor::constant(DType::f32, 0);
    if (const Scalar body = is_scaled_sum(load) ? nullptr : element(load)) {
      if (body->op != ScalarOp::add) return nullptr;
      sum = body->operands[0];
      bias = body->operands[1];
    }
    if (!is_scaled_sum(sum) || !is_constant(bias)) return nullptr;
    const Scalar body = element(sum);
    const bool has_scale = body && body->op == ScalarOp::mul;
    return tensor::apply(ScalarOp::multiply_add,
                         {has_scale ? body->operands[0] : sum,
                          has_scale ? body->operands[1] * factor : factor, bias * factor});
  }

 private:
  bool is_scaled_sum(const Scalar& value) const {
    return tensor::is_plain_load(value) && scaled_sums_.contains(value->source);
  }

  bool is_constant(const Scalar& value) const {
    return value->op == ScalarOp::constant ||
           (tensor::is_plain_load(value) &&
            function_[value->source].kind == tensor::OpKind::constant);
  }

  // What `load` gives, if its source is elementwise; or null.
  Scalar element(const Scalar& load) const {
    if (!tensor::is_plain_load(load) || !is_elementwise(function_[load->source])) return nullptr;
    return compose(*load, function_[load->source].body);
  }

  const tensor::Function& function_;
  const std::set<tensor::Value>& scaled_sums_;
};

}  // namespace

Scalar fold_requantization(const tensor::Function& function, const tensor::Op& op,
                           const std::set<tensor::Value>& scaled_sums) {
  if (scaled_sums.empty()) return op.body;
  const Folder folder(function, scaled_sums);
  return tensor::rewrite(op.body, [&](tensor::ScalarNode node) {
    if (node.op == ScalarOp::round && node.type == DType::f32 &&
        node.operands[0]->op == ScalarOp::div &&
        node.operands[0]->operands[1]->op == ScalarOp::constant) {
      const std::vector<Scalar> parts = node.operands[0]->operands;
      const double reciprocal = 1 / tensor::to_double(DType::f32, parts[1]->bits);
      const Scalar product = reciprocal >= 1 / most_reciprocal && reciprocal <= most_reciprocal
                                 ? folder.times(parts[0], tensor::constant(DType::f32, reciprocal))
                                 : nullptr;
      if (product) node.operands[0] = product;
    }
    return tensor::make(std::move(node));
  });
}

}  // namespace anyshape::graph
