#include "schedule/gpu/families.h"

#include "base/error.h"
#include "tensor/groups.h"

namespace anyshape::schedule::gpu {

using tensor::GroupKind;

const Family& family_of(const tensor::Function& group) {
  switch (tensor::kind_of(group)) {
    case GroupKind::map:
      return map_family;
    case GroupKind::stencil:
    case GroupKind::reduction:
      return reduction_family;
    case GroupKind::rows:
    case GroupKind::winograd_input:
      return rows_family;
    case GroupKind::contraction:
    case GroupKind::batched_contraction:
      return contraction_family;
    case GroupKind::attention:
      return chain_family;
    case GroupKind::chain:
      return tensor::find_stage(group, tensor::Role::prologue_contraction) >= 0 ? chain_family
                                                                                : generic_family;
    case GroupKind::strips:
    case GroupKind::winograd:
    case GroupKind::generic:
      return generic_family;
    case GroupKind::none:
      break;
  }
  internal_error("a group is scheduled before it has a kind");
}

Scheduled schedule_group(const tensor::Function& group, const target::Target& target) {
  if (sym::product(group.ops.back().shape) == 0) return named("map", Scheduled(group));
  return apply_candidates(family_of(group), group, target);
}

}  // namespace anyshape::schedule::gpu
