#include "base/error.h"
#include "nest.h"

namespace anyshape::lower {
namespace {

using schedule::Schedule;
using schedule::Split;

TEST(ComputeAt, IsTheStartOfTheKernelByDefault) {
  Schedule schedule = schedule_of(R"(
%0 = input "x" f32[n]
%1 = compute f32[n] exp(%0[i0])
%2 = compute f32[n] -%1[n - 1 - i0]
)");
  EXPECT_EQ(nest_of(schedule), R"(
kernel kernel(x: f32, out: f32; n) {
  allocate t1: f32[n]
  for t1.i0 in n {
    t1[t1.i0] = exp(x[t1.i0])
  }
  for out.i0 in n {
    out[out.i0] = -t1[n - out.i0 - 1]
  }
}
)");
}

TEST(ComputeIf, SkipsThePartsThatNoSelectTakes) {
  Schedule schedule = schedule_of(R"(
%0 = input "x" f32[n, 4]
%1 = input "wanted" bool[n]
%2 = compute f32[n, 4] exp(%0[i0, i1])
%3 = compute f32[n, 4] select(%1[i0], %2[i0, i1], 0.0)
)");
  schedule.compute_if(2, schedule.group()[3].body->operands[0]);
  EXPECT_THROW(nest_of(schedule), Error);  // All rows at once have no one condition.
  schedule.compute_at(2, Schedule::axis(3, 0));
  EXPECT_EQ(nest_of(schedule), R"(
kernel kernel(x: f32, wanted: bool, out: f32; n) {
  for out.i0 in n {
    allocate t2: f32[4]
    let t2.needed in [0, 1] := i32(wanted[out.i0])
    if t2.needed >= 1 {
      for t2.i1 in 4 {
        t2[t2.i1] = exp(x[4*out.i0 + t2.i1])
      }
    }
    for out.i1 in 4 {
      out[4*out.i0 + out.i1] = select(wanted[out.i0], t2[out.i1], 0.0)
    }
  }
}
)");
}

TEST(ComputeAt, GivesEachStripOfAStencilItsRowsAndTheirHalo) {
  Schedule schedule = schedule_of(R"(
symbol h in [3, inf]
symbol w in [3, inf]
%0 = input "x" f32[h, w]
%1 = compute f32[h, w] exp(%0[i0, i1])
%2 = compute f32[h - 2, w - 2] sum[3, 3] %1[i0 + r0, i1 + r1]
)");
  const Split strips = schedule.split(Schedule::axis(2, 0), 4);
  schedule.compute_at(1, strips.outer);
  EXPECT_EQ(nest_of(schedule), R"(
kernel kernel(x: f32, out: f32; h in [3, inf], w in [3, inf]) {
  for out.i0o in (h + 1)/4 {
    let out.i0i.n = min(h - 4*out.i0o - 2, 4)
    allocate t1: f32[6*w]
    for t1.i0 in out.i0i.n + 2 {
      for t1.i1 in w {
        t1[t1.i0*w + t1.i1] = exp(x[4*out.i0o*w + t1.i0*w + t1.i1])
      }
    }
    for out.i0i in out.i0i.n {
      for out.i1 in w - 2 {
        out[out.i0i*w + 4*out.i0o*w - 2*out.i0i - 8*out.i0o + out.i1] = 0.0
        for out.r0 in 3 {
          for out.r1 in 3 {
            out[out.i0i*w + 4*out.i0o*w - 2*out.i0i - 8*out.i0o + out.i1] += t1[out.i0i*w + out.r0*w + out.i1 + out.r1]
          }
        }
      }
    }
  }
}
)");
}

TEST(ComputeAt, ClipsTheHaloOfAPaddedStencilToTheImage) {
  Schedule schedule = schedule_of(R"(
symbol w in [1, inf]
%0 = input "x" f32[h, w]
%1 = compute f32[h, w] exp(%0[i0, i1])
%2 = compute f32[h, w] sum[3, 3] %1[i0 + r0 - 1, i1 + r1 - 1 if i0 + r0 >= 1 and i0 + r0 <= h and i1 + r1 >= 1 and i1 + r1 <= w]
)");
  const Split strips = schedule.split(Schedule::axis(2, 0), 4);
  schedule.compute_at(1, strips.outer);
  EXPECT_EQ(nest_of(schedule), R"(
kernel kernel(x: f32, out: f32; h, w in [1, inf]) {
  for out.i0o in (h + 3)/4 {
    let out.i0i.n = min(h - 4*out.i0o, 4)
    allocate t1: f32[6*w]
    for t1.i0 in min(h - 1, out.i0i.n + 4*out.i0o) - max(4*out.i0o - 1, 0) + 1 {
      for t1.i1 in w {
        t1[t1.i0*w + t1.i1] = exp(x[t1.i0*w + w*max(4*out.i0o - 1, 0) + t1.i1])
      }
    }
    for out.i0i in out.i0i.n {
      for out.i1 in w {
        out[out.i0i*w + 4*out.i0o*w + out.i1] = 0.0
        for out.r0 in 3 {
          for out.r1 in 3 {
            out[out.i0i*w + 4*out.i0o*w + out.i1] += t1[out.i0i*w + 4*out.i0o*w + out.r0*w - w*max(4*out.i0o - 1, 0) + out.i1 + out.r1 - w - 1 if out.i0i + 4*out.i0o + out.r0 >= 1 and out.i0i + 4*out.i0o + out.r0 <= h and out.i1 + out.r1 >= 1 and out.i1 + out.r1 <= w]
          }
        }
      }
    }
  }
}
)");
}

TEST(ComputeAt, ComputesAStencilPerStripOfItsConsumer) {
  Schedule schedule = schedule_of(R"(
symbol h in [3, inf]
symbol w in [3, inf]
%0 = input "x" f32[h, w]
%1 = compute f32[h - 2, w - 2] sum[3, 3] %0[i0 + r0, i1 + r1]
%2 = compute f32[h - 2, w - 2] max(%1[i0, i1], 0.0)
)");
  const Split strips = schedule.split(Schedule::axis(2, 0), 4);
  schedule.compute_at(1, strips.outer);
  schedule.bind_tasks(strips.outer);
  EXPECT_EQ(nest_of(schedule), R"(
kernel kernel(x: f32, out: f32; h in [3, inf], w in [3, inf]) {
  for out.i0o in (h + 1)/4 task {
    let out.i0i.n = min(h - 4*out.i0o - 2, 4)
    allocate t1: f32[4*w - 8]
    for t1.i0 in out.i0i.n {
      for t1.i1 in w - 2 {
        t1[t1.i0*w - 2*t1.i0 + t1.i1] = 0.0
        for t1.r0 in 3 {
          for t1.r1 in 3 {
            t1[t1.i0*w - 2*t1.i0 + t1.i1] += x[4*out.i0o*w + t1.i0*w + t1.r0*w + t1.i1 + t1.r1]
          }
        }
      }
    }
    for out.i0i in out.i0i.n {
      for out.i1 in w - 2 {
        out[out.i0i*w + 4*out.i0o*w - 2*out.i0i - 8*out.i0o + out.i1] = max(t1[out.i0i*w - 2*out.i0i + out.i1], 0.0)
      }
    }
  }
}
)");
}

TEST(ComputeAt, JoinsTheTapsOfAChainThatSharesALoop) {
  Schedule schedule = schedule_of(R"(
symbol n in [4, inf]
%0 = input "x" f32[n]
%1 = compute f32[n] exp(%0[i0])
%2 = compute f32[n - 1] %1[i0] + %1[i0 + 1]
%3 = compute f32[n - 3] %2[i0] * %2[i0 + 2]
)");
  schedule.compute_at(1, Schedule::axis(3, 0));
  schedule.compute_at(2, Schedule::axis(3, 0));
  EXPECT_EQ(nest_of(schedule), R"(
kernel kernel(x: f32, out: f32; n in [4, inf]) {
  for out.i0 in n - 3 {
    allocate t1: f32[4]
    for t1.i0 in 4 {
      t1[t1.i0] = exp(x[out.i0 + t1.i0])
    }
    allocate t2: f32[3]
    for t2.i0 in 3 {
      t2[t2.i0] = t1[t2.i0] + t1[t2.i0 + 1]
    }
    out[out.i0] = t2[0] * t2[2]
  }
}
)");
}

TEST(ComputeAt, NestsAProducerInsideAProducer) {
  Schedule schedule = schedule_of(R"(
%0 = input "x" f32[n]
%1 = compute f32[n] exp(%0[i0])
%2 = compute f32[n] %1[i0] + 1.0
%3 = compute f32[n] -%2[i0]
)");
  schedule.compute_at(2, schedule.split(Schedule::axis(3, 0), 8).outer);
  schedule.compute_at(1, Schedule::axis(2, 0));
  EXPECT_EQ(nest_of(schedule), R"(
kernel kernel(x: f32, out: f32; n) {
  for out.i0o in (n + 7)/8 {
    let out.i0i.n = min(n - 8*out.i0o, 8)
    allocate t2: f32[8]
    for t2.i0 in out.i0i.n {
      allocate t1: f32[1]
      t1[0] = exp(x[8*out.i0o + t2.i0])
      t2[t2.i0] = t1[0] + 1.0
    }
    for out.i0i in out.i0i.n {
      out[out.i0i + 8*out.i0o] = -t2[out.i0i]
    }
  }
}
)");
}

TEST(ComputeAt, ComputesNoElementThatOnlyAnEmptyReductionWouldRead) {
  Schedule schedule = schedule_of(R"(
%0 = input "x" f32[n, k]
%1 = compute f32[n, k] exp(%0[i0, i1])
%2 = compute f32[n] sum[k] %0[i0, r0] * %1[i0, 0]
)");
  schedule.compute_at(1, Schedule::axis(2, 0));
  EXPECT_EQ(nest_of(schedule), R"(
kernel kernel(x: f32, out: f32; n, k) {
  for out.i0 in n {
    allocate t1: f32[1]
    if min(k - 1, 0) >= 0 {
      t1[0] = exp(x[k*out.i0])
    }
    out[out.i0] = 0.0
    for out.r0 in k {
      out[out.i0] += x[k*out.i0 + out.r0] * t1[0]
    }
  }
}
)");
}

TEST(ComputeAt, TakesAllOfAnAxisThatDataIndexes) {
  Schedule schedule = schedule_of(R"(
%0 = input "x" f32[n, 5]
%1 = input "ids" i64[n]
%2 = compute f32[n, 5] exp(%0[i0, i1])
%3 = compute f32[n] %2[i0, d0 where d0 = checked(%1[i0], 5, site 0)]
)");
  schedule.compute_at(2, Schedule::axis(3, 0));
  EXPECT_EQ(nest_of(schedule), R"(
kernel kernel(x: f32, ids: i64, out: f32; n) {
  for out.i0 in n {
    allocate t2: f32[5]
    for t2.i1 in 5 {
      t2[t2.i1] = exp(x[5*out.i0 + t2.i1])
    }
    out[out.i0] = t2[d0 where d0 = checked(ids[out.i0], 5, site 0)]
  }
}
)");
}

}  // namespace
}  // namespace anyshape::lower
