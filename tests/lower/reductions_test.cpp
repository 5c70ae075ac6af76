#include "nest.h"

namespace anyshape::lower {
namespace {

using schedule::Loop;
using schedule::Schedule;
using schedule::Split;
using schedule::Tail;

constexpr std::string_view row_maxima = R"(
%0 = input "x" f32[n, k]
%1 = compute f32[n] max[k] %0[i0, r0]
)";

TEST(Reductions, StartBeforeTheirLoopSoThatAnEmptyOneHasItsIdentity) {
  Schedule schedule = schedule_of(row_maxima);
  EXPECT_EQ(nest_of(schedule), R"(
kernel kernel(x: f32, out: f32; n, k) {
  for out.i0 in n {
    out[out.i0] = -inf
    for out.r0 in k {
      out[out.i0] max= x[k*out.i0 + out.r0]
    }
  }
}
)");
}

TEST(Reductions, StartEveryResultThatIsInsideTheirFirstLoop) {
  Schedule schedule = schedule_of(row_maxima);
  schedule.reorder({schedule.reduction_axis(1, 0), Schedule::axis(1, 0)});
  EXPECT_EQ(nest_of(schedule), R"(
kernel kernel(x: f32, out: f32; n, k) {
  for out.i0 in n {
    out[out.i0] = -inf
  }
  for out.r0 in k {
    for out.i0 in n {
      out[out.i0] max= x[k*out.i0 + out.r0]
    }
  }
}
)");
}

TEST(Rfactor, KeepsAWholeResultInAnAccumulator) {
  Schedule schedule = schedule_of(row_maxima);
  schedule.rfactor(schedule.reduction_axis(1, 0));
  EXPECT_EQ(nest_of(schedule), R"(
kernel kernel(x: f32, out: f32; n, k) {
  for out.i0 in n {
    allocate out.partial: f32[1]
    out.partial[0] = -inf
    for out.r0 in k {
      out.partial[0] max= x[k*out.i0 + out.r0]
    }
    out[out.i0] = out.partial[0]
  }
}
)");
}

TEST(Rfactor, CombinesEachBlockWithTheStartedResult) {
  Schedule schedule = schedule_of(row_maxima);
  schedule.rfactor(schedule.split(schedule.reduction_axis(1, 0), 64).inner);
  EXPECT_EQ(nest_of(schedule), R"(
kernel kernel(x: f32, out: f32; n, k) {
  for out.i0 in n {
    out[out.i0] = -inf
    for out.r0o in (k + 63)/64 {
      let out.r0i.n = min(k - 64*out.r0o, 64)
      allocate out.partial: f32[1]
      out.partial[0] = -inf
      for out.r0i in out.r0i.n {
        out.partial[0] max= x[k*out.i0 + out.r0i + 64*out.r0o]
      }
      out[out.i0] max= out.partial[0]
    }
  }
}
)");
}

TEST(Rfactor, KeepsAPartialResultInEachLaneAndStartsIdleLanesToo) {
  Schedule schedule = schedule_of(row_maxima);
  const Split lanes = schedule.split(schedule.reduction_axis(1, 0), 8, Tail::peel);
  schedule.vectorize(lanes.inner);
  schedule.rfactor(lanes.outer, {lanes.inner});
  EXPECT_EQ(nest_of(schedule), R"(
kernel kernel(x: f32, out: f32; n, k) {
  for out.i0 in n {
    out[out.i0] = -inf
    allocate out.partial: f32[8]
    for out.r0i in 8 vector {
      out.partial[out.r0i] = -inf
    }
    for out.r0o in k/8 {
      for out.r0i in 8 vector {
        out.partial[out.r0i] max= x[k*out.i0 + out.r0i + 8*out.r0o]
      }
    }
    if k%8 >= 1 {
      let out.r0i.n = k%8
      for out.r0i in 8 vector {
        out.partial[out.r0i] max= x[k*out.i0 + out.r0i + 8*(k/8) if out.r0i < out.r0i.n] if out.r0i < out.r0i.n
      }
    }
    for out.r0i in 8 vector {
      out[out.i0] max= out.partial[out.r0i]
    }
  }
}
)");
}

TEST(Rfactor, FoldsUnrolledPartialResultsInOneExpression) {
  Schedule schedule = schedule_of(row_maxima);
  const Split pairs = schedule.split(schedule.reduction_axis(1, 0), 2);
  schedule.unroll(pairs.inner);
  schedule.rfactor(pairs.outer, {pairs.inner});
  EXPECT_EQ(nest_of(schedule), R"(
kernel kernel(x: f32, out: f32; n, k) {
  for out.i0 in n {
    allocate out.partial: f32[2]
    for out.r0i in 2 unrolled {
      out.partial[out.r0i] = -inf
    }
    for out.r0o in (k + 1)/2 {
      let out.r0i.n = min(k - 2*out.r0o, 2)
      for out.r0i in 2 unrolled {
        out.partial[out.r0i] max= x[k*out.i0 + out.r0i + 2*out.r0o if out.r0i < out.r0i.n] if out.r0i < out.r0i.n
      }
    }
    out[out.i0] = max(out.partial[0], out.partial[1])
  }
}
)");
}

TEST(Rfactor, KeepsEachAccumulatorInItsPlaceInAShortLastPiece) {
  Schedule schedule = schedule_of(R"(
%0 = input "x" f32[2, 6]
%1 = compute f32[2] sum[6] %0[i0, r0]
)");
  const Loop row = Schedule::axis(1, 0);
  const Split lanes = schedule.split(schedule.reduction_axis(1, 0), 4, Tail::peel);
  schedule.reorder({lanes.outer, row, lanes.inner});
  schedule.unroll(row);
  schedule.vectorize(lanes.inner);
  schedule.rfactor(lanes.outer, {lanes.inner});
  EXPECT_EQ(nest_of(schedule), R"(
kernel kernel(x: f32, out: f32) {
  for out.i0 in 2 unrolled {
    out[out.i0] = 0.0
  }
  allocate out.partial: f32[8]
  for out.i0 in 2 unrolled {
    for out.r0i in 4 vector {
      out.partial[4*out.i0 + out.r0i] = 0.0
    }
  }
  for out.i0 in 2 unrolled {
    for out.r0i in 4 vector {
      out.partial[4*out.i0 + out.r0i] += x[6*out.i0 + out.r0i]
    }
  }
  for out.i0 in 2 unrolled {
    for out.r0i in 2 vector {
      out.partial[4*out.i0 + out.r0i] += x[6*out.i0 + out.r0i + 4]
    }
  }
  for out.i0 in 2 unrolled {
    for out.r0i in 4 vector {
      out[out.i0] += out.partial[4*out.i0 + out.r0i]
    }
  }
}
)");
}

TEST(Rfactor, MakesARegisterTileOfAMatrixProduct) {
  Schedule schedule = schedule_of(R"(
%0 = input "a" f32[m, k]
%1 = input "b" f32[k, 16]
%2 = compute f32[m, 16] sum[k] %0[i0, r0] * %1[r0, i1]
)");
  const Split rows = schedule.split(Schedule::axis(2, 0), 2, Tail::every);
  const Split columns = schedule.split(Schedule::axis(2, 1), 8);
  const Loop depth = schedule.reduction_axis(2, 0);
  schedule.reorder({columns.outer, rows.outer, depth, rows.inner, columns.inner});
  schedule.bind_tasks(columns.outer);
  schedule.rfactor(depth);
  schedule.unroll(rows.inner);
  schedule.vectorize(columns.inner);
  EXPECT_EQ(nest_of(schedule), R"(
kernel kernel(a: f32, b: f32, out: f32; m, k) {
  for out.i1o in 2 task {
    for out.i0o in m/2 {
      allocate out.partial: f32[16]
      for out.i0i in 2 unrolled {
        for out.i1i in 8 vector {
          out.partial[8*out.i0i + out.i1i] = 0.0
        }
      }
      for out.r0 in k {
        for out.i0i in 2 unrolled {
          for out.i1i in 8 vector {
            out.partial[8*out.i0i + out.i1i] += a[k*out.i0i + 2*k*out.i0o + out.r0] * b[out.i1i + 8*out.i1o + 16*out.r0]
          }
        }
      }
      for out.i0i in 2 unrolled {
        for out.i1i in 8 vector {
          out[16*out.i0i + 32*out.i0o + out.i1i + 8*out.i1o] = out.partial[8*out.i0i + out.i1i]
        }
      }
    }
    if m%2 >= 1 {
      allocate out.partial.1: f32[8]
      for out.i1i in 8 vector {
        out.partial.1[out.i1i] = 0.0
      }
      for out.r0 in k {
        for out.i1i in 8 vector {
          out.partial.1[out.i1i] += a[2*k*(m/2) + out.r0] * b[out.i1i + 8*out.i1o + 16*out.r0]
        }
      }
      for out.i1i in 8 vector {
        out[out.i1i + 8*out.i1o + 32*(m/2)] = out.partial.1[out.i1i]
      }
    }
  }
}
)");
}

}  // namespace
}  // namespace anyshape::lower
