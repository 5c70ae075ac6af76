#include "lower/recipe.h"

#include "lower/loops.h"

namespace anyshape::lower {

Recipe recipe_of(const schedule::Scheduled& scheduled) {
  Recipe recipe{.family = scheduled.family};
  for (const schedule::ScratchBlock& block : scheduled.scratch) {
    recipe.scratch_bytes.push_back(sym::select(block.condition.margin(), block.bytes, 0));
  }
  for (const schedule::Part& part : scheduled.parts) {
    Launch launch{.kernel = generate_loops(part.schedule),
                  .parameters = part.schedule.parameters(),
                  .condition = part.condition.margin()};
    const auto inputs = std::ssize(part.schedule.group().inputs());
    for (const int memory : part.memories) {
      launch.operands.push_back(
          {.memory = memory, .is_written = std::ssize(launch.operands) >= inputs});
    }
    recipe.launches.push_back(std::move(launch));
  }
  return recipe;
}

}  // namespace anyshape::lower
