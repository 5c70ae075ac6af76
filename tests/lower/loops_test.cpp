#include "nest.h"

namespace anyshape::lower {
namespace {

using schedule::Loop;
using schedule::Schedule;
using schedule::Split;
using schedule::Tail;

constexpr std::string_view row = R"(
%0 = input "x" f32[n]
%1 = compute f32[n] -%0[i0]
)";

constexpr std::string_view image = R"(
%0 = input "x" f32[h, w]
%1 = compute f32[h, w] -%0[i0, i1]
)";

TEST(Loops, FollowTheStridesOfTheResultAndSkipAxesOfLengthOne) {
  Schedule schedule = schedule_of(R"(
%0 = input "x" f32[h, 1, w]
%1 = compute f32[h, 1, w] strides[1, 1, h] -%0[i0, 0, i2]
)");
  EXPECT_EQ(nest_of(schedule), R"(
kernel kernel(x: f32, out: f32; w, h) {
  for out.i2 in w {
    for out.i0 in h {
      out[h*out.i2 + out.i0] = -x[out.i0*w + out.i2]
    }
  }
}
)");
}

TEST(Loops, AreReordered) {
  Schedule schedule = schedule_of(image);
  schedule.reorder({Schedule::axis(1, 1), Schedule::axis(1, 0)});
  EXPECT_EQ(nest_of(schedule), R"(
kernel kernel(x: f32, out: f32; w, h) {
  for out.i1 in w {
    for out.i0 in h {
      out[out.i0*w + out.i1] = -x[out.i0*w + out.i1]
    }
  }
}
)");
}

TEST(Loops, MergeWithoutDivisionWhereMemoryRunsOn) {
  Schedule schedule = schedule_of(image);
  schedule.bind_tasks(schedule.merge(schedule.loops(1)));
  EXPECT_EQ(nest_of(schedule), R"(
kernel kernel(x: f32, out: f32; h, w) {
  for out.m2 in h*w task {
    out[out.m2] = -x[out.m2]
  }
}
)");
}

TEST(Loops, MergeWithDivisionWhereItDoesNot) {
  Schedule schedule = schedule_of(image);
  schedule.merge({Schedule::axis(1, 1), Schedule::axis(1, 0)});
  EXPECT_EQ(nest_of(schedule), R"(
kernel kernel(x: f32, out: f32; h, w) {
  for out.m2 in h*w {
    out[w*(out.m2%h) + out.m2/h] = -x[w*(out.m2%h) + out.m2/h]
  }
}
)");
}

TEST(Tails, GuardShortensASerialLoop) {
  Schedule schedule = schedule_of(row);
  schedule.split(Schedule::axis(1, 0), 4, Tail::guard);
  EXPECT_EQ(nest_of(schedule), R"(
kernel kernel(x: f32, out: f32; n) {
  for out.i0o in (n + 3)/4 {
    let out.i0i.n = min(n - 4*out.i0o, 4)
    for out.i0i in out.i0i.n {
      out[out.i0i + 4*out.i0o] = -x[out.i0i + 4*out.i0o]
    }
  }
}
)");
}

TEST(Tails, GuardMasksAVector) {
  Schedule schedule = schedule_of(row);
  schedule.vectorize(schedule.split(Schedule::axis(1, 0), 4, Tail::guard).inner);
  EXPECT_EQ(nest_of(schedule), R"(
kernel kernel(x: f32, out: f32; n) {
  for out.i0o in (n + 3)/4 {
    let out.i0i.n = min(n - 4*out.i0o, 4)
    for out.i0i in 4 vector {
      out[out.i0i + 4*out.i0o] = -x[out.i0i + 4*out.i0o if out.i0i < out.i0i.n] if out.i0i < out.i0i.n
    }
  }
}
)");
}

TEST(Tails, PeelLeavesTheMainBodyUnguarded) {
  Schedule schedule = schedule_of(row);
  schedule.vectorize(schedule.split(Schedule::axis(1, 0), 4, Tail::peel).inner);
  EXPECT_EQ(nest_of(schedule), R"(
kernel kernel(x: f32, out: f32; n) {
  for out.i0o in n/4 {
    for out.i0i in 4 vector {
      out[out.i0i + 4*out.i0o] = -x[out.i0i + 4*out.i0o]
    }
  }
  if n%4 >= 1 {
    let out.i0i.n = n%4
    for out.i0i in 4 vector {
      out[out.i0i + 4*(n/4)] = -x[out.i0i + 4*(n/4) if out.i0i < out.i0i.n] if out.i0i < out.i0i.n
    }
  }
}
)");
}

