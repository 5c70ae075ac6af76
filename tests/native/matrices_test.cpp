#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <bit>
#include <random>

#include "native/assembled.h"
#include "native/finalize/targets/fragment_layouts.h"
#include "support/errors.h"
#include "tensor/scalar.h"

namespace anyshape::testing {
namespace {

using native::finalizer::MatrixPlace;
using native::finalizer::MatrixUse;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;
using Words = std::vector<uint32_t>;

constexpr int side = 16;

native::PortableKernel with_matrices(const std::string& body, const std::string& more = "") {
  return assembled(R"(
    %first_in = OpAccessChain %to_word %in %0_ %0_
    %first_out = OpAccessChain %to_word %out %0_ %0_
    %first_quad = OpAccessChain %to_quad %tile %0_
    )" + body,
                   32, R"(
    %A = MatrixType %half %3_ %16_ %16_ %0_
    %B = MatrixType %half %3_ %16_ %16_ %1_
    %C = MatrixType %float %3_ %16_ %16_ %2_
    %H = MatrixType %half %3_ %16_ %16_ %2_
    %to_H = OpTypePointer Function %H
    %to_half = OpTypePointer Function %half
    )" + more,
                   "%variable = OpVariable %to_H Function");
}

// Element `position` of the input, which has no symmetry and whose products' sums are exact.
float element(int position) { return static_cast<float>(position * 37 % 23 - 11); }
float element(int row, int column, bool is_row_major = true) {
  return element(is_row_major ? row * side + column : column * side + row);
}

Words float16_input() {
  Words words(side * side / 2);
  for (int i = 0; i < side * side; ++i) {
    words[i / 2] |= tensor::constant(DType::f16, element(i))->bits << i % 2 * 16;
  }
  return words;
}

Words floats_of(const std::function<float(int, int)>& at) {
  Words words;
  for (int i = 0; i < side * side; ++i)
    words.push_back(std::bit_cast<uint32_t>(at(i / side, i % side)));
  return words;
}

Words float32_input() {
  return floats_of([](int i, int j) { return element(i, j); });
}

float product_at(int row, int column, bool a_is_row_major, bool b_is_row_major) {
  float sum = 2;
  for (int k = 0; k < side; ++k) {
    sum += element(row, k, a_is_row_major) * element(k, column, b_is_row_major);
  }
  return sum;
}

// Copies the float16 input to the tile, with lines that are `pitch` quads apart.
std::string staging(int pitch) {
  return fmt::format(R"(
    %line = OpUDiv %uint %t %2_
    %within = OpUMod %uint %t %2_
    %line_start = OpIMul %uint %line %{}_
    %place = OpIAdd %uint %line_start %within
    %own = OpAccessChain %to_quad %tile %place
    %word = OpIMul %uint %t %4_
    %source = OpAccessChain %to_word %in %0_ %word
    %copy = Async 1 %own %source %true
    %commit = Async 2
    %wait = Async 3 %0_
    OpControlBarrier %2_ %2_ %barrier)",
                     pitch);
}

// A pitch of 0 takes the operands from device memory.
native::PortableKernel product(int a_layout, int b_layout, int c_layout, int pitch) {
  return with_matrices((pitch == 0 ? "" : staging(pitch)) +
                       fmt::format(R"(
    %a = MatrixLoad %A {0} %{2}_ {1}
    %b = MatrixLoad %B {0} %{3}_ {1}
    %c = OpCompositeConstruct %C %two
    %d = MatrixMulAdd %C %a %b %c
    MatrixStore %first_out %d %{4}_ %16_ 2 16)",
                                   pitch == 0 ? "%first_in" : "%first_quad",
                                   pitch == 0 ? "%8_ 2 16" : fmt::format("%{}_ 32", pitch),
                                   a_layout, b_layout, c_layout));
}

TEST(CooperativeMatrices, MultiplyInEveryLayoutFromEitherMemory) {
  for (int layouts = 0; layouts < 8; ++layouts) {
    const int a = layouts & 1;
    const int b = layouts >> 1 & 1;
    const int c = layouts >> 2;
    for (const int pitch : {0, 3}) {
      EXPECT_EQ(run_as_ptx(product(a, b, c, pitch), float16_input(), side * side).words,
                floats_of([&](int i, int j) {
                  return product_at(c == 0 ? i : j, c == 0 ? j : i, a == 0, b == 0);
                }))
          << layouts << " " << pitch;
    }
  }
}

