// Each kind of report, beside the nearest code that is right.

#include "ptx/run.h"

namespace anyshape::ptx {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;

const std::string store = "st.shared.u32 [%s], %t;\n";
const std::string barrier = "bar.sync 0;\n";
const std::string load_neighbour = "xor.b32 %r1, %s, 4; ld.shared.u32 %r0, [%r1];\n";

TEST(Report, NamesTheKernelTheLineAndTheThread) {
  EXPECT_EQ(
      report("\nsetp.eq.u32 %p1, %t, 37; setp.eq.and.u32 %p1, %b, 2, %p1;\n  @%p1\ttrap;", {64, 3}),
      "kernel 'k', line 3, thread 37 of block 2: trap, in `@%p1 trap;`");
}

TEST(Report, WhatIsNotKnownIsRefusedThoughNeverReached) {
  EXPECT_EQ(report("ret;\nwgmma.fence.sync.aligned;"),
            "kernel 'k', line 2: cannot interpret 'wgmma.fence.sync.aligned': the instruction is "
            "not known");
  EXPECT_THAT(report("add.cc.u32 %r0, 1, 2;"), HasSubstr("the modifier .cc is not supported"));
  EXPECT_THAT(report("bar.sync 1, 64;"), HasSubstr("too many operands"));
  EXPECT_THAT(report("add.u32 %r0, 1;"), HasSubstr("too few operands"));
  EXPECT_THAT(report("mov.u32 %r0, %clock;"), HasSubstr("'%clock' is not known"));
  EXPECT_THAT(report("mov.u32 %r16, 0;"), HasSubstr("'%r16' is no register"));
  EXPECT_THAT(report("add.u64 %d0, %r1, 1;"), HasSubstr("'%r1' has fewer than 8 bytes"));
  EXPECT_THAT(report("bra nowhere;"), HasSubstr("'nowhere' is no label"));
  EXPECT_THAT(report("{"), HasSubstr("the text ends too early"));
  EXPECT_THAT(report("\n.tex .u32 t;"), HasSubstr("line 2: '.tex' is not supported"));
}

TEST(Report, StrayAccesses) {
  EXPECT_THAT(report("st.global.u32 [%own], 0;", {256}), IsEmpty());
  EXPECT_THAT(report("st.global.u32 [%own+4], 0;", {256}),
              HasSubstr("thread 255 of block 0: stray write of 4 bytes at global address"));
  EXPECT_THAT(report("ld.global.u8 %r0, [%g+-1];"), HasSubstr("stray read of 1 bytes"));
  EXPECT_THAT(report(store, {257}), HasSubstr("thread 256 of block 0: stray write"));
  EXPECT_THAT(report("ld.shared.u32 %r0, [0];"), HasSubstr("stray read of 4 bytes at shared"));
  EXPECT_THAT(report(".local .b32 own; st.local.u32 [own+4], 0;", {2}), HasSubstr("stray write"));
  EXPECT_THAT(report("ld.param.u32 %r0, [results+8];"), HasSubstr("stray read"));
  EXPECT_THAT(report("cvta.shared.u64 %d0, tile; ld.global.u32 %r0, [%d0];"), HasSubstr("stray"));
}

TEST(Report, MisalignedAccesses) {
  EXPECT_THAT(report("ld.global.v2.u32 {%r0, %r1}, [%own];", {2}),
              HasSubstr("thread 1 of block 0: misaligned read of 8 bytes"));
  EXPECT_THAT(report("st.shared.u16 [tile+1], 0;"), HasSubstr("misaligned write of 2 bytes"));
  EXPECT_THAT(report("cp.async.cg.shared.global [tile], [%g+8], 16;"), HasSubstr("misaligned"));
  EXPECT_THAT(report("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r0}, [%s];", {32}),
              HasSubstr("thread 1 of block 0: misaligned matrix row"));
}

TEST(Report, RacesOnSharedMemoryEvenWithinAWarp) {
  EXPECT_THAT(report(store + barrier + load_neighbour + barrier + store, {64}), IsEmpty());
  EXPECT_THAT(report(store + load_neighbour, {2}),
              HasSubstr("line 2, thread 0 of block 0: race: this read is not ordered after the "
                        "write by thread 1 of block 0 at line 1"));
  EXPECT_THAT(report(store + barrier + load_neighbour + store, {2}),
              HasSubstr("this write is not ordered after the read by thread 1"));
  EXPECT_THAT(report("st.shared.u32 [tile], %t;", {2}),
              HasSubstr("this write is not ordered after the write by thread 0"));
  EXPECT_THAT(report("st.shared.u32 [tile], 5;", {2}), IsEmpty());
}

TEST(Report, TheLastReaderRacesWithAnEarlierOne) {
  EXPECT_THAT(report("ld.shared.u32 %r0, [tile]; setp.eq.u32 %p1, %t, 63;"
                     "@%p1 st.shared.u32 [tile], 0;",
                     {64}),
              HasSubstr("not ordered after the read by thread 0"));
}

TEST(Report, NeighbouringBytesDoNotRace) {
  const std::string bytes = "add.u32 %r1, %t, tile; st.shared.u8 [%r1], %t;";
  EXPECT_THAT(report(bytes + "ld.shared.u8 %r0, [%r1];", {32}), IsEmpty());
  EXPECT_THAT(report(bytes + "ld.shared.u32 %r0, [%s];", {32}), HasSubstr("race"));
}

TEST(Report, AWarpsBarrierOrdersOnlyItsMembers) {
  const std::string synchronize = "bar.warp.sync -1;";
  EXPECT_THAT(report(store + synchronize + load_neighbour, {64}), IsEmpty());
  EXPECT_THAT(report(store + synchronize + "ld.shared.u32 %r0, [tile];", {64}), HasSubstr("race"));
  EXPECT_THAT(report(store + "shl.b32 %r2, 1, %t; bar.warp.sync %r2;" + load_neighbour, {2}),
              HasSubstr("race"));
  EXPECT_THAT(report(store + "shfl.sync.idx.b32 %r2, 0, 0, 31, -1;" + load_neighbour, {32}),
              HasSubstr("race"));
}

TEST(Report, RacesOnGlobalMemoryWhichNoBarrierOrdersBetweenBlocks) {
  const std::string body = "st.global.u32 [%own], 7;" + barrier + "ld.global.u32 %r0, [%g];";
  EXPECT_THAT(report(body, {64, 1}), IsEmpty());
  EXPECT_THAT(report(body, {64, 2}),
              HasSubstr("thread 0 of block 1: race: this write is not ordered "
                        "after the read by thread 0 of block 0"));
  EXPECT_THAT(report("red.global.add.u32 [%g], 1; ld.volatile.global.u32 %r0, [%g];", {2, 2}),
              IsEmpty());
  EXPECT_THAT(report("red.global.add.u32 [%g], 1; ld.global.u32 %r0, [%g];", {2}),
              HasSubstr("race"));
}

TEST(Report, ACopyLandsOnlyAtTheWaitForItsGroup) {
  const std::string copy = "cp.async.ca.shared.global [%s], [%own], 4;\n";
  const std::string commit = "cp.async.commit_group;";
  const std::string load = "ld.shared.u32 %r0, [%s];";
  const auto early = HasSubstr("read before a wait for the cp.async of thread 0 at line 1");
  EXPECT_EQ(run(copy + commit + commit + "cp.async.wait_group 1;" + load, {2}), (Words{0, 1}));
  EXPECT_THAT(report(copy + commit + barrier + load), early);
  EXPECT_THAT(report(copy + commit + "cp.async.wait_group 1;" + load), early);
  EXPECT_THAT(report(copy + "cp.async.wait_group 0;" + load), early);
  EXPECT_THAT(report(copy + store), HasSubstr("write before a wait"));

  // A wait covers only the thread's own copies, and a copy may also land at once.
  const std::string wait = "cp.async.wait_all;";
  EXPECT_EQ(run(copy + wait + barrier + load_neighbour, {2}), (Words{1, 0}));
  EXPECT_THAT(report(copy + barrier + wait + load_neighbour, {2}), HasSubstr("race"));
  EXPECT_THAT(report(load_neighbour + copy + barrier + wait, {2}), HasSubstr("race"));
}

TEST(Report, ABarrierThatNotAllThreadsReach) {
  const std::string start = "setp.ge.u32 %p1, %t, 40;\n";
  EXPECT_THAT(report(start + "@%p1 ret;" + barrier, {64}),
              HasSubstr("line 2, thread 0 of block 0: not all threads reach this barrier: thread "
                        "40 has exited"));
  EXPECT_THAT(report(start + "@%p1 bar.sync 0;\n@!%p1 bar.sync 0;", {64}),
              HasSubstr("thread 40 waits at line 2"));
  EXPECT_THAT(report(start + "@%p1 barrier.sync 0;\n@!%p1 barrier.sync 0;", {64}), IsEmpty());
}

TEST(Report, LanesThatWaitForEachOtherForEver) {
  const std::string start = "setp.lt.u32 %p1, %t, 8;";
  EXPECT_THAT(report(start + "@%p1 vote.sync.any.pred %p2, %p1, -1;" + barrier, {32}),
              HasSubstr("deadlock: the lanes 0xffffff00 of its warp never arrive"));
  EXPECT_THAT(report(start + "@%p1 ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r0}, [tile];", {32}),
              HasSubstr("deadlock"));
  EXPECT_THAT(report("vote.sync.ballot.b32 %r0, 1, 0xff;", {32}),
              HasSubstr("thread 8 of block 0: the thread is not in its own member mask"));
}

}  // namespace
}  // namespace anyshape::ptx
