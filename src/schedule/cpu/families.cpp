#include "schedule/cpu/families.h"

#include "base/error.h"
#include "schedule/cpu/rounded_attention.h"
#include "tensor/groups.h"

namespace anyshape::schedule::cpu {

using tensor::GroupKind;

const Family& family_of(const tensor::Function& group) {
  switch (tensor::kind_of(group)) {
    case GroupKind::map:
      return map_family;
    case GroupKind::stencil:
      return stencil_family;
    case GroupKind::reduction:
      return reduction_family;
    case GroupKind::rows:
    case GroupKind::generic:
      return rows_family;
    case GroupKind::contraction:
      return contraction_family;
    case GroupKind::batched_contraction:
    case GroupKind::chain:
    case GroupKind::attention:
      return chain_family;
    case GroupKind::strips:
      return strips_family;
    case GroupKind::winograd_input:
      return winograd_input_family;
    case GroupKind::winograd:
      return winograd_family;
    case GroupKind::none:
      break;
  }
  internal_error("a group is scheduled before it has a kind");
}

Scheduled schedule_group(const tensor::Function& group, const target::Target& target,
                         bool fast_precision) {
  const bool rounds = fast_precision && rounding_attention_pays(group, target);
  return apply_candidates(rounds ? rounded_attention_family : family_of(group), group, target);
}

}  // namespace anyshape::schedule::cpu
