#include <gmock/gmock.h>

#include <numeric>

#include "ir_text/parse_kernel.h"
#include "support/arrays.h"
#include "support/errors.h"
#include "support/on_vulkan.h"

namespace anyshape::testing {
namespace {

using ::testing::ElementsAre;

/// The last argument, afterwards.
template <typename T = float>
std::vector<T> result_of(const std::string& text, std::vector<Array> arguments,
                         std::vector<int64_t> scalars = {}) {
  return elements_of<T>(
      run_on_vulkan({kernel::parse_kernel(text), std::move(arguments), std::move(scalars)}).back());
}

template <typename T = float>
Array counting(int64_t count, DType type = DType::f32) {
  std::vector<T> elements(count);
  std::iota(elements.begin(), elements.end(), 0);
  return array_of(type, {count}, elements);
}

TEST(Statements, LoopsBranchesAndLetsRunAsWritten) {
  const std::string text = R"(kernel k(y: device f32; n in [-9, 9]) threads 8 {
  allocate sum: f32[2]
  sum[0] = 0.0
  sum[1] = 0.0
  for t in 3 thread {
    let iterations = n + t
    for i in iterations {
      sum[i % 2] += f32(index(i + 1))
    }
  }
  for t in 4 thread {
    if t >= 2 {
      y[t] = y[t] - sum[0]
    } else {
      y[t] = choose(t; sum[0], sum[1])
    }
  }
})";
  EXPECT_THAT(result_of(text, {counting(5)}, {3}), ElementsAre(4, 6, -7, 3, 4));
  EXPECT_THAT(result_of(text, {counting(5)}, {-1}), ElementsAre(0, 0, 1, 3, 4));
}

TEST(Statements, ALetOfDataKeepsTheValueThatItRead) {
  EXPECT_THAT(result_of(R"(kernel k(i: device i64, y: device f32) threads 2 {
  for t in 2 thread {
    let near in [0, 3] := i[t]
    let far in [-inf, inf] := i[t + 2]
    i[t] = 0
    y[near] = f32(index(far))
  }
})",
                        {integers({4}, {3, 1, -7, int64_t{1} << 40}), counting(4)}),
              ElementsAre(0, 0x1p40, 2, -7));
}

TEST(Statements, EachTaskRunsOnceWhereTheGridIsFolded) {
  constexpr int64_t tasks = 70001;
  const std::vector<float> result = result_of(R"(kernel k(y: device f32; n) threads 1 {
  for i in n task {
    for t in 1 thread {
      y[i] += 1.0
    }
  }
})",
                                              {counting(tasks + 9)}, {tasks});
  for (int i = 0; i < std::ssize(result); ++i) ASSERT_EQ(result[i], i < tasks ? i + 1 : i);
}

TEST(Statements, ALoadIsRepeatedAfterItsElementMayHaveChanged) {
  EXPECT_THAT(result_of(R"(kernel k(y: device f32; n in [0, 9]) threads 1 {
  for t in 1 thread {
    y[0] = y[2] + 1.0
    y[n] = 10.0
    y[1] = y[2]
    for i in 3 {
      y[3] += y[2]
      y[2] = y[2] + 1.0
    }
  }
})",
                        {counting(4)}, {2}),
              ElementsAre(3, 10, 13, 36));
}

TEST(Statements, AGuardedLoadGivesItsFillAndTouchesNothing) {
  EXPECT_THAT(result_of(R"(kernel k(x: device f32, y: device f32; far) threads 4 {
  for t in 4 thread {
    y[t] = x[far*t + 1 if t < 1 else -1.5] + x[far*t + 1 if t < 1 else 4.0]
  }
})",
                        {counting(2), counting(4)}, {int64_t{1} << 44}),
              ElementsAre(2, 2.5, 2.5, 2.5));
}

