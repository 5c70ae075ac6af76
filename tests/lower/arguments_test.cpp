#include <fmt/format.h>
#include "ir_text/parse_kernel.h"
#include "lower/loops.h"
#include "lower/lower.h"
#include "nest.h"
#include "sym/text.h"

namespace anyshape::lower {
namespace {

using schedule::Schedule;
using schedule::Split;

std::string launch_of(const Schedule& schedule) {
  const Lowered lowered = finish(generate_loops(schedule), schedule.parameters());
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

// Takes the kernel's scalars for the model's sizes.
std::string signature_on_gpu(const std::string& sizes, const std::string& body) {
  const Lowered lowered = finish(kernel::parse_kernel(fmt::format(
      "kernel k(x: device f32, ids: device i64; {}) threads 8 {{ for t in 8 thread {{ {} }} }}",
      sizes, body)));
  kernel::verify(lowered.kernel);
  const std::vector<DType> types = kernel::scalar_types(lowered.kernel);
  std::string text;
  for (size_t i = 0; i < types.size(); ++i) {
    text +=
        fmt::format("{} {}; ", short_name(types[i]), sym::to_string(lowered.arguments.scalars[i]));
  }
  return text;
}

TEST(Arguments, OfAGpuAreAsNarrowAsTheirBounds) {
  EXPECT_EQ(signature_on_gpu("a in [1, 200], b in [-3, 100], c in [0, 512], d in [-200, 0], e, f",
                             "x[a + b + c + d + e + f%16 + subgroup] = 0.0"),
            "u8 a; i8 b; u16 c; i16 d; i32 e; u8 f%16; ");
}

TEST(Arguments, OfAGpuHave64BitsOnlyAsDataThatNeedsThem) {
  EXPECT_EQ(signature_on_gpu("n", "x[t] = 1.0 / f32(index(n))"), "i32 n; ");
  EXPECT_EQ(signature_on_gpu("n", "ids[t] = index(n)"), "i64 n; ");
  EXPECT_EQ(signature_on_gpu("n", "ids[t] = index(n) if t < n"), "i32 n; ");
  EXPECT_EQ(signature_on_gpu("start in [-inf, inf]", "x[t] = f32(index(start + t))"),
            "i64 start; ");
}

TEST(Arguments, LetGpuKernelsOfDifferentBoundsBeOne) {
  const auto text_up_to = [](int most) {
    return kernel::to_string(
        finish(kernel::parse_kernel(fmt::format("kernel k(x: device f32; n in [0, {}]) threads 8 "
                                                "{{ for t in 8 thread {{ x[t + n] = 0.0 }} }}",
                                                most)))
            .kernel);
  };
  EXPECT_EQ(text_up_to(512), text_up_to(4096));
}

}  // namespace
}  // namespace anyshape::lower
