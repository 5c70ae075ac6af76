#include "gpu_nests.h"
#include "lower/loops.h"
#include "lower/lower.h"
#include "nest.h"
#include "support/errors.h"
#include "sym/text.h"

namespace anyshape::lower {
namespace {

using schedule::Schedule;
using schedule::Split;

std::string finished(const Schedule& schedule) {
  const Lowered lowered = finish(generate_loops(schedule), schedule.parameters());
  kernel::verify(lowered.kernel);
  return fmt::format("\n{}{} bytes\n", kernel::to_string(lowered.kernel),
                     sym::to_string(lowered.scratch_bytes));
}

TEST(Threads, ShareTheTilesOfAProductBetweenTwoBarriers) {
  EXPECT_EQ(finished(testing::tiled_product(testing::product())), R"(
kernel kernel(a: device f32, b: device f32, out: device f32; a0 in [0, 2147483647], a1 in [0, 2147483647], a2 in [0, 2147483647], a3 in [0, 2147483647], a4 in [0, 2147483647], a5 in [0, 2147483647]) threads 16 {
  for out.m9 in a0*a1 task {
    let out.i0i.n = min(a2 - 4*(out.m9/a1), 4)
    let out.i1i.n = min(a3 - 4*(out.m9%a1), 4)
    allocate out.partial: f32[1]
    out.partial[0] = 0.0
    for out.r0o in a4 {
      let out.r0i.n = min(a5 - 4*out.r0o, 4)
      allocate t2: workgroup f32[16]
      for t2.i0.thread in 16 thread {
        let t2.i0 = t2.i0.thread/4
        let t2.i2 = t2.i0.thread%4
        if t2.i0 < out.i0i.n {
          if t2.i2 < out.r0i.n {
            t2[4*t2.i0 + t2.i2] = a[a5*t2.i0 + 4*a5*(out.m9/a1) + 4*out.r0o + t2.i2]
          }
        }
      }
      allocate t3: workgroup f32[16]
      for t3.i2.thread in 16 thread {
        let t3.i2 = t3.i2.thread/4
        let t3.i1 = t3.i2.thread%4
        if t3.i2 < out.r0i.n {
          if t3.i1 < out.i1i.n {
            t3[t3.i1 + 4*t3.i2] = b[4*a3*out.r0o + a3*t3.i2 + t3.i1 + 4*(out.m9%a1)]
          }
        }
      }
      barrier
      for out.i0i.thread in 16 thread {
        let out.i0i = out.i0i.thread/4
        let out.i1i = out.i0i.thread%4
        if out.i0i < out.i0i.n {
          if out.i1i < out.i1i.n {
            for out.r0i in out.r0i.n {
              out.partial[0] += t2[4*out.i0i + out.r0i] * t3[out.i1i + 4*out.r0i]
            }
          }
        }
      }
      barrier
    }
    for out.i0i.thread in 16 thread {
      let out.i0i = out.i0i.thread/4
      let out.i1i = out.i0i.thread%4
      if out.i0i < out.i0i.n {
        if out.i1i < out.i1i.n {
          out[a3*out.i0i + 4*a3*(out.m9/a1) + out.i1i + 4*(out.m9%a1)] = out.partial[0]
        }
      }
    }
  }
}
128 bytes
)");
}

TEST(Threads, ReduceARowTogetherAndLeaveTheResultToOne) {
  EXPECT_EQ(nest_of(testing::row_a_workgroup(testing::normalised_rows())), R"(
kernel kernel(x: device f32, out: device f32; n, k) threads 8 {
  for out.i0 in n task {
    allocate t1: workgroup f32[1]
    allocate t1.partial: f32[1]
    t1.partial[0] = 0.0
    for t1.r0i in 8 thread {
      for t1.r0o in (k + 7)/8 {
        let t1.r0i.n = min(k - 8*t1.r0o, 8)
        if t1.r0i < t1.r0i.n {
          t1.partial[0] += x[k*out.i0 + t1.r0i + 8*t1.r0o]
        }
      }
    }
    allocate t1.total: f32[1]
    t1.total[0] = t1.partial[0]
    reduce sum t1.total[1]
    for writer in 1 thread {
      t1[0] = t1.total[0]
    }
    allocate t2: workgroup f32[k]
    for t2.i1i in 8 thread {
      for t2.i1o in (k + 7)/8 {
        let t2.i1i.n = min(k - 8*t2.i1o, 8)
        if t2.i1i < t2.i1i.n {
          t2[t2.i1i + 8*t2.i1o] = x[k*out.i0 + t2.i1i + 8*t2.i1o] - t1[0]
        }
      }
    }
    allocate t3: workgroup f32[1]
    allocate t3.partial: f32[1]
    t3.partial[0] = -inf
    for t3.r0i in 8 thread {
      for t3.r0o in (k + 7)/8 {
        let t3.r0i.n = min(k - 8*t3.r0o, 8)
        if t3.r0i < t3.r0i.n {
          t3.partial[0] max= abs(t2[t3.r0i + 8*t3.r0o]) + 1.0
        }
      }
    }
    allocate t3.total: f32[1]
    t3.total[0] = t3.partial[0]
    reduce max t3.total[1]
    for writer in 1 thread {
      t3[0] = t3.total[0]
    }
    for out.i1i in 8 thread {
      for out.i1o in (k + 7)/8 {
        let out.i1i.n = min(k - 8*out.i1o, 8)
        if out.i1i < out.i1i.n {
          out[k*out.i0 + out.i1i + 8*out.i1o] = t2[out.i1i + 8*out.i1o] / t3[0]
        }
      }
    }
  }
}
)");
}

TEST(Threads, ThatShareSomeResultsMeetInWorkgroupMemory) {
  EXPECT_EQ(finished(testing::threads_down_columns(testing::column_sums())), R"(
kernel kernel(x: device f32, out: device f32; a0 in [0, 2147483647], a1 in [0, 2147483647], a2 in [0, 2147483647], a3 in [0, 2147483647]) threads 8 {
  for out.i0o in a0 task {
    let out.i0i.n = min(a1 - 4*out.i0o, 4)
    allocate out.partial: f32[1]
    out.partial[0] = 0.0
    for out.r0i.thread in 8 thread {
      let out.r0i = out.r0i.thread/4
      let out.i0i = out.r0i.thread%4
      if out.i0i < out.i0i.n {
        for out.r0o in a2 {
          let out.r0i.n = min(a3 - 2*out.r0o, 2)
          if out.r0i < out.r0i.n {
            out.partial[0] += x[a1*out.r0i + 2*a1*out.r0o + out.i0i + 4*out.i0o]
          }
        }
      }
    }
    allocate out.parts: workgroup f32[8]
    for out.r0i.part in 8 thread {
      out.parts[out.r0i.part] = out.partial[0]
    }
    barrier
    for out.i0i in 4 thread {
      if out.i0i < out.i0i.n {
        out[out.i0i + 4*out.i0o] = out.parts[out.i0i] + out.parts[out.i0i + 4]
      }
    }
  }
}
32 bytes
)");
}

std::string difference_of(const Schedule& schedule) {
  tensor::Function function = schedule.group();
  for (tensor::Value stage = 1; stage < schedule.result(); ++stage)
    function[stage].fused_into = schedule.result();
  function.outputs = {{"y", schedule.result()}};
  testing::Random random(0);
  return testing::difference_on_gpu(
      testing::plan_on_gpu(function, [&](const tensor::Function&) { return schedule; }), function,
      testing::random_input_sets(function, random, 1), {.on_vulkan = false});
}

TEST(Threads, KeepTheirAccumulatorsThroughAShortLastPiece) {
  Schedule schedule = schedule_of(R"(
%0 = input "x" f32[4, 3]
%1 = compute f32[4] sum[3] %0[i0, r0]
)");
  const Split steps = schedule.split(schedule.reduction_axis(1, 0), 2, schedule::Tail::peel);
  schedule.reorder({steps.outer, Schedule::axis(1, 0)});
  schedule.bind_threads({Schedule::axis(1, 0), steps.inner});
  schedule.rfactor(steps.outer);
  schedule.bind_workgroups(schedule.outermost_unit_loop(1));
  EXPECT_EQ(difference_of(schedule), "");
}

TEST(Threads, ComputeNothingForAnEmptyRegionThatIsReadThroughADivision) {
  Schedule schedule = schedule_of(R"(
%0 = input "x" f32[3]
%1 = compute f32[3] -%0[i0]
%2 = compute f32[6] %1[i0/2]
%3 = compute f32[8] %2[i0 if i0 < 6]
)");
  schedule.bind_threads({Schedule::axis(3, 0)});
  schedule.bind_workgroups(schedule.outermost_unit_loop(3));
  for (const tensor::Value stage : {1, 2}) schedule.compute_at(stage, Schedule::axis(3, 0));
  EXPECT_EQ(difference_of(schedule), "");
}

class IllegalGpuSchedule : public ::testing::Test {
 protected:
  std::string refusal() const {
    constexpr std::string_view prefix = "internal error: illegal schedule: ";
    const std::string message = testing::error_of(
        ErrorCode::internal, [&] { finish(generate_loops(schedule), schedule.parameters()); });
    return message.substr(message.starts_with(prefix) ? prefix.size() : 0);
  }