TEST(Tails, PeelBranchesInsideATask) {
  Schedule schedule = schedule_of(row);
  const Split vectors = schedule.split(Schedule::axis(1, 0), 4, Tail::peel);
  schedule.bind_tasks(vectors.outer);
  schedule.vectorize(vectors.inner);
  EXPECT_EQ(nest_of(schedule), R"(
kernel kernel(x: f32, out: f32; n) {
  for out.i0o in (n + 3)/4 task {
    if 4*out.i0o < n - 3 {
      for out.i0i in 4 vector {
        out[out.i0i + 4*out.i0o] = -x[out.i0i + 4*out.i0o]
      }
    } else {
      let out.i0i.n = n%4
      for out.i0i in 4 vector {
        out[out.i0i + 4*out.i0o] = -x[out.i0i + 4*out.i0o if out.i0i < out.i0i.n] if out.i0i < out.i0i.n
      }
    }
  }
}
)");
}

TEST(Tails, EveryGivesEachLengthABody) {
  Schedule schedule = schedule_of(row);
  schedule.unroll(schedule.split(Schedule::axis(1, 0), 3, Tail::every).inner);
  EXPECT_EQ(nest_of(schedule), R"(
kernel kernel(x: f32, out: f32; n) {
  for out.i0o in n/3 {
    for out.i0i in 3 unrolled {
      out[out.i0i + 3*out.i0o] = -x[out.i0i + 3*out.i0o]
    }
  }
  if n%3 >= 1 {
    if n%3 >= 2 {
      for out.i0i in 2 unrolled {
        out[out.i0i + 3*(n/3)] = -x[out.i0i + 3*(n/3)]
      }
    } else {
      out[3*(n/3)] = -x[3*(n/3)]
    }
  }
}
)");
}

TEST(Tails, NameALengthAgainAfterALoopOfOneIteration) {
  Schedule schedule = schedule_of(R"(
symbol n in [1, 4]
%0 = input "x" f32[n, k]
%1 = compute f32[n] sum[k] %0[i0, r0]
)");
  const Split rows = schedule.split(Schedule::axis(1, 0), 4);
  schedule.reorder({schedule.reduction_axis(1, 0), rows.outer, rows.inner});
  EXPECT_EQ(nest_of(schedule), R"(
kernel kernel(x: f32, out: f32; n in [1, 4], k) {
  if 0 >= 0 {
    let out.i0i.n = n
    for out.i0i in out.i0i.n {
      out[out.i0i] = 0.0
    }
  }
  for out.r0 in k {
    let out.i0i.n = n
    for out.i0i in out.i0i.n {
      out[out.i0i] += x[k*out.i0i + out.r0]
    }
  }
}
)");
}

TEST(Tails, VanishWhereTheFactorDivides) {
  Schedule schedule = schedule_of(R"(
%0 = input "x" f32[n, 8]
%1 = compute f32[n, 8] -%0[i0, i1]
)");
  schedule.vectorize(schedule.split(schedule.merge(schedule.loops(1)), 4, Tail::peel).inner);
  EXPECT_EQ(nest_of(schedule), R"(
kernel kernel(x: f32, out: f32; n) {
  for out.m2o in 2*n {
    for out.m2i in 4 vector {
      out[out.m2i + 4*out.m2o] = -x[out.m2i + 4*out.m2o]
    }
  }
}
)");
}

TEST(Loops, PrefetchAtTheStartOfAnIteration) {
  Schedule schedule = schedule_of(image);
  const Loop y = Schedule::axis(1, 0);
  schedule.prefetch(y, 0, (schedule.position(y) + 1) * sym::symbol("w"));
  EXPECT_EQ(nest_of(schedule), R"(
kernel kernel(x: f32, out: f32; h, w) {
  for out.i0 in h {
    prefetch x[out.i0*w + w]
    for out.i1 in w {
      out[out.i0*w + out.i1] = -x[out.i0*w + out.i1]
    }
  }
}
)");
}

}  // namespace
}  // namespace anyshape::lower
