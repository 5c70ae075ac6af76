#include "schedule/gpu/pieces.h"

#include <algorithm>

#include "graph/analysis/contraction.h"
#include "graph/fuse/classify.h"
#include "graph/fuse/epilogue.h"
#include "schedule/gpu/families.h"
#include "schedule/gpu/kernels.h"
#include "schedule/restructure.h"
#include "schedule/stages.h"

namespace anyshape::schedule::gpu {

using tensor::Function;
using tensor::Role;
using tensor::Value;

namespace {

// The earliest packed contraction, or −1.
Value first_contraction(const Function& group) {
  for (const Value stage : stages_of(group)) {
    if (tensor::is_contraction(group[stage].role)) return stage;
  }
  return -1;
}

// The stage that packs the columns of `contraction`, or −1 if they come packed.
Value panels_of(const Function& group, Value contraction) {
  const Value columns = graph::match_contraction(group[contraction]).value().columns->source;
  return group[columns].role == Role::panels ? columns : -1;
}

std::vector<Configuration> candidates(const Function& group, const target::Target& /*target*/) {
  if (first_contraction(group) < 0) return {{Method::plain}};
  return {{cut(group, Between::together).size() > 1 ? Method::cut : Method::unpacked}};
}

Scheduled apply(Function group, const Configuration& configuration, const target::Target& target) {
  switch (configuration.method) {
    case Method::plain:
      return {"plain", schedule_plain(std::move(group))};
    case Method::unpacked:
      return named("contraction", schedule_unpacked(std::move(group), target));
    default:
      return named("contraction", schedule_cut(group, Between::together, target));
  }
}

}  // namespace

const Family generic_family{candidates, apply};

Function unpacked(Function group) {
  for (Value stage = first_contraction(group); stage >= 0; stage = first_contraction(group)) {
    const Value panels = panels_of(group, stage);
    tensor::Op& op = group[stage];
    op.vector_axis = -1;
    op.role = op.role == Role::contraction ? Role::reduction : Role::prologue_reduction;
    if (panels >= 0) inline_stage(group, panels);
  }
  return group;
}

Scheduled schedule_unpacked(Function group, const target::Target& target) {
  group = unpacked(std::move(group));
  graph::classify_group(group);
  return schedule_group(group, target);
}

std::vector<graph::Group> cut(Function group, Between between) {
  const std::vector<tensor::Uses> uses = tensor::find_uses(group);
  const auto root_of = [&](Value stage) {
    return group[stage].fused_into < 0 ? stage : group[stage].fused_into;
  };
  // For the result of each piece, whether the stages that only it needs join it.
  std::vector<bool> is_open(group.size());
  is_open.back() = between == Between::with_last_contraction;
  for (Value stage = group.size(); stage-- > 0 && group[stage].body;) {
    const bool is_contraction = tensor::is_contraction(group[stage].role);
    if (const Value panels = is_contraction ? panels_of(group, stage) : -1; panels >= 0) {
      group[panels].fused_into = root_of(stage);
    }
    if (is_contraction || group[stage].fused_into >= 0) continue;
    if (const Value anchor = graph::epilogue_anchor(group, uses, stage);
        anchor >= 0 && !group[anchor].is_also_stored) {
      group[anchor].fused_into = stage;
      continue;
    }
    const std::vector<Value>& users = uses[stage].users;
    const Value root = users.empty() ? stage : root_of(users[0]);
    if (is_open[root] &&
        std::ranges::all_of(users, [&](Value user) { return root_of(user) == root; })) {
      group[stage].fused_into = root;
    } else {
      is_open[stage] = between != Between::apart;
    }
  }
  return extract_pieces(group);
}

Scheduled schedule_cut(const Function& group, Between between, const target::Target& target) {
  return in_sequence(group, cut(group, between), [&](const Function& piece, bool /*is_last*/) {
    return schedule_group(piece, target);
  });
}

}  // namespace anyshape::schedule::gpu
