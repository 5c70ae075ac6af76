#include "graph/fuse/epilogue.h"

#include <algorithm>

#include "graph/analysis/access.h"
#include "graph/analysis/contraction.h"

namespace anyshape::graph {

tensor::Value epilogue_anchor(const tensor::Function& function,
                              const std::vector<tensor::Uses>& uses, tensor::Value value) {
  tensor::Value best = -1;
  for (const tensor::Value operand : function[value].operands) {
    const tensor::Op& producer = function[operand];
    if (producer.reducer == tensor::Reducer::none || uses[operand].only_user() != value) continue;
    const auto runs = match_runs(function, function[value], operand);
    if (runs && (is_packed_contraction(producer) ||
                 (is_stencil(function, producer) && is_permutation(*runs)))) {
      best = std::max(best, operand);
    }
  }
  return best;
}

}  // namespace anyshape::graph
