#include "lower/recipe.h"

#include "lower/loops.h"

namespace anyshape::lower {

Recipe recipe_of(const schedule::Scheduled& scheduled) {
  Launch launch{.kernel = generate_loops(scheduled.schedule),
                .parameters = scheduled.schedule.parameters()};
  const int count = launch.kernel.argument_count();
  for (int memory = 0; memory < count; ++memory) {
    launch.operands.push_back({.memory = memory, .is_written = memory == count - 1});
  }
  return {scheduled.family, {std::move(launch)}};
}

}  // namespace anyshape::lower
