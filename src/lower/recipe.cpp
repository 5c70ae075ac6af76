#include "lower/recipe.h"

#include <numeric>

#include "lower/loops.h"

namespace anyshape::lower {

Recipe recipe_of(const schedule::Scheduled& scheduled) {
  std::vector<int> memories(scheduled.schedule.group().inputs().size() + 1);
  std::iota(memories.begin(), memories.end(), 0);
  return recipe_of_parts({scheduled.family, {{scheduled.schedule, std::move(memories)}}});
}

Recipe recipe_of_parts(const schedule::Parts& parts) {
  Recipe recipe{.family = parts.family, .scratch_bytes = parts.scratch_bytes};
  for (const schedule::Part& part : parts.parts) {
    Launch launch{.condition = part.condition};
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