  void bind_workgroups() {
    schedule.bind_workgroups(rows.outer);
    schedule.compute_at(1, rows.outer);
  }

  Schedule schedule = schedule_of(R"(
%0 = input "x" f32[n, k]
%1 = compute f32[n, k] -%0[i0, i1]
%2 = compute f32[n] sum[k] %1[i0, r0]
)");
  Split rows = schedule.split(Schedule::axis(2, 0), 4);
  Split steps = schedule.split(schedule.reduction_axis(2, 0), 64);
};

TEST_F(IllegalGpuSchedule, ThreadsWithoutWorkgroups) {
  schedule.bind_threads({rows.inner});
  EXPECT_EQ(refusal(), "out.i0i is bound to threads, but nothing to workgroups");
}

TEST_F(IllegalGpuSchedule, WorkgroupsThatWouldShareAReduction) {
  schedule.reorder({steps.outer, rows.outer, rows.inner});
  schedule.bind_workgroups(steps.outer);
  schedule.compute_at(1, steps.outer);
  EXPECT_EQ(refusal(), "out.r0o is bound to tasks, but is not the result's outermost output loop");
}

TEST_F(IllegalGpuSchedule, ThreadLoopsThatAreApart) {
  bind_workgroups();
  schedule.bind_threads({rows.inner, steps.inner});
  EXPECT_EQ(refusal(), "out.r0i is bound to threads, but is not next to the others that are");
}

TEST_F(IllegalGpuSchedule, ThreadsInsideThreads) {
  bind_workgroups();
  schedule.bind_threads({rows.inner});
  schedule.compute_at(1, steps.outer);
  schedule.bind_threads({Schedule::axis(1, 1)});
  EXPECT_EQ(refusal(), "t1.i1 is bound to threads inside a thread loop");
}

TEST_F(IllegalGpuSchedule, ThreadsThatReduceWithoutAccumulators) {
  bind_workgroups();
  schedule.bind_threads({steps.inner});
  EXPECT_EQ(refusal(),
            "out.r0i reduces across threads, but accumulators do not hold the whole reduction");
}

TEST_F(IllegalGpuSchedule, TooManyThreads) {
  bind_workgroups();
  schedule.reorder({steps.outer, rows.inner});
  schedule.bind_threads({rows.inner, steps.inner});
  schedule.rfactor(steps.outer);
  EXPECT_EQ(refusal(), "out.i0i is bound to threads, but may need more than 128 of them");
}

TEST_F(IllegalGpuSchedule, ThreadsWithoutABound) {
  bind_workgroups();
  schedule.bind_threads({Schedule::axis(1, 1)});
  EXPECT_EQ(refusal(), "t1.i1 is bound to threads, but may need more than 128 of them");
}

TEST_F(IllegalGpuSchedule, WorkgroupMemoryForOneThread) {
  bind_workgroups();
  schedule.bind_threads({rows.inner});
  schedule.compute_at(1, steps.outer);
  schedule.store_in(1, MemorySpace::workgroup);
  EXPECT_EQ(refusal(), "t1 cannot be in workgroup memory where it is computed");
}

TEST_F(IllegalGpuSchedule, AStageForThreadsThatMayBeIdle) {
  bind_workgroups();
  schedule.reorder({steps.inner, steps.outer});
  schedule.bind_threads({steps.inner});
  schedule.rfactor(steps.inner);
  schedule.compute_at(1, steps.inner);
  EXPECT_EQ(refusal(), "out.r0i holds a stage before it is known which threads are idle");
}

TEST_F(IllegalGpuSchedule, ThreadsThatDecideTheirOwnLength) {
  bind_workgroups();
  const Split pieces = schedule.split(steps.inner, 5);
  schedule.bind_threads({schedule.merge({pieces.outer, pieces.inner})});
  schedule.rfactor(steps.outer);
  EXPECT_EQ(refusal(), "out.m8 is not inside the thread loop that decides its length");
}

TEST_F(IllegalGpuSchedule, AnotherThreadsPrivateMemory) {
  bind_workgroups();
  schedule.reorder({steps.outer, rows.inner});
  schedule.bind_threads({rows.inner});
  schedule.compute_at(1, steps.outer);
  schedule.bind_threads({Schedule::axis(1, 1)});
  schedule.store_in(1, MemorySpace::private_);
  EXPECT_EQ(refusal(), "out.i0 may touch the private memory of another thread");
}

TEST_F(IllegalGpuSchedule, PrivateMemoryOfARunTimeSize) {
  bind_workgroups();
  schedule.bind_threads({rows.inner});
  schedule.compute_at(1, rows.inner);
  EXPECT_EQ(
      testing::error_of(ErrorCode::unsupported,
                        [&] { finish(generate_loops(schedule), schedule.parameters()); }),
      "'t1' has k elements, but the private memory of a GPU's thread must have a constant size");
}

}  // namespace
}  // namespace anyshape::lower
