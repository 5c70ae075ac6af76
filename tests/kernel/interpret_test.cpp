#include <gtest/gtest.h>

#include <fmt/format.h>
#include "interpreted.h"
#include "ir_text/parse_kernel.h"

namespace anyshape::kernel {
namespace {

Kernel with_threads(int threads, const std::string& body) {
  return parse_kernel(fmt::format(
      "kernel k(in: device f32, out: device f32; n in [0, 2147483647]) threads {} {{{}}}", threads,
      body));
}

std::string fault_of(const std::string& body, int64_t n = 1,
                     const std::function<void(Dispatch&)>& change = {}) {
  Interpreted run(with_threads(4, body));
  run.dispatch.scalars = {n};
  if (change) change(run.dispatch);
  return run.run();
}

std::vector<float> results_of(int threads, const std::string& body, int lanes = 32) {
  Interpreted run(with_threads(threads, body));
  run.dispatch.scalars = {1};
  run.dispatch.lanes = lanes;
  EXPECT_EQ(run.run(), "no error");
  return run.first(threads);
}

TEST(Interpreter, ThreadsTakeTheirOwnWays) {
  EXPECT_EQ(results_of(4, R"(
allocate sum: f32[1]
sum[0] = 100.0
for t in 3 thread {
  for i in t + 1 { sum[0] += in[i + 1] }
  if t%2 >= 1 { sum[0] *= 2.0 } else { sum[0] max= 104.0 }
}
for t in 4 thread { out[t] = sum[0] }
)"),
            (std::vector<float>{104, 206, 106, 100}));
}

TEST(Interpreter, AllLanesOfAVectorReadBeforeAnyWrites) {
  EXPECT_EQ(results_of(4, R"(
allocate row: f32[4]
for i in 4 vector { row[i] = in[i] }
for i in 4 vector { row[i] = row[3 - i] }
for t in 4 thread { out[t] = row[t] }
)"),
            (std::vector<float>{3, 2, 1, 0}));
}

TEST(Interpreter, SubgroupsHaveTheGivenNumberOfLanes) {
  const std::string body = R"(
allocate count: f32[1]
count[0] = 1.0
subgroup_reduce sum count[1]
for t in 6 thread { out[t] = count[0] + f32(index(10*elected + 100*subgroup + 1000*subgroups)) }
)";
  EXPECT_EQ(results_of(6, body, 4), (std::vector<float>{2102, 2112, 2004, 2004, 2004, 2014}));
  EXPECT_EQ(results_of(6, body, 64), (std::vector<float>{1006, 1006, 1006, 1006, 1006, 1016}));
}

TEST(Interpreter, IndicesMayComeFromData) {
  EXPECT_EQ(results_of(4, R"(
for t in 4 thread {
  let p in [0, 255] := i32(in[3 - t])
  out[p] = in[2*d0 where d0 = checked(i64(in[t]) - 4, 10, site 0)]
}
)"),
            (std::vector<float>{18, 16, 14, 12}));
  EXPECT_EQ(fault_of("for t in 4 thread { let p in [0, 2] := i32(in[t]) }"),
            "workgroup 0: 'p' is 3, outside [0, 2]");
}

TEST(Interpreter, GivesTheBadIndexOfAThreadThatStores) {
  Interpreted run(with_threads(
      4,
      "for t in 4 thread { out[t] = in[d0 where d0 = checked(i64(in[t]), 2, site 5)] if t >= 3 }"));
  run.dispatch.scalars = {1};
  EXPECT_EQ(run.run(), "no error");
  EXPECT_EQ(run.outcome.fault.site, 6);
  EXPECT_EQ(run.outcome.fault.index, 3);
  EXPECT_EQ(run.outcome.fault.extent, 2);
}

TEST(Interpreter, ReportsRacesInWorkgroupMemory) {
  const std::string fill = "allocate s: workgroup f32[4]\nfor t in 4 thread { s[t] = in[t] }\n";
  const std::string reverse = "for t in 4 thread { out[t] = s[3 - t] }\n";
  EXPECT_EQ(fault_of(fill + "barrier\n" + reverse), "no error");
  EXPECT_EQ(fault_of(fill + "for t in 4 thread { out[t] = s[t] }"), "no error");
  EXPECT_EQ(
      fault_of(fill + reverse),
      "workgroup 0: a race: thread 0 reads s[3], which thread 3 wrote with no barrier between");
  EXPECT_EQ(
      fault_of(fill + "barrier\n" + reverse + "for t in 4 thread { s[t] = 0.0 }"),
      "workgroup 0: a race: thread 0 writes s[0], which thread 3 read with no barrier between");
  EXPECT_EQ(
      fault_of(fill + "for t in 4 thread { s[3 - t] = 0.0 }"),
      "workgroup 0: a race: thread 0 writes s[3], which thread 3 wrote with no barrier between");
}

TEST(Interpreter, FindsRacesByStorageNotByName) {
  EXPECT_EQ(fault_of(R"(
if n >= 1 {
  allocate wide: workgroup f64[4]
  for t in 4 thread { wide[t] = 0.0_f64 }
}
allocate s: workgroup f32[4]
for t in 4 thread { s[t] = 0.0 }
)"),
            "workgroup 0: a race: thread 1 writes s[1], which thread 0 wrote as 'wide' with no "
            "barrier between");
}

TEST(Interpreter, ABarrierDoesNotOrderDeviceMemory) {
  EXPECT_EQ(fault_of("for t in 4 thread { out[t] = 0.0 }\nbarrier\nfor t in 4 thread { out[t + 4] "
                     "= out[3 - t] }"),
            "workgroup 0: a race: thread 0 reads out[3], which thread 3 wrote");
}

TEST(Interpreter, ReportsRacesBetweenWorkgroups) {
  EXPECT_EQ(fault_of("for w in 2 task { for t in 4 thread { out[3*w + t] = 0.0 } }", 1,
                     [](Dispatch& dispatch) { dispatch.tasks = 2; }),
            "workgroup 1: a race: thread 0 writes out[3], which thread 3 of workgroup 0 wrote");
}

TEST(Interpreter, ReportsRacesBetweenArgumentsThatOverlap) {
  EXPECT_EQ(fault_of("for t in 4 thread { out[t] = in[t + 1] }", 1,
                     [](Dispatch& dispatch) {
                       dispatch.addresses[1].block = dispatch.addresses[0].block;
                     }),
            "workgroup 0: a race: thread 1 writes out[1], which thread 0 read as 'in'");
}

TEST(Interpreter, ReportsABarrierThatSomeThreadsMiss) {
  EXPECT_EQ(fault_of("for t in 4 thread { barrier }"), "no error");
  EXPECT_EQ(fault_of("for t in 3 thread { barrier }"),
            "workgroup 0: only 3 of 4 threads reach a barrier");
  EXPECT_EQ(fault_of("for t in 4 thread { for i in t/2 + 1 { barrier } }"),
            "workgroup 0: only 2 of 4 threads reach a barrier");
}

TEST(Interpreter, JunkIsAFaultOnlyWhereItIsKept) {
  const std::string half =
      "allocate s: workgroup f32[4]\nallocate own: f32[1]\nfor t in 2 thread { s[t] = 1.0 }\n"
      "for t in 4 thread { own[0] = s[t] * 0.0 }\n";
  EXPECT_EQ(fault_of(half + "for t in 4 thread { out[t] = own[0] if t < 2 }"), "no error");
  EXPECT_EQ(fault_of(half + "for t in 4 thread { out[t] = select(index(t) < 2, own[0], 0.0) }"),
            "no error");
  EXPECT_EQ(fault_of(half + "for t in 4 thread { out[t] = own[0] }"),
            "workgroup 0: thread 2 writes out[2] from unwritten memory: thread 2 reads s[2]");
  EXPECT_EQ(fault_of(half + "subgroup_reduce max own[1]\nfor t in 1 thread { out[0] = own[0] }"),
            "workgroup 0: thread 0 writes out[0] from unwritten memory: thread 3 reads s[3]");
  EXPECT_EQ(
      fault_of(half +
               "for t in 4 thread { own[0] = in[d0 where d0 = checked(i64(own[0]), 9, site 0)] }"),
      "workgroup 0: thread 2 takes an index from unwritten memory: thread 2 reads s[2]");
}

TEST(Interpreter, MemoryIsUnwrittenAtFirstAndAtEachAllocation) {
  EXPECT_EQ(fault_of("for t in 4 thread { out[t] += 1.0 }"),
            "workgroup 0: thread 0 writes out[0] from unwritten memory: thread 0 reads out[0]");
  EXPECT_EQ(fault_of("for i in 2 {\nallocate own: f32[1]\nown[0] = 0.0 if i < 1\nfor t in 1 thread "
                     "{ out[i] = own[0] }\n}"),
            "workgroup 0: thread 0 writes out[1] from unwritten memory: thread 0 reads own[0]");
}

TEST(Interpreter, ReportsAccessesOutsideABuffer) {
  EXPECT_EQ(fault_of("allocate own: f32[3]\nfor t in 4 thread { own[t] = 0.0 }"),
            "workgroup 0: thread 3 writes own[3], outside its 3 elements");
  EXPECT_EQ(fault_of("allocate s: workgroup f32[n]\nfor t in 4 thread { s[t] = 0.0 }", 2),
            "workgroup 0: thread 2 writes s[2], outside its 2 elements");
  EXPECT_EQ(fault_of("for t in 4 thread { out[t] = in[t - 1] if t >= 1 }"),
            "workgroup 0: thread 0 reads in[-1], at byte -4 of a block of 1024");
  EXPECT_EQ(fault_of("for t in 4 thread { out[t] = in[t - 1 if t >= 1] }"), "no error");
}

TEST(Interpreter, HoldsAKernelToWhatItsDispatchDeclares) {
  const std::string copy = "for t in 4 thread { out[t] = in[t] }";
  EXPECT_EQ(fault_of(copy, 1, [](Dispatch& dispatch) { dispatch.addresses[0].end_byte = 12; }),
            "workgroup 0: thread 3 reads in[3], at byte 12, outside the declared range [0, 12)");
  EXPECT_EQ(fault_of(copy, 1, [](Dispatch& dispatch) { dispatch.addresses[1].is_written = false; }),
            "workgroup 0: thread 0 writes out[0], but its range is not declared as written");
  EXPECT_EQ(fault_of("allocate s: workgroup f32[n]", 5000),
            "it needs 20000 bytes of workgroup memory, but has 16384");
  EXPECT_EQ(fault_of(copy, -1), "'n' is -1, outside [0, 2147483647]");
}

TEST(Interpreter, ReportsIndicesThatLeave32Bits) {
  const std::string body = "for t in 4 thread { out[t] = in[(n*t + 1)%7] }";
  EXPECT_EQ(fault_of(body, 1 << 29), "no error");
  EXPECT_EQ(fault_of(body, 1 << 30),
            "workgroup 0: an index of thread 2 overflows 32 bits or divides by zero");
  EXPECT_EQ(fault_of("for t in 4 thread { out[t] = f32(index(n*n)) }", 1 << 16),
            "workgroup 0: thread 0 writes out[0] from an index that overflows 32 bits or divides "
            "by zero");
}

}  // namespace
}  // namespace anyshape::kernel
