#include "schedule/cpu/families.h"

namespace anyshape::schedule::cpu {

Scheduled schedule_group(tensor::Function group, const target::Target& target) {
  if (auto scheduled = schedule_winograd(group, target)) return std::move(*scheduled);
  if (auto scheduled = schedule_chain(group, target)) return std::move(*scheduled);
  if (auto scheduled = schedule_strips(group, target)) return std::move(*scheduled);
  if (auto scheduled = schedule_contraction(group, target)) return std::move(*scheduled);
  if (auto scheduled = schedule_stencil(group, target)) return std::move(*scheduled);
  return schedule_rows(std::move(group), target);
}

}  // namespace anyshape::schedule::cpu
