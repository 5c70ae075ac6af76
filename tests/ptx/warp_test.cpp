// Divergence, the instructions of a whole warp, and the spaces of memory.

#include "ptx/run.h"

namespace anyshape::ptx {
namespace {

TEST(Warp, EachLaneLoopsAsOftenAsItLikes) {
  const char* body = R"(
    mov.u32 %r1, %t;
    loop: setp.eq.u32 %p1, %r1, 0; @%p1 bra done;
    add.u32 %r0, %r0, %r1; sub.u32 %r1, %r1, 1; bra loop;
    done:)";
  EXPECT_EQ(run(body, {45}), for_threads(45, [](uint32_t t) { return t * (t + 1) / 2; }));
}

TEST(Warp, ShufflesStayInTheirSegments) {
  EXPECT_EQ(run("shfl.sync.up.b32 %r0, %t, 3, 0x1800, -1;", {32}),
            for_threads(32, [](uint32_t t) { return t % 8 < 3 ? t : t - 3; }));
  EXPECT_EQ(run("shfl.sync.down.b32 %r0|%p1, %t, 3, 0x181f, -1; @!%p1 mov.u32 %r0, 99;", {32}),
            for_threads(32, [](uint32_t t) { return t % 8 > 4 ? 99 : t + 3; }));
  EXPECT_EQ(run("shfl.sync.bfly.b32 %r0, %t, 5, 31, -1;", {64}),
            for_threads(64, [](uint32_t t) { return t ^ 5; }));
  EXPECT_EQ(run("shfl.sync.idx.b32 %r0, %t, 18, 0x101f, -1;", {32}),
            for_threads(32, [](uint32_t t) { return t / 16 * 16 + 2; }));
}

TEST(Warp, VotesAndMatchesLeaveOutLanesThatHaveExited) {
  const std::string start = "setp.ge.u32 %p1, %t, 6; @%p1 ret; setp.lt.u32 %p1, %t, 2;";
  EXPECT_EQ(run(start + "vote.sync.ballot.b32 %r0, !%p1, -1;", {32})[0], 0b111100);
  EXPECT_EQ(run(start + "vote.sync.uni.pred %p1, %p1, -1; selp.u32 %r0, 1, 2, %p1;", {32})[0], 2);
  EXPECT_EQ(run(start + "rem.u32 %r1, %t, 3; match.any.sync.b32 %r0, %r1, -1;", {32})[1], 0b10010);
  EXPECT_EQ(run(start + "match.all.sync.b32 %r0, 7, -1;", {32})[0], 0b111111);
  EXPECT_EQ(run(start + "redux.sync.add.u32 %r0, %t, -1;", {32})[0], 15);
}

TEST(Warp, LanesMeetAtLikeInstructionsInDifferentPlaces) {
  const char* body = R"(
    setp.lt.u32 %p1, %t, 16; @%p1 bra low;
    shfl.sync.bfly.b32 %r0, 100, 16, 31, -1; bra done;
    low: shfl.sync.bfly.b32 %r1, %t, 16, 31, -1; add.u32 %r0, %r1, 1;
    done:)";
  EXPECT_EQ(run(body, {32}), for_threads(32, [](uint32_t t) { return t < 16 ? 101 : t - 16; }));
}

TEST(Warp, GenericAddressesReachEachSpace) {
  const char* body = R"(
    .local .align 4 .b8 depot[8];
    cvta.local.u64 %d0, depot; st.u32 [%d0+4], %t; ld.local.u32 %r1, [depot+4];
    cvt.u64.u32 %d0, %s; cvta.shared.u64 %d0, %d0; st.u32 [%d0], -1; ld.shared.s8 %r2, [%s+1];
    ld.u32 %r3, [%own];
    add.u32 %r0, %r1, %r2; add.u32 %r0, %r0, %r3;)";
  EXPECT_EQ(run(body, {40}), for_threads(40, [](uint32_t t) { return 2 * t - 1; }));
}

TEST(Warp, AtomicsOfAllBlocksAddUp) {
  EXPECT_EQ(run("atom.global.add.u32 %r0, [%g], 2;", {40, 3}).back(), 238);
  EXPECT_EQ(run("atom.global.cas.b32 %r0, [%g], 0, 7;", {2}), (Words{0, 7}));
}

TEST(Warp, LdmatrixDealsOutRowsOrColumns) {
  // Element i of `tile` is i, and the rows are given in reverse.
  const std::string start = R"(
    mad.lo.u32 %r1, %t, 0x20002, 0x10000; st.shared.u32 [%s], %r1; bar.sync 0;
    mad.lo.s32 %r1, %t, -16, tile+112;)";
  const auto at = [](uint32_t row, uint32_t column) { return (7 - row) * 8 + column; };
  EXPECT_EQ(run(start + "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r0}, [%r1];", {32}),
            for_threads(32, [&](uint32_t t) {
              return at(t / 4, t % 4 * 2) | at(t / 4, t % 4 * 2 + 1) << 16;
            }));
  EXPECT_EQ(run(start + "ldmatrix.sync.aligned.m8n8.x1.trans.shared.b16 {%r0}, [%r1];", {32}),
            for_threads(32, [&](uint32_t t) {
              return at(t % 4 * 2, t / 4) | at(t % 4 * 2 + 1, t / 4) << 16;
            }));
}

TEST(Warp, MmaMultipliesRowsOfUnsignedBytesByColumnsOfSignedOnes) {
  // Register 3 of A holds rows 8 to 15 at the upper half of K, and register 1 of B that half. Row
  // 8 + g has 200 + g there and column g has −g, each in one byte of every lane of its group.
  const char* body = R"(
    shr.u32 %r1, %t, 2; add.u32 %r2, %r1, 200; neg.s32 %r3, %r1; and.b32 %r3, %r3, 255;
    mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32 {%r4, %r5, %r6, %r0},
        {1, 1, 1, %r2}, {0, %r3}, {0, 0, 0, 5};)";
  EXPECT_EQ(run(body, {32}),
            for_threads(32, [](uint32_t t) { return 5 - 4 * (200 + t / 4) * (t % 4 * 2 + 1); }));
}

TEST(Warp, ACopyFillsWithZerosWhatItDoesNotRead) {
  const std::string copy = "cp.async.ca.shared.global [tile], [%g+1016], 8, 5; cp.async.wait_all;";
  EXPECT_EQ(run("st.global.u32 [%g+1020], -1;" + copy + "ld.shared.u32 %r0, [tile+4];")[0], 255);
}

TEST(Warp, SharedMemoryStartsAsNaNInEachBlock) {
  EXPECT_EQ(run("ld.shared.u32 %r0, [%s]; st.shared.u32 [%s], 0;", {1, 2})[0], 0xffffffff);
}

}  // namespace
}  // namespace anyshape::ptx
