#include "graph/fuse/classify.h"

#include <algorithm>

#include "graph/analysis/access.h"
#include "graph/analysis/contraction.h"
#include "graph/analysis/softmax.h"
#include "graph/fuse/strips.h"
#include "graph/select/winograd.h"
#include "tensor/groups.h"

namespace anyshape::graph {

using tensor::Function;
using tensor::GroupKind;
using tensor::Op;
using tensor::Role;
using tensor::Value;

namespace {

class Classifier {
 public:
  explicit Classifier(Function& group) : group_(group), result_(group.size() - 1) {
    for (Value value = 0; value < group.size(); ++value) {
      group[value].group_kind = GroupKind::none;
      group[value].role = Role::none;
      if (is_stage(value)) stages_.push_back(value);
    }
  }

  GroupKind classify() {
    if (stages_.size() == 1 && is_elementwise(group_[result_])) return GroupKind::map;
    if (stages_.size() == 2 && label_input_transforms(result_)) return GroupKind::winograd_input;
    if (label_winograd()) return GroupKind::winograd;

    const bool has_contractions = label_contractions();
    const bool has_one_result = tensor::results_of(group_).size() == 1;
    if (const auto anchor = has_one_result ? find_anchor() : std::nullopt) {
      if (tensor::is_contraction(group_[anchor->stage].role)) return around_contraction(*anchor);
      if (stages_.size() == (anchor->stage == result_ ? 1U : 2U)) return around_reduction(*anchor);
    }
    if (has_contractions || stages_.size() == 1) return GroupKind::generic;
    for (const Value stage : stages_) {
      if (is_reduction(stage)) group_[stage].role = Role::statistic;
    }
    return GroupKind::rows;
  }

 private:
  /// The last reduction, of which each element gives one element of the result.
  struct Anchor {
    Value stage = -1;
    bool is_permuted = false;  ///< The result has the same axes, in any order.
  };

  bool is_stage(Value value) const { return group_[value].kind == tensor::OpKind::compute; }
  bool is_reduction(Value value) const { return group_[value].reducer != tensor::Reducer::none; }

  std::optional<Anchor> find_anchor() const {
    const Value stage = is_reduction(result_) ? result_ : result_ - 1;
    if (!is_reduction(stage)) return std::nullopt;
    // A schedule gives a reduction that ends its group a copy for an epilogue.
    const auto runs = match_runs(
        group_, stage == result_ ? tensor::copy_op(group_, stage) : group_[result_], stage);
    if (!runs) return std::nullopt;
    return Anchor{stage, is_permutation(*runs)};
  }

  void label_anchor(Value stage, Role role) {
    group_[result_].role = Role::epilogue;
    group_[stage].role = role;
  }

  // Says whether there are any.
  bool label_contractions() {
    bool found = false;
    for (const Value stage : stages_) {
      if (!is_packed_contraction(group_[stage])) continue;
      found = true;
      group_[stage].role = Role::prologue_contraction;
      const Value columns = match_contraction(group_[stage])->columns->source;
      if (is_stage(columns) && !is_reduction(columns)) group_[columns].role = Role::panels;
    }
    return found;
  }

  GroupKind around_reduction(const Anchor& anchor) {
    label_anchor(anchor.stage, Role::reduction);
    const Op& op = group_[anchor.stage];
    return anchor.is_permuted && is_stencil(group_, op) && sym::product(op.shape) != 0
               ? GroupKind::stencil
               : GroupKind::reduction;
  }

  GroupKind around_contraction(const Anchor& anchor) {
    label_anchor(anchor.stage, Role::contraction);
    const Op& op = group_[anchor.stage];
    const Value columns = match_contraction(op)->columns->source;
    const bool packs = group_[columns].role == Role::panels;
    const bool has_prologue = std::ranges::any_of(
        stages_, [&](Value stage) { return stage < anchor.stage && (!packs || stage != columns); });
    if (!has_prologue) {
      return packs && anchor.is_permuted ? GroupKind::batched_contraction : GroupKind::contraction;
    }
    if (anchor.is_permuted && packs) {
      label_chain(long_axes(op.shape).size());
      const auto softmax = match_softmax_product(group_, anchor.stage);
      if (!softmax) return GroupKind::chain;
      group_[softmax->scores].role = Role::scores;
      return GroupKind::attention;
    }
    if (anchor.is_permuted && has_strips(op)) {
      label_layers();
      return GroupKind::strips;
    }
    return GroupKind::generic;
  }

  // A statistic has fewer long axes than the `rank` of the last contraction.
  void label_chain(size_t rank) {
    for (const Value stage : stages_) {
      Op& op = group_[stage];
      if (op.role != Role::none) continue;
      if (long_axes(op.shape).size() < rank) {
        op.role = Role::statistic;
      } else if (is_reduction(stage)) {
        op.role = Role::prologue_reduction;
      }
    }
  }

  void label_layers() {
    for (const Value stage : stages_) {
      Op& op = group_[stage];
      if (op.role != Role::none) continue;
      if (is_reduction(stage)) op.role = Role::prologue_reduction;
      for (const Value operand : op.operands) {
        const auto runs = is_reduction(operand) ? match_runs(group_, op, operand) : std::nullopt;
        if (runs && is_permutation(*runs)) op.role = Role::epilogue;
      }
    }
  }

  // The Winograd transform that `stage` reads, or −1.
  Value transform_before(Value stage) const {
    const std::vector<Value>& operands = group_[stage].operands;
    const auto found = std::ranges::find_if(
        operands, [&](Value operand) { return is_transform(group_[operand]); });
    return found == operands.end() ? -1 : *found;
  }

  // Says whether `second` and its operand are two transforms.
  bool label_input_transforms(Value second) {
    const Value first = second >= 0 && is_transform(group_[second]) ? transform_before(second) : -1;
    if (first < 0) return false;
    group_[first].role = Role::first_input_transform;
    group_[second].role = Role::second_input_transform;
    return true;
  }

  // Says whether the group ends a Winograd convolution.
  bool label_winograd() {
    const Value second = transform_before(result_);
    const Value first = second < 0 ? -1 : transform_before(second);
    if (first < 0 || !is_first_output_transform(group_[first])) return false;
    const std::vector<Value>& operands = group_[first].operands;
    const auto products =
        std::ranges::find_if(operands, [&](Value operand) { return is_stage(operand); });
    const auto direct = direct_path_of(group_[second]);
    if (products == operands.end() || (direct && !is_stage(direct->sums))) return false;
    label_input_transforms(transform_before(*products));
    group_[*products].role = Role::contraction;
    group_[first].role = Role::first_output_transform;
    group_[second].role = Role::second_output_transform;
    if (!direct) return true;
    group_[direct->sums].role = Role::direct_sums;
    if (const Value flag = direct->condition->source; is_stage(flag)) {
      group_[flag].role = Role::tile_flag;
      for (const Value operand : group_[flag].operands) {
        if (is_stage(operand)) group_[operand].role = Role::statistic;
      }
    }
    return true;
  }

  Function& group_;
  Value result_;
  std::vector<Value> stages_;
};

}  // namespace

void classify_group(Function& group) {
  const GroupKind kind = Classifier(group).classify();
  group.ops.back().group_kind = kind;
}

}  // namespace anyshape::graph