TEST(CooperativeMatrices, AreNvidiasInstructionsWithNoRepacking) {
  EXPECT_THAT(ptx_of(product(0, 0, 0, 3)),
              AllOf(HasSubstr("ldmatrix.sync.aligned.m8n8.x4.shared"), HasSubstr("x4.trans.shared"),
                    HasSubstr("mma.sync.aligned.m16n8k16"), HasSubstr("st.global.v2.f32"),
                    Not(HasSubstr("ld.shared")), Not(HasSubstr("%rs")), Not(HasSubstr(".local"))));
}

TEST(CooperativeMatrices, LoadPaddedLinesWithoutBankConflicts) {
  const auto counts = [](int pitch) {
    return run_as_ptx(product(0, 0, 0, pitch), float16_input(), side * side).counts;
  };
  EXPECT_EQ(counts(5).matrix_blocks, 8);
  EXPECT_EQ(counts(5).matrix_bank_conflicts, 0);
  EXPECT_EQ(counts(9).matrix_bank_conflicts, 0);
  EXPECT_EQ(counts(4).matrix_bank_conflicts, 8 * 3);
  EXPECT_EQ(counts(8).matrix_bank_conflicts, 8 * 7);
}

TEST(CooperativeMatrices, ComputeByElementAndRepeatALineAtStrideZero) {
  const native::PortableKernel kernel = with_matrices(R"(
    %x = MatrixLoad %C %first_in %0_ %16_ 2 16
    %by_column = MatrixLoad %C %first_in %0_ %0_ 2 16
    %by_row = MatrixLoad %C %first_in %1_ %0_ 2 16
    %scaled = OpMatrixTimesScalar %C %x %two
    %sum = OpFAdd %C %scaled %by_column
    %result = OpFSub %C %sum %by_row
    MatrixStore %first_quad %result %1_ %5_ 32
    OpControlBarrier %2_ %2_ %barrier
    %again = MatrixLoad %C %first_quad %1_ %5_ 32
    MatrixStore %first_out %again %0_ %16_ 2 16)");
  EXPECT_EQ(run_as_ptx(kernel, float32_input(), side * side).words,
            floats_of([](int i, int j) { return 2 * element(i, j) + element(j) - element(i); }));
}

native::PortableKernel with_sums_as_operand() {
  return with_matrices(R"(
    %x = MatrixLoad %C %first_in %0_ %16_ 2 16
    %narrow = OpFConvert %H %x
    MatrixStore %first_quad %narrow %0_ %3_ 32
    OpControlBarrier %2_ %2_ %barrier
    %a = OpFConvert %A %x
    %b = MatrixLoad %B %first_quad %0_ %3_ 32
    %c = OpCompositeConstruct %C %two
    %d = MatrixMulAdd %C %a %b %c
    MatrixStore %first_out %d %0_ %16_ 2 16)");
}

TEST(CooperativeMatrices, TurnSumsIntoAnOperandWhereNoDataMoves) {
  EXPECT_EQ(run_as_ptx(with_sums_as_operand(), float32_input(), side * side).words,
            floats_of([](int i, int j) { return product_at(i, j, true, true); }));
  EXPECT_THAT(ptx_of(with_sums_as_operand()),
              AllOf(HasSubstr("cvt.rn.f16x2.f32"), Not(HasSubstr("cvt.rn.f16.f32"))));
  EXPECT_THAT(error_of(ErrorCode::unsupported, [] { image_of(with_sums_as_operand(), "gfx942"); }),
              HasSubstr("OpFConvert"));
}

TEST(CooperativeMatrices, GiveAThreadItsOwnComponents) {
  // Each thread copies its component 5 to its last, and its component 2 to its first.
  const native::PortableKernel kernel = with_matrices(R"(
    %x = MatrixLoad %C %first_in %0_ %16_ 2 16
    %fifth = OpCompositeExtract %float %x 5
    %changed = OpCompositeInsert %C %fifth %x 7
    %narrow = OpFConvert %H %changed
    OpStore %variable %narrow
    %length = MatrixLength %uint %H
    %position = OpISub %uint %length %6_
    %from = OpAccessChain %to_half %variable %position
    %to = OpAccessChain %to_half %variable %0_
    %second = OpLoad %half %from
    OpStore %to %second
    %whole = OpLoad %H %variable
    %wide = OpFConvert %C %whole
    MatrixStore %first_out %wide %0_ %16_ 2 16)");
  EXPECT_EQ(run_as_ptx(kernel, float32_input(), side * side).words, floats_of([](int i, int j) {
              if (i >= 8 && j >= 8 && j % 2 == 1) return element(i - 8, j);
              return element(i < 8 && j < 8 && j % 2 == 0 ? i + 8 : i, j);
            }));
}

