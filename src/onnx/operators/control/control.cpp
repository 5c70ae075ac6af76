// Scan, and what it shares with If and Loop.

#include "onnx/operators/control/control.h"

#include <algorithm>
#include <utility>

#include "onnx/operators/control/sequence.h"
#include "onnx/operators/tensor/permute.h"
#include "onnx/shapes/symbolic.h"

namespace anyshape::onnx {
namespace {

/// Goes along the first axis of `inputs`. Gives the last states, and then the stacked outputs.
Tensors scan_first_axis(Node& node, const Tensors& states, const Tensors& inputs,
                        const std::function<Tensors(const Tensors&)>& body) {
  Expr length = inputs[0].shape[0];
  for (const Tensor& input : inputs) {
    length = node.facts.require_equal(length, input.shape[0], {"it scans lengths of {} and {}"});
  }
  return repeat(node.builder, length, states, [&](const Expr& iteration, Tensors arguments) {
    for (const Tensor& input : inputs) arguments.push_back(take(node, input, 0, iteration));
    const Tensors results = body(arguments);
    if (results.size() < states.size()) invalid("its body has too few outputs");
    const auto outputs = results.begin() + std::ssize(states);
    return Iteration{{results.begin(), outputs}, {outputs, results.end()}};
  });
}

int64_t entry_or_zero(const std::vector<int64_t>& list, size_t position) {
  return position < list.size() ? list[position] : 0;
}

/// A Scan on `operands`, which have no batch axis.
Tensors scan_operands(Node& node, const Tensors& operands) {
  const int64_t count = node.integer("num_scan_inputs");
  if (count < 1 || count > std::ssize(operands)) invalid("it cannot scan {} inputs", count);
  const Tensors states(operands.begin(), operands.end() - count);
  Tensors inputs(operands.end() - count, operands.end());
  const auto input_axes = node.integers("scan_input_axes");
  const auto backwards = node.integers(node.opset < 9 ? "directions" : "scan_input_directions");
  for (size_t i = 0; i < inputs.size(); ++i) {
    const int axis = normalize_axis(entry_or_zero(input_axes, i), inputs[i].rank());
    inputs[i] = move_axis(node, inputs[i], axis, 0);
    if (entry_or_zero(backwards, i) != 0) inputs[i] = flip(node, inputs[i], 0);
  }
  Tensors results = scan_first_axis(node, states, inputs, [&](const Tensors& arguments) {
    std::vector<Operand> values;
    for (const Tensor& argument : arguments) values.emplace_back(argument.value);
    Tensors outputs;
    for (const Operand& result : node.call("body", values)) {
      outputs.push_back(as_tensor(node, result));
    }
    return outputs;
  });
  const auto output_axes = node.integers("scan_output_axes");
  const auto prepends = node.integers("scan_output_directions");
  for (size_t i = 0; states.size() + i < results.size(); ++i) {
    Tensor& output = results[states.size() + i];
    if (entry_or_zero(prepends, i) != 0) output = flip(node, output, 0);
    output =
        move_axis(node, output, 0, normalize_axis(entry_or_zero(output_axes, i), output.rank()));
  }
  return results;
}

/// One row of a batch, of which only the first `given` steps count. Its outputs end in zeros.
Tensors scan_with_length(Node& node, const Tensor& given, Tensors row) {
  const auto states = std::ssize(row) - node.integer("num_scan_inputs");
  if (states < 0 || states >= std::ssize(row)) invalid("its num_scan_inputs is out of range");
  require_least_rank(row.back(), 1, "each row of an input that it scans");
  const Expr whole = row.back().shape[0];
  const Expr read = node.one_size(given, "each of its sequence_lens");
  const Reason reason{"it scans {} steps of {}", {read, whole}};
  const Expr length = node.builder.require_extent(read, reason);
  for (Tensor& input : std::span(row).subspan(states)) {
    require_least_rank(input, 1, "each row of an input that it scans");
    node.facts.require(input.shape[0] - length, reason);
    input = narrow(node, input, 0, 0, length);
  }
  Tensors results = scan_operands(node, row);
  for (Tensor& output : std::span(results).subspan(states)) {
    const Tensor zeros = node.builder.compute(with(output.shape, 0, whole), [&](const Indices&) {
      return tensor::constant_bits(output.type, 0);
    });
    output = node.builder.insert(zeros, output, Indices(output.rank(), 0));
  }
  return results;
}

void scan(Node& node) {
  const bool has_batch = node.opset < 9;
  const bool has_lengths = has_batch && node.has_input(0);
  Tensors operands;
  for (int i = has_batch && !has_lengths ? 1 : 0; i < node.input_count(); ++i) {
    operands.push_back(node.input(i));
    if (has_batch) require_least_rank(operands.back(), 1, "each input");
  }
  if (operands.empty()) invalid("it has nothing to scan");
  const auto one_row = [&](const Tensors& row) {
    return has_lengths ? scan_with_length(node, row[0], {row.begin() + 1, row.end()})
                       : scan_operands(node, row);
  };
  for (const Tensor& result :
       has_batch ? scan_first_axis(node, {}, operands, one_row) : one_row(operands)) {
    node.produce(result);
  }
}

}  // namespace

Expr read_condition(Node& node, const Tensor& condition) {
  if (condition.type != DType::boolean) {
    invalid("its condition must be bool, not {}", onnx_name(condition.type));
  }
  return condition_of(node.one_size(condition, "its condition"));
}

void flatten(Node& node, const Operand& operand, Tensors& tensors) {
  if (const auto* value = std::get_if<tensor::Value>(&operand)) {
    tensors.push_back(node.builder.get(*value));
  } else if (const auto* sequence = std::get_if<Sequence>(&operand)) {
    for (const tensor::Value element : *sequence) tensors.push_back(node.builder.get(element));
  } else if (std::holds_alternative<Maps>(operand)) {
    unsupported("a subgraph cannot give a sequence of maps");
  }
}

Operand unflatten(const Operand& model, std::span<const Tensor>& tensors) {
  const auto next = [&] { return std::exchange(tensors, tensors.subspan(1))[0].value; };
  Operand result = model;
  if (auto* value = std::get_if<tensor::Value>(&result)) *value = next();
  if (auto* sequence = std::get_if<Sequence>(&result)) std::ranges::generate(*sequence, next);
  return result;
}

bool same_form(const Operand& a, const Operand& b) {
  const auto* list = std::get_if<Sequence>(&a);
  return a.index() == b.index() &&
         (list == nullptr || list->size() == std::get<Sequence>(b).size());
}

Operators control_operators() { return {{"If", conditional}, {"Loop", loop}, {"Scan", scan}}; }

}  // namespace anyshape::onnx
