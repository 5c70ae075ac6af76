// Sequences and optionals. A sequence of known length is a list of tensors, and an optional is
// whatever it holds.

#include "onnx/operators/control/sequence.h"

#include "onnx/control/control_flow.h"
#include "onnx/operators/tensor/permute.h"

namespace anyshape::onnx {
namespace {

constexpr int64_t longest_sequence = 4096;

bool is_open(const Node& node) { return std::holds_alternative<OpenSequence>(node.operand(0)); }

/// The open sequence at input 0, which is about to be read.
Stretch whole_input(Node& node) {
  const OpenSequence sequence = as_open(node, node.operand(0));
  if (sequence.continues != nullptr) throw ReadsGrowingSequence{sequence.continues};
  return merge(node, sequence.stretches);
}

/// The position at input 1, counted from the front of `length` elements.
Expr element_position(Node& node, const Expr& length) {
  const Expr given = node.size_input(1, "its position");
  const Reason outside{"position {} is outside a sequence of {}", {given, length}};
  node.facts.require(given + length, outside);
  node.facts.require(length - 1 - given, outside);
  return node.builder.name_size(sym::select(given, given, given + length), any_size);
}

/// The known position at `input` counted from the front, which may be at most `last`.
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
  if (is_open(node)) {
    const Stretch all = whole_input(node);
    return node.produce(element_at(node, all, element_position(node, length_of(node, all))));
  }
  const Sequence sequence = node.sequence_input(0);
  const Expr position = element_position(node, std::ssize(sequence));
  node.produce(choose_among(node.builder, position, 0, std::ssize(sequence) - 1, [&](int64_t at) {
    return Tensors{node.builder.get(sequence[at])};
  })[0]);
}

void sequence_insert(Node& node) {
  if (is_open(node) && !node.has_input(2)) {
    OpenSequence sequence = as_open(node, node.operand(0));
    sequence.stretches.push_back(stretch_of(node, node.input(1)));
    return node.produce_operand(sequence);
  }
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
  const Expr length =
      is_open(node) ? length_of(node, whole_input(node)) : std::ssize(node.sequence_input(0));
  node.produce(integer_tensor(node, {}, {length}));
}

void concat_from_sequence(Node& node) {
  const int64_t axis = node.integer("axis");
  const bool is_new = node.flag("new_axis");
  if (is_open(node)) {
    const Stretch all = whole_input(node);
    const int rank = element_rank(node, all) + (is_new ? 1 : 0);
    return node.produce(join_elements(node, all, normalize_axis(axis, rank), is_new));
  }
  Tensors operands;
  for (const tensor::Value value : node.sequence_input(0)) {
    operands.push_back(node.builder.get(value));
  }
  node.produce(is_new ? stack(node, operands, axis) : concatenate(node, operands, axis));
}

/// Pieces of `length` along `axis`, of which the last may be shorter, however many they are.
Stretch cut_at_run_time(Node& node, const Tensor& x, int axis, const Expr& length,
                        bool keeps_axis) {
  if (length == 1) {
    const Tensor pieces = move_axis(node, x, axis, 0);
    return {keeps_axis ? insert_axes(node, pieces, {axis + 1}).value : pieces.value};
  }
  const Expr count = sym::ceil_div(x.shape[axis], length);
  const Tensors cut = repeat(node.builder, count, {}, [&](const Expr& iteration, const Tensors&) {
    const Expr rest =
        node.builder.name_size(sym::min(x.shape[axis] - iteration * length, length), any_size);
    const Tensor piece = narrow(node, x, axis, iteration * length, rest);
    return Iteration{.joined = tensors_of(node, as_ragged(node, stretch_of(node, piece)))};
  });
  return {cut[0].value, cut[1].value};
}

/// A piece along `axis` for each of `lengths`, however many they are.
Stretch cut_by_lengths(Node& node, const Tensor& x, int axis, const Tensor& lengths) {
  const Expr& extent = x.shape[axis];
  // As in PyTorch's repeat_interleave. The pieces then have a shape that is known.
  if (const Scalar fill = node.builder.fill_of(lengths); fill && fill->bits == 1) {
    node.facts.require_equal(lengths.shape[0], extent, {"its lengths add up to {}, not {}"});
    return cut_at_run_time(node, x, axis, 1, true);
  }
  const auto step = [&](const Expr& iteration, const Tensors& carried) {
    const Expr start = node.builder.read_sizes(carried[0], any_size)[0];
    const Expr given = node.one_size(take(node, lengths, 0, iteration), "each length");
    const Reason reason{"it cannot cut a piece of {} at {} from {}", {given, start, extent}};
    const Expr length = node.builder.require_extent(given, reason);
    node.facts.require(extent - start - length, reason);
    const Tensor piece = narrow(node, x, axis, start, length);
    return Iteration{.carried = {integer_tensor(node, {}, {start + length})},
                     .joined = tensors_of(node, as_ragged(node, stretch_of(node, piece)))};
  };
  const Tensors cut = repeat(node.builder, lengths.shape[0], {integer_tensor(node, {}, {0})}, step);
  const Expr total = node.builder.read_sizes(cut[0], any_size)[0];
  node.facts.require(total - extent, {"its lengths add up to {}, not {}", {total, extent}});
  return {cut[1].value, cut[2].value};
}

void split_to_sequence(Node& node) {
  const Tensor x = node.input(0);
  const int axis = normalize_axis(node.integer("axis", 0), x.rank());
  const bool keeps_axis = node.flag("keepdims", true) || node.has_input(1);
  if (node.has_input(1) && node.input(1).rank() == 1 && !node.input(1).shape[0].is_constant()) {
    return node.produce_operand(
        OpenSequence{.stretches = {cut_by_lengths(node, x, axis, node.input(1))}});
  }
  Shape lengths = node.has_input(1) ? node.lengths_input(1) : Shape{1};
  if (!node.has_input(1) || node.input(1).rank() == 0) {
    const Expr length = lengths[0];
    node.facts.require(length - 1, {"it cannot make pieces of {}", {length}});
    const auto count = sym::ceil_div(x.shape[axis], length).constant();
    if (!count || *count > longest_sequence) {
      return node.produce_operand(
          OpenSequence{.stretches = {cut_at_run_time(node, x, axis, length, keeps_axis)}});
    }
    lengths.assign(*count, length);
    if (*count > 0) lengths.back() = x.shape[axis] - length * (*count - 1);
  }
  Sequence sequence;
  for (const Tensor& piece : split_lengths(node, x, axis, lengths)) {
    sequence.push_back(keeps_axis ? piece.value : take(node, piece, axis, 0).value);
  }
  node.produce_operand(sequence);
}

void sequence_map(Node& node) {
  node.ignore("body");
  const size_t length = node.sequence_input(0).size();
  std::vector<Sequence> outputs(node.output_count());
  for (size_t position = 0; position < length; ++position) {
    std::vector<Operand> arguments;
    for (int i = 0; i < node.input_count(); ++i) {
      arguments.push_back(node.operand(i));
      if (std::holds_alternative<tensor::Value>(arguments.back())) continue;
      const Sequence sequence = node.sequence_input(i);
      if (sequence.size() != length) {
        invalid("its sequences have lengths {} and {}", length, sequence.size());
      }
      arguments.back() = sequence[position];
    }
    const std::vector<Operand> results = node.call("body", arguments);
    if (results.size() < outputs.size()) invalid("its body has too few outputs");
    for (size_t i = 0; i < outputs.size(); ++i) {
      outputs[i].push_back(as_tensor(node, results[i]).value);
    }
  }
  for (Sequence& output : outputs) node.produce_operand(std::move(output));
}

void make_optional(Node& node) {
  node.ignore("type");
  node.produce_operand(node.has_input(0) ? node.operand(0) : Nothing());
}

bool has_element(const Node& node) {
  return node.has_input(0) && !std::holds_alternative<Nothing>(node.operand(0));
}

void optional_has_element(Node& node) {
  node.produce(node.builder.from_elements(
      DType::boolean, {}, {tensor::constant(DType::boolean, has_element(node) ? 1 : 0)}));
}

void optional_get_element(Node& node) {
  if (!has_element(node)) invalid("its optional is empty");
  node.produce_operand(node.operand(0));
}

}  // namespace

Operators sequence_operators() {
  return {
      {"ConcatFromSequence", concat_from_sequence},
      {"Optional", make_optional},
      {"OptionalGetElement", optional_get_element},
      {"OptionalHasElement", optional_has_element},
      {"SequenceAt", sequence_at},
      {"SequenceConstruct", sequence_construct},
      {"SequenceEmpty", sequence_empty},
      {"SequenceErase", sequence_erase},
      {"SequenceInsert", sequence_insert},
      {"SequenceLength", sequence_length},
      {"SequenceMap", sequence_map},
      {"SplitToSequence", split_to_sequence},
  };
}

}  // namespace anyshape::onnx
