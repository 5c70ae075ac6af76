#include "lower/lower.h"
#include "nest.h"
#include "sym/text.h"

namespace anyshape::lower {
namespace {

using schedule::Schedule;
using schedule::Split;

std::string launch_of(const Schedule& schedule) {
  const Lowered lowered = lower(schedule);
  kernel::verify(lowered.kernel);
  std::string text = "\n" + kernel::to_string(lowered.kernel);
  for (size_t i = 0; i < lowered.kernel.scalars.size(); ++i) {
    text += lowered.kernel.scalars[i].name() + " = " +
            sym::to_string(lowered.arguments.scalars[i]) + "\n";
  }
  return text + sym::to_string(lowered.tasks) + " tasks\n";
}

TEST(Arguments, AreWhateverTheHostCanWorkOut) {
  Schedule schedule = schedule_of(R"(
%0 = input "x" f32[n]
%1 = compute f32[(n + 1)/2] %0[2*i0]
)");
  const sym::Expr threads = sym::symbol("threads");
  const Split pieces = schedule.split(Schedule::axis(1, 0), schedule.parameter(threads, 100));
  schedule.bind_tasks(pieces.outer);
  EXPECT_EQ(launch_of(schedule), R"(
kernel kernel(x: f32, out: f32; a0, a1 in [1, inf], a2) {
  for out.i0o in a0 task {
    let out.i0i.n = min(-a1*out.i0o + a2, a1)
    for out.i0i in out.i0i.n {
      out[a1*out.i0o + out.i0i] = x[2*a1*out.i0o + 2*out.i0i]
    }
  }
}
a0 = ((n + 1)/2 + max(min(threads, 100), 1) - 1)/max(min(threads, 100), 1)
a1 = max(min(threads, 100), 1)
a2 = (n + 1)/2
((n + 1)/2 + max(min(threads, 100), 1) - 1)/max(min(threads, 100), 1) tasks
)");
}

TEST(Arguments, LeaveADivisionThatCouldBeByZeroToTheKernel) {
  Schedule schedule = schedule_of(R"(
%0 = input "x" f32[n, m]
%1 = compute i64[m] index(n/m + i0)
)");
  EXPECT_EQ(launch_of(schedule), R"(
kernel kernel(x: f32, out: i64; a0, a1) {
  for out.i0 in a0 {
    out[out.i0] = index(out.i0 + a1/a0)
  }
}
a0 = m
a1 = n
1 tasks
)");
}

}  // namespace
}  // namespace anyshape::lower
