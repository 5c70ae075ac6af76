// Matrix products and Einsum.

#include <algorithm>
#include <cctype>
#include <map>

#include "onnx/operators/math/products.h"
#include "onnx/operators/tensor/permute.h"

namespace anyshape::onnx {
namespace {

constexpr std::string_view inner_mismatch =
    "it multiplies rows of length {} by columns of length {}";

Tensor number_input(Node& node) {
  Tensor first = node.input(0);
  if (first.type == DType::boolean) invalid("it is not defined on bool");
  return first;
}

void matmul(Node& node) {
  const Tensor a = number_input(node);
  const Tensor b = node.input_like(1, a);
  node.produce(matrix_products(node, a, b).sum(node));
}

/// Applies the attributes that transpose an operand's batch axes and its last two axes.
Tensor arranged(Node& node, const Tensor& x, std::string_view name) {
  std::vector<int> order = axis_range(0, x.rank());
  if (node.flag(fmt::format("transBatch{}", name))) {
    require_least_rank(x, 3, "an operand with a transposed batch");
    std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
  }
  if (node.flag(fmt::format("trans{}", name)) && x.rank() > 1) {
    std::swap(order[x.rank() - 2], order.back());
  }
  return permute(node, x, order);
}

void fused_matmul(Node& node) {
  const Tensor a = arranged(node, node.float_input(0), "A");
  const Tensor product =
      matrix_products(node, a, arranged(node, node.input_like(1, a), "B")).sum(node);
  const float alpha = node.real("alpha", 1);
  const auto scale = [&](const Scalar& x) { return x * number(x, alpha); };
  node.produce(alpha == 1 ? product : map(node, product, scale));
}

void gemm(Node& node) {
  const Tensor a = number_input(node);
  const Tensor b = node.input_like(1, a);
  if (node.opset < 29) require_rank(a, 2, "each matrix");
  require_least_rank(a, 1, "each operand");
  require_rank(b, 2, "each matrix");
  const int last = a.rank() - 1;
  const int a_inner = node.flag("transA") && last > 0 ? last - 1 : last;
  const int b_inner = node.flag("transB") ? 1 : 0;
  const float alpha = node.real("alpha", 1);
  const float beta = node.real("beta", 1);
  if (!is_float(a.type) && (alpha != 1 || beta != 1)) {
    unsupported("alpha and beta are supported only on floating-point types");
  }
  const Expr inner = node.facts.require_equal(a.shape[a_inner], b.shape[b_inner], {inner_mismatch});
  const auto transposed = [&](const Indices& i) {
    return with(with(i, a_inner, i[last]), last, i[a_inner]);
  };
  const Shape shape = with(transposed(a.shape), last, b.shape[1 - b_inner]);
  Tensor result =
      node.builder.reduce(shape, Reducer::sum, {inner}, [&](const Indices& i, const Indices& r) {
        return a.at(transposed(with(i, last, r[0]))) *
               b.at(with({i[last], i[last]}, b_inner, r[0]));
      });
  if (alpha != 1) result = map(node, result, [&](const Scalar& x) { return x * number(x, alpha); });
  if (node.has_input(2) && beta != 0) {
    const Tensor c = node.input_like(2, a);
    require_broadcast_to(node.facts, c.shape, shape);
    result = node.builder.compute(shape, [&](const Indices& i) {
      return result.at(i) + broadcast_at(c, shape, i) * tensor::constant(a.type, beta);
    });
  }
  node.produce(result);
}

/// A letter, or for an axis under the ellipsis a negative number that counts from its end.
using Labels = std::vector<int>;

struct Labelled {
  Tensor tensor;
  Labels labels;
};

Labels parse_term(std::string_view term, int ellipsis_axes) {
  Labels labels;
  for (size_t i = 0; i < term.size(); ++i) {
    if (term.substr(i, 3) == "...") {
      for (int label = -ellipsis_axes; label < 0; ++label) labels.push_back(label);
      ellipsis_axes = 0;
      i += 2;
    } else if (std::isalpha(static_cast<unsigned char>(term[i])) != 0) {
      labels.push_back(term[i]);
    } else {
      invalid("its equation has the term '{}'", term);
    }
  }
  return labels;
}

std::vector<Labelled> label_operands(Node& node, std::string_view terms) {
  const Tensor first = number_input(node);
  std::vector<Labelled> operands;
  for (size_t start = 0; start <= terms.size();) {
    const size_t end = std::min(terms.find(',', start), terms.size());
    const std::string_view term = terms.substr(start, end - start);
    const Tensor operand = node.input_like(static_cast<int>(operands.size()), first);
    Labels labels = parse_term(term, operand.rank() - static_cast<int>(parse_term(term, 0).size()));
    require_rank(operand, static_cast<int>(labels.size()), fmt::format("the operand '{}'", term));
    operands.push_back({operand, std::move(labels)});
    start = end + 1;
  }
  if (std::ssize(operands) != node.input_count()) invalid("its equation has too few terms");
  return operands;
}

/// Sums the product of `operands` over every label that is not in `kept`.
Tensor contract(Node& node, const std::vector<Labelled>& operands, const Labels& kept) {
  std::map<int, Expr> extents;
  Labels summed;
  for (const auto& [operand, labels] : operands) {
    for (size_t axis = 0; axis < labels.size(); ++axis) {
      const auto [entry, is_new] = extents.try_emplace(labels[axis], operand.shape[axis]);
      entry->second = broadcast_extents(node.facts, entry->second, operand.shape[axis]);
      if (is_new && !contains(kept, labels[axis])) summed.push_back(labels[axis]);
    }
  }
  const auto shape_of = [&](const Labels& labels) {
    Shape shape;
    for (const int label : labels) {
      if (!extents.contains(label)) invalid("its result has a label that no operand has");
      shape.push_back(extents[label]);
    }
    return shape;
  };
  const auto element = [&](const Indices& i, const Indices& r) {
    std::map<int, Expr> index;
    for (size_t axis = 0; axis < kept.size(); ++axis) index[kept[axis]] = i[axis];
    for (size_t axis = 0; axis < summed.size(); ++axis) index[summed[axis]] = r[axis];
    Scalar product = tensor::constant(operands[0].tensor.type, 1);
    for (const auto& [operand, labels] : operands) {
      Indices indices;
      for (const int label : labels) indices.push_back(index[label]);
      product = product * broadcast_at(operand, shape_of(labels), indices);
    }
    return product;
  };
  return node.builder.reduce(shape_of(kept), Reducer::sum, shape_of(summed), element);
}

void einsum(Node& node) {
  std::string equation(node.text("equation"));
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  std::vector<Labelled> operands = label_operands(node, equation.substr(0, arrow));
  std::map<int, int> uses;
  for (const Labelled& operand : operands) {
    for (const int label : operand.labels) ++uses[label];
  }
  Labels result;
  if (arrow != std::string::npos) {
    const int ellipsis_axes = uses.empty() ? 0 : std::max(-uses.begin()->first, 0);
    result = parse_term(equation.substr(arrow + 2), ellipsis_axes);
  } else {
    for (const auto& [label, count] : uses) {
      if (label < 0 || count == 1) result.push_back(label);
    }
  }
  for (const int label : result) {
    if (std::count(result.begin(), result.end(), label) > 1) invalid("its result repeats a label");
  }
  // Two at a time from the left, keeping the labels that are still needed.
  while (operands.size() > 2) {
    Labels kept;
    for (const auto& entry : uses) {
      const auto has = [&](const Labelled& other) { return contains(other.labels, entry.first); };
      const bool is_needed =
          contains(result, entry.first) || std::any_of(operands.begin() + 2, operands.end(), has);
      if (is_needed && (has(operands[0]) || has(operands[1]))) kept.push_back(entry.first);
    }
    operands[1] = {contract(node, {operands[0], operands[1]}, kept), kept};
    operands.erase(operands.begin());
  }
  node.produce(contract(node, operands, result));
}

}  // namespace

Products matrix_products(Node& node, const Tensor& a, const Tensor& b) {
  require_least_rank(a, 1, "each operand");
  require_least_rank(b, 1, "each operand");
  const bool has_rows = a.rank() > 1;
  const bool has_columns = b.rank() > 1;
  const Shape a_batch = part(a.shape, 0, std::max(a.rank() - 2, 0));
  const Shape b_batch = part(b.shape, 0, std::max(b.rank() - 2, 0));
  const Expr inner =
      node.facts.require_equal(a.shape.back(), b.shape[b_batch.size()], {inner_mismatch});
  const Shape batch = broadcast_shapes(node.facts, a_batch, b_batch);
  Shape shape = batch;
  if (has_rows) shape.push_back(a.shape[a_batch.size()]);
  if (has_columns) shape.push_back(b.shape.back());
  const auto term = [=](const Indices& i, const Indices& r) {
    Indices left = broadcast_indices(a_batch, batch, i);
    Indices right = broadcast_indices(b_batch, batch, i);
    if (has_rows) left.push_back(i[batch.size()]);
    left.push_back(r[0]);
    right.push_back(r[0]);
    if (has_columns) right.push_back(i.back());
    return a.at(left) * b.at(right);
  };
  return {shape, {inner}, term};
}

Operators matmul_operators() {
  return {
      {"Einsum", einsum},
      {"Gemm", gemm},
      {"MatMul", matmul},
      {"com.microsoft.FusedMatMul", fused_matmul},
      {"com.microsoft.TransposeMatMul", fused_matmul},
  };
}

}  // namespace anyshape::onnx
