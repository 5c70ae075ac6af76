#include "random_schedule.h"

#include "random_steps.h"

namespace anyshape::testing {

schedule::Schedule random_schedule(const tensor::Function& group, Random& random,
                                   std::string& steps) {
  schedule::Schedule schedule(group);
  for (tensor::Value stage = schedule.result(); group[stage].kind == tensor::OpKind::compute;
       --stage) {
    RandomSteps chosen(schedule, stage, random, steps, false);
    if (chosen.loops().empty()) schedule.outermost_unit_loop(stage);
    chosen.divide(random.below(4));
    chosen.arrange();
    chosen.accumulate();
    const schedule::Loop first = chosen.loops()[0];
    if (stage != schedule.result()) {
      chosen.place();
    } else if (!chosen.variable(first).reduces && !chosen.variable(first).is_static() &&
               random.one_in(2)) {
      schedule.bind_tasks(first);
      chosen.note("bind_tasks", {first});
    }
  }
  return schedule;
}

}  // namespace anyshape::testing