TEST(Statements, IndexArithmeticRoundsDownInBothWidths) {
  const std::vector<std::string> formulas{"(t - 9)/4", "(t - 9) % 4", "(t - 9)/3",  "(t - 9) % 3",
                                          "(t - 9)/a", "(t - 9) % a", "t/b",        "t % b",
                                          "min(t, b)", "max(a, -t)",  "a*b*t - 7*t"};
  for (const char* type : {"i32", "i64"}) {
    std::string stores;
    for (size_t i = 0; i < formulas.size(); ++i) {
      stores += fmt::format("y[{} + t] = i64({}(index({})))\n", 16 * i, type, formulas[i]);
    }
    const kernel::Kernel kernel =
        kernel::parse_kernel(fmt::format("kernel k(y: device i64; a in [-9, 9], b in [1, 9]) "
                                         "threads 16 {{\nfor t in 16 thread {{\n{}}}\n}}",
                                         stores));
    const auto result = elements_of<int64_t>(run_on_vulkan(
        {kernel, {counting<int64_t>(16 * std::ssize(formulas), DType::i64)}, {-5, 3}})[0]);
    for (int64_t i = 0; i < std::ssize(result); ++i) {
      tensor::visit(kernel.body[0].body[i / 16].stored, [&](const tensor::Scalar& node) {
        if (node->op != tensor::ScalarOp::index) return;
        EXPECT_EQ(result[i], sym::evaluate(node->indices[0], {{"a", -5}, {"b", 3}, {"t", i % 16}}))
            << formulas[i / 16] << " at " << i % 16 << " in " << type;
      });
    }
  }
}

TEST(Statements, AnIndexKeepsAll64BitsAsAValue) {
  EXPECT_THAT(result_of<int64_t>(R"(kernel k(y: device i64; n in [0, 2000000000]) threads 2 {
  for t in 2 thread {
    y[t] = index(n*n + t)
  }
})",
                                 {integers({2}, {0, 0})}, {2000000000}),
              ElementsAre(4000000000000000000, 4000000000000000001));
}

template <typename T>
void expect_vector_loops_work(DType type) {
  const std::string text =
      fmt::format(R"(kernel k(x: device {0}, y: device {0}; n in [0, 99]) threads 2 {{
  for t in 2 thread {{
    for l in 7 vector {{
      y[7*t + l + 1] += x[7*t + l + 3 if t < n else 50_{0}]
      y[7*t + l + 15] = x[2*l] if 7*t + l < 9*n
      y[29 + t] += x[l]
    }}
    for l in 3 vector {{
      y[4*t + l + 32] = y[4*t + l + 31]
    }}
  }}
}})",
                  short_name(type));
  EXPECT_THAT(result_of<T>(text, {counting<T>(16, type), counting<T>(40, type)}, {1}),
              ::testing::ElementsAreArray({0,  4,  6,  8,  10, 12, 14, 16, 58, 59, 60, 61, 62, 63,
                                           64, 0,  2,  4,  6,  8,  10, 12, 0,  2,  24, 25, 26, 27,
                                           28, 50, 51, 31, 31, 32, 33, 35, 35, 36, 37, 39}))
      << short_name(type);
}

TEST(Statements, VectorLoopsNeedNoAlignmentAndReadBeforeTheyWrite) {
  expect_vector_loops_work<float>(DType::f32);
  expect_vector_loops_work<int8_t>(DType::i8);
  expect_vector_loops_work<uint16_t>(DType::u16);
  expect_vector_loops_work<int64_t>(DType::i64);
}

template <typename T>
void expect_bad_indices_are_reported(DType type, T bad) {
  const std::string text = fmt::format(
      R"(kernel k(x: device f32, i: device {}, y: device f32; rows in [1, 99], n in [0, 99]) threads 4 {{
  for t in 4 thread {{
    allocate row: f32[1]
    row[0] = x[d0 where d0 = checked(i64(i[t]), rows, site 2)] if t < n
    y[t] = row[0] + x[d0 where d0 = checked(i64(i[3 - t]), rows, site 1)] if t >= 1 and t < n
  }}
}})",
      short_name(type));
  const std::vector<Array> arguments{counting(5), array_of<T>(type, {4}, {0, -5, -1, bad}),
                                     counting(4)};
  EXPECT_THAT(result_of(text, arguments, {5, 3}), ElementsAre(0, 4, 4, 3));
  EXPECT_EQ(error_of(ErrorCode::invalid_input, [&] { result_of(text, arguments, {5, 4}); }),
            fmt::format("site 2: index {} is outside its table of 5 rows", bad));
}

TEST(Statements, ABadIndexIsReportedUnlessItsStoreIsGuarded) {
  expect_bad_indices_are_reported<int32_t>(DType::i32, 5);
  expect_bad_indices_are_reported<int32_t>(DType::i32, -6);
  expect_bad_indices_are_reported<int64_t>(DType::i64, int64_t{1} << 32);
  expect_bad_indices_are_reported<int64_t>(DType::i64, std::numeric_limits<int64_t>::min());
}

}  // namespace
}  // namespace anyshape::testing
