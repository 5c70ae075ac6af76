#include "lower/recipe.h"

#include "lower/loops.h"

namespace anyshape::lower {

Recipe recipe_of(const schedule::Scheduled& scheduled) {
  Recipe recipe{.family = scheduled.family};
  for (const schedule::ScratchBlock& block : scheduled.scratch) {
    recipe.scratch_bytes.push_back(sym::select(block.condition.margin(), block.bytes, 0));
  }
  for (const schedule::Part& part : scheduled.parts) {
    Launch launch{.condition = part.condition.margin()};
    if (const auto* schedule = std::get_if<schedule::Schedule>(&part.kernel)) {
      launch.kernel = generate_loops(*schedule);
      launch.parameters = schedule->parameters();
    } else {
      launch.kernel = std::get<kernel::Kernel>(part.kernel);
    }
    for (const int memory : part.memories) launch.operands.push_back({memory});
    launch.operands.back().is_written = true;
    recipe.launches.push_back(std::move(launch));
  }
  return recipe;
}

}  // namespace anyshape::lower
