// If. What is decided when compiling leaves no trace in the function.

#include <algorithm>
#include <map>
#include <utility>

#include "onnx/operators/control/control.h"
#include "onnx/operators/control/sequence.h"

namespace anyshape::onnx {
namespace {

/// Of an output of an If that either branch gives as a sequence whose length the run decides. It
/// leaves both as one ragged stretch.
struct OpenOutput {
  const void* continues = nullptr;
  DType type = DType::f32;
  int rank = -1;  ///< Of its tensors, or −1 if neither branch gives any.
};

/// Learns the outputs' forms from a branch, and turns them into the tensors that leave it.
class BranchOutputs {
 public:
  explicit BranchOutputs(Node& node) : node_(node) {}

  /// False if it has learned something that the tensors of an earlier call do not follow.
  bool is_settled() const { return is_settled_; }
  bool agree() const { return std::ranges::equal(earlier_, latest_, same_form); }
  void start_again() { is_settled_ = true; }

  Tensors call(std::string_view branch) {
    earlier_ = std::exchange(latest_, node_.call(branch, {}));
    Tensors tensors;
    for (size_t i = 0; i < latest_.size(); ++i) {
      const auto* sequence = std::get_if<OpenSequence>(&latest_[i]);
      if (sequence != nullptr && open_.try_emplace(i, sequence->continues).second)
        is_settled_ = false;
      if (const auto found = open_.find(i); found != open_.end()) {
        add_open(as_open(node_, std::exchange(latest_[i], OpenSequence())), found->second, tensors);
      } else {
        flatten(node_, latest_[i], tensors);
      }
    }
    return tensors;
  }

  void produce(std::span<const Tensor> results) {
    for (size_t i = 0; i < latest_.size(); ++i) {
      const auto found = open_.find(i);
      if (found == open_.end()) {
        node_.produce_operand(unflatten(latest_[i], results));
        continue;
      }
      OpenSequence sequence{.continues = found->second.continues};
      if (found->second.rank >= 0) {
        sequence.stretches = {{results[0].value, results[1].value}};
        results = results.subspan(2);
      }
      node_.produce_operand(std::move(sequence));
    }
  }

 private:
  void add_open(const OpenSequence& sequence, OpenOutput& output, Tensors& tensors) {
    if (sequence.continues != output.continues) {
      throw ReadsGrowingSequence{sequence.continues != nullptr ? sequence.continues
                                                               : output.continues};
    }
    if (sequence.stretches.empty()) {
      if (output.rank < 0) return;
      tensors.push_back(node_.builder.from_elements(output.type, {0}, {}));
      tensors.push_back(node_.builder.from_elements(DType::i64, {0, output.rank}, {}));
      return;
    }
    const Stretch all = as_ragged(node_, merge(node_, sequence.stretches));
    if (output.rank < 0) {
      output = {output.continues, node_.builder.get(all.elements).type, element_rank(node_, all)};
      is_settled_ = false;
    } else if (output.rank != element_rank(node_, all)) {
      unsupported("a sequence whose length the run decides must hold tensors of one rank");
    }
    std::ranges::copy(tensors_of(node_, all), std::back_inserter(tensors));
  }

  Node& node_;
  std::vector<Operand> earlier_;
  std::vector<Operand> latest_;
  std::map<size_t, OpenOutput> open_;
  bool is_settled_ = true;
};

}  // namespace

void conditional(Node& node) {
  const Tensor flag = node.input(0);
  const Expr condition = read_condition(node, flag);
  node.ignore("then_branch");
  node.ignore("else_branch");
  const auto take_branch = [&](bool takes_then) {
    for (Operand& result : node.call(takes_then ? "then_branch" : "else_branch", {})) {
      node.produce_operand(std::move(result));
    }
  };
  if (const sym::Answer answer = node.facts.holds(condition); answer != sym::Answer::unknown) {
    return take_branch(answer == sym::Answer::yes);
  }

  BranchOutputs outputs(node);
  do {
    outputs.start_again();
    const auto results = try_branch(
        node.builder, condition, [&] { return outputs.call("then_branch"); },
        [&] { return outputs.call("else_branch"); },
        [&] { return outputs.is_settled() && outputs.agree(); });
    if (results) return outputs.produce(*results);
  } while (!outputs.is_settled());
  // An input that is a flag is better made a constant, which the caller can also do ahead of time.
  if (!outputs.agree() || node.comes_from_lists(flag)) {
    node.refuse_unknown(flag, "its branches differ in rank or length, so its condition");
  }
  take_branch(node.guess(condition));
}

}  // namespace anyshape::onnx
