#include "schedule/gpu/pieces.h"

#include <algorithm>

#include "graph/analysis/contraction.h"
#include "graph/fuse/epilogue.h"
#include "schedule/restructure.h"
#include "schedule/stages.h"

namespace anyshape::schedule::gpu {

using tensor::Function;
using tensor::Value;

std::vector<Value> contractions_of(const Function& group) {
  std::vector<Value> stages = stages_of(group);
  std::erase_if(stages, [&](Value stage) { return !graph::is_packed_contraction(group[stage]); });
  return stages;
}

Value panels_of(const Function& group, Value contraction) {
  const Value panels = graph::match_contraction(group[contraction]).value().columns->source;
  return group[panels].kind == tensor::OpKind::compute ? panels : -1;
}

Function unpacked(Function group) {
  for (std::vector<Value> left; !(left = contractions_of(group)).empty();) {
    const Value panels = panels_of(group, left[0]);
    group[left[0]].vector_axis = -1;
    if (panels >= 0) inline_stage(group, panels);
  }
  return group;
}

std::vector<graph::Group> cut(Function group, Between between) {
  const std::vector<tensor::Uses> uses = tensor::find_uses(group);
  const auto root_of = [&](Value stage) {
    return group[stage].fused_into < 0 ? stage : group[stage].fused_into;
  };
  std::vector<bool> is_open(group.size());
  is_open.back() = between == Between::with_last_contraction;
  for (Value stage = group.size(); stage-- > 0 && group[stage].body;) {
    const bool is_contraction = graph::is_packed_contraction(group[stage]);
    if (const Value panels = is_contraction ? panels_of(group, stage) : -1; panels >= 0) {
      group[panels].fused_into = root_of(stage);
    }
    if (is_contraction || group[stage].fused_into >= 0) continue;
    if (const Value anchor = graph::epilogue_anchor(group, uses, stage); anchor >= 0) {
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
  return graph::extract_groups(group);
}

}  // namespace anyshape::schedule::gpu
