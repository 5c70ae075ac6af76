// Control flow that is decided when compiling, and sequences of known length.

#include "onnx/operators/common.h"
#include "onnx/symbolic.h"

namespace anyshape::onnx {
namespace {

constexpr int64_t most_unrolled_turns = 256;
constexpr int64_t longest_sequence = 4096;

Tensor as_tensor(Node& node, const Operand& operand) {
  const auto* value = std::get_if<tensor::Value>(&operand);
  if (value == nullptr) invalid("its body gives a sequence where a tensor is needed");
  return node.builder.get(*value);
}

bool decide(Node& node, const Tensor& condition) {
  const auto value = as_integer(only_element(node, condition, "its condition"), node.facts);
  const sym::Answer answer = value ? node.facts.holds(*value - 1) : sym::Answer::unknown;
  if (answer == sym::Answer::unknown) node.refuse_unknown(condition, "its condition");
  return answer == sym::Answer::yes;
}

void conditional(Node& node) {
  const bool takes_then = decide(node, node.input(0));
  node.ignore(takes_then ? "else_branch" : "then_branch");
  for (Operand& result : node.call(takes_then ? "then_branch" : "else_branch", {})) {
    node.produce_operand(std::move(result));
  }
}

Tensor stack(Node& node, std::vector<Tensor> operands, int64_t axis) {
  for (Tensor& operand : operands) {
    operand = insert_axes(node, operand, {normalize_axis(axis, operand.rank() + 1)});
  }
  return concatenate(node, operands, axis);
}

void loop(Node& node) {
  node.ignore("body");
  const int64_t turns =
      node.has_input(0) ? node.integer_input(0, "its trip count") : sym::Range::highest;
  const Tensor yes =
      node.builder.from_elements(DType::boolean, {}, {tensor::constant(DType::boolean, 1)});
  // The turn, the condition, then the carried values.
  std::vector<Operand> state{yes.value, node.has_input(1) ? node.input(1).value : yes.value};
  for (int i = 2; i < node.input_count(); ++i) state.push_back(node.operand(i));
  const size_t carried = state.size() - 2;
  std::vector<std::vector<Tensor>> scans;
  for (int64_t turn = 0; turn < turns; ++turn) {
    if (node.has_input(1) && !decide(node, as_tensor(node, state[1]))) break;
    if (turn == most_unrolled_turns) {
      unsupported("only loops of at most {} turns are supported", most_unrolled_turns);
    }
    state[0] = integer_tensor(node, {}, {turn}).value;
    const std::vector<Operand> results = node.call("body", state);
    if (results.size() < carried + 1) invalid("its body has too few outputs");
    for (size_t i = 0; i <= carried; ++i) state[i + 1] = results[i];
    scans.resize(results.size() - carried - 1);
    for (size_t i = 0; i < scans.size(); ++i) {
      scans[i].push_back(as_tensor(node, results[carried + 1 + i]));
    }
  }
  for (size_t i = 0; i < carried; ++i) node.produce_operand(state[i + 2]);
  for (const std::vector<Tensor>& scan : scans) node.produce(stack(node, scan, 0));
}

/// The position at `input` counted from the front, which may be at most `last`.
int64_t position_input(Node& node, int input, const Sequence& sequence, int64_t last) {
  const int64_t given = node.has_input(input) ? node.integer_input(input, "its position") : last;
  const int64_t position = given < 0 ? given + std::ssize(sequence) : given;
  if (position < 0 || position > last) {
    invalid("position {} is outside a sequence of {}", given, sequence.size());
  }
  return position;
}

void sequence_empty(Node& node) {
  node.ignore("dtype");
  node.produce_operand(Sequence());
}

void sequence_construct(Node& node) {
  Sequence sequence;
  for (int i = 0; i < node.input_count(); ++i) {
    sequence.push_back(node.input_like(i, node.input(0)).value);
  }
  node.produce_operand(sequence);
}

void sequence_at(Node& node) {
  const Sequence sequence = node.sequence_input(0);
  node.produce_operand(sequence[position_input(node, 1, sequence, std::ssize(sequence) - 1)]);
}

void sequence_insert(Node& node) {
  Sequence sequence = node.sequence_input(0);
  const int64_t position = position_input(node, 2, sequence, std::ssize(sequence));
  sequence.insert(sequence.begin() + position, node.input(1).value);
  node.produce_operand(sequence);
}

void sequence_erase(Node& node) {
  Sequence sequence = node.sequence_input(0);
  sequence.erase(sequence.begin() + position_input(node, 1, sequence, std::ssize(sequence) - 1));
  node.produce_operand(sequence);
}

void sequence_length(Node& node) {
  node.produce(integer_tensor(node, {}, {std::ssize(node.sequence_input(0))}));
}

void concat_from_sequence(Node& node) {
  std::vector<Tensor> operands;
  for (const tensor::Value value : node.sequence_input(0)) {
    operands.push_back(node.builder.get(value));
  }
  const int64_t axis = node.integer("axis");
  node.produce(node.flag("new_axis") ? stack(node, operands, axis)
                                     : concatenate(node, operands, axis));
}

/// Pieces of `length`, of which the last may be shorter.
Shape even_lengths(Node& node, const Expr& extent, const Expr& length) {
  node.facts.require(length - 1, {"it cannot make pieces of {}", {length}});
  const auto count = sym::ceil_div(extent, length).constant();
  if (!count) unsupported("the number of pieces must be known when compiling; use --fix-dim");
  if (*count > longest_sequence) unsupported("it makes more than {} pieces", longest_sequence);
  Shape lengths(*count, length);
  if (*count > 0) lengths.back() = extent - length * (*count - 1);
  return lengths;
}

void split_to_sequence(Node& node) {
  const Tensor x = node.input(0);
  const int axis = normalize_axis(node.integer("axis", 0), x.rank());
  const bool keeps_axis = node.flag("keepdims", true) || node.has_input(1);
  Shape lengths = node.has_input(1) ? node.sizes_input(1, "its lengths") : Shape{1};
  if (!node.has_input(1) || node.input(1).rank() == 0) {
    lengths = even_lengths(node, x.shape[axis], lengths[0]);
  }
  Sequence sequence;
  for (const Tensor& piece : split_lengths(node, x, axis, lengths)) {
    sequence.push_back(keeps_axis ? piece.value : take(node, piece, axis, 0).value);
  }
  node.produce_operand(sequence);
}

}  // namespace

Operators control_operators() {
  return {
      {"ConcatFromSequence", concat_from_sequence},
      {"If", conditional},
      {"Loop", loop},
      {"SequenceAt", sequence_at},
      {"SequenceConstruct", sequence_construct},
      {"SequenceEmpty", sequence_empty},
      {"SequenceErase", sequence_erase},
      {"SequenceInsert", sequence_insert},
      {"SequenceLength", sequence_length},
      {"SplitToSequence", split_to_sequence},
  };
}

}  // namespace anyshape::onnx