TEST(CooperativeMatrices, AreRefusedWhereTheTargetLacksThem) {
  const auto refusal = [](const native::PortableKernel& kernel, const char* target) {
    return error_of(ErrorCode::unsupported, [&] { image_of(kernel, target); });
  };
  for (const char* target : {"x86-64-v3", "sm_75", "gfx1030", "spirv-sm_80"}) {
    EXPECT_THAT(refusal(with_matrices(""), target), AllOf(HasSubstr("OpTypeCooperativeMatrixKHR"),
                                                          HasSubstr("no matrix instructions")));
  }
  EXPECT_THAT(refusal(with_matrices("", "%M = MatrixType %half %3_ %16_ %8_ %0_"), "sm_80"),
              HasSubstr("it is 16 x 8"));
  EXPECT_THAT(refusal(with_matrices("%a = MatrixLoad %A %first_quad %2_ %2_"), "sm_80"),
              HasSubstr("OpCooperativeMatrixLoadKHR"));
  EXPECT_THAT(
      refusal(with_matrices("%a = OpUndef %A\n%c = OpUndef %C\n%d = MatrixMulAdd %C %a %a %c"),
              "sm_80"),
      HasSubstr("OpCooperativeMatrixMulAddKHR"));
}

TEST(CooperativeMatrices, AModuleWithADamagedWordIsTakenOrRefused) {
  const native::PortableKernel whole = product(0, 1, 0, 3);
  std::mt19937 random(1);
  int refused = 0;
  // The function is at the end, and the matrix types come just before it.
  for (size_t position = whole.words.size() - 220; position < whole.words.size(); ++position) {
    native::PortableKernel kernel = whole;
    uint32_t& word = kernel.words[position];
    word = word > 0xFFFF ? word - 0x10000 : random() % whole.words[3];
    try {
      image_of(kernel, "sm_80");
    } catch (const Error& error) {
      EXPECT_NE(error.code(), ErrorCode::internal) << position << ": " << error.what();
      ++refused;
    }
  }
  EXPECT_GT(refused, 150);
}

// Compares a layout with the place that the vendor's documents give component c of lane l.
void expect_layout(const char* name, MatrixUse use, int components,
                   const std::function<MatrixPlace(int, int)>& documented) {
  const target::Target target = target::parse_target(name);
  const auto layout = fragment_layout(target, use);
  const int lanes = target.machine.subgroup_size;
  ASSERT_EQ(layout.components(), components) << name;
  ASSERT_EQ(1 << layout.lane_steps.size(), lanes) << name;
  std::map<MatrixPlace, int> holders;
  for (int lane = 0; lane < lanes; ++lane) {
    for (int component = 0; component < components; ++component) {
      EXPECT_EQ(layout.place(lane, component), documented(lane, component)) << name;
      ++holders[layout.place(lane, component)];
    }
  }
  for (int i = 0; i < side * side; ++i) {
    EXPECT_EQ((holders[{i / side, i % side}]), lanes * components / (side * side)) << name;
  }
}

TEST(FragmentLayout, IsTheDocumentedOneAndCoversTheMatrixEvenly) {
  using enum MatrixUse;
  for (const MatrixUse use : {first_operand, sums}) {
    expect_layout("sm_80", use, 8, [](int l, int c) {
      return MatrixPlace{l / 4 + 8 * (c / 2 % 2), 2 * (l % 4) + c % 2 + 8 * (c / 4)};
    });
  }
  expect_layout("sm_80", second_operand, 8, [](int l, int c) {
    return MatrixPlace{2 * (l % 4) + c % 2 + 8 * (c / 2 % 2), l / 4 + 8 * (c / 4)};
  });
  expect_layout("gfx942", first_operand, 4,
                [](int l, int c) { return MatrixPlace{l % 16, 4 * (l / 16) + c}; });
  for (const MatrixUse use : {second_operand, sums}) {
    expect_layout("gfx90a", use, 4,
                  [](int l, int c) { return MatrixPlace{4 * (l / 16) + c, l % 16}; });
  }
  expect_layout("gfx1100", first_operand, 16, [](int l, int c) { return MatrixPlace{l % 16, c}; });
  expect_layout("gfx1100", second_operand, 16, [](int l, int c) { return MatrixPlace{c, l % 16}; });
  expect_layout("gfx1100", sums, 8,
                [](int l, int c) { return MatrixPlace{2 * c + l / 16, l % 16}; });
}

}  // namespace
}  // namespace anyshape::testing
