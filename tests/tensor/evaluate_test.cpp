#include "tensor/eval/evaluate.h"

#include <gtest/gtest.h>

#include <limits>
#include <numeric>

#include "ir_text/parse_function.h"
#include "support/arrays.h"
#include "support/errors.h"
#include "tensor/text/text.h"

namespace anyshape::tensor {
namespace {

using testing::elements_of;
using testing::error_of;
using testing::floats;
using testing::integers;
using Floats = std::vector<float>;

// The last value of `lines`, which follow %0, an f32[n, m].
Floats run(const std::string& lines, const Array& x = floats({2, 3}, {1, 2, 3, 4, 5, 6})) {
  Function function = parse_function("%0 = input \"x\" f32[n, m]\n" + lines);
  function.outputs = {{"y", function.size() - 1}};
  return elements_of(evaluate(function, std::vector{x})[0]);
}

TEST(Evaluate, AProductOfMatrices) {
  EXPECT_EQ(run("%1 = compute f32[n, n] sum[m] %0[i0, r0] * %0[i1, r0]"), (Floats{14, 32, 32, 77}));
}

TEST(Evaluate, EveryReducer) {
  EXPECT_EQ(run("%1 = compute f32[] product[n, m] %0[r0, r1]"), Floats{720});
  EXPECT_EQ(run("%1 = compute f32[m] max[n] -%0[r0, i0]"), (Floats{-1, -2, -3}));
  EXPECT_EQ(run("%1 = compute f32[n] min[m] %0[i0, r0]"), (Floats{1, 4}));
}

TEST(Evaluate, AnEmptyReductionGivesTheIdentity) {
  constexpr float least = -std::numeric_limits<float>::infinity();
  EXPECT_EQ(run("%1 = compute f32[n] max[m] %0[i0, r0]", floats({2, 0}, {})), Floats(2, least));
  EXPECT_EQ(run("%1 = compute f32[m] max[n] %0[r0, i0]", floats({2, 0}, {})), Floats{});
}

TEST(Evaluate, SumsInDouble) {
  EXPECT_EQ(run("%1 = compute f32[] sum[m] %0[0, r0]", floats({1, 3}, {1e10, 1, -1e10})),
            Floats{1});
}

TEST(Evaluate, AxesOfAnyLength) {
  Floats ramp(1300);
  std::iota(ramp.begin(), ramp.end(), 0);
  EXPECT_EQ(run("%1 = compute f32[1300] f32(index(i0))"), ramp);
  EXPECT_EQ(run("%1 = compute f32[] sum[m] %0[0, r0]", floats({1, 1300}, ramp)), Floats{844350});
}

TEST(Evaluate, GuardsKeepLoadsInside) {
  EXPECT_EQ(run("%1 = compute f32[m + 2] %0[1, i0 - 1 if i0 >= 1 and i0 <= m else -1.0]"),
            (Floats{-1, 4, 5, 6, -1}));
}

TEST(Evaluate, IndicesFloorAndChoicesClamp) {
  EXPECT_EQ(run("%1 = compute f32[4] f32(index((i0 - m)/n + 10*((i0 - m)%n)))"),
            (Floats{8, -1, 9, 0}));
  EXPECT_EQ(run("%1 = compute f32[] f32(index(select(n - 3, m/(n - 2), broadcast(n - 1, m))))"),
            Floats{3});
  EXPECT_EQ(run("%1 = compute f32[3] choose(i0; 7.0, %0[0, i0])"), (Floats{7, 2, 3}));
}

TEST(Evaluate, ViewsReshapesAndConcats) {
  EXPECT_EQ(run("%1 = view f32[m, n] %0[i1, m - 1 - i0]"), (Floats{3, 6, 2, 5, 1, 4}));
  EXPECT_EQ(run("%1 = reshape f32[m, n] %0\n%2 = view f32[m] %1[i0, 0]"), (Floats{1, 3, 5}));
  EXPECT_EQ(run("%1 = view f32[n, 1] %0[i0, 0]\n%2 = concat f32[n, m + 1] axis 1 %0, %1"),
            (Floats{1, 2, 3, 1, 4, 5, 6, 4}));
}

TEST(Evaluate, AnAliasReadsThroughTheStridesOfItsOperand) {
  EXPECT_EQ(run("%1 = compute f32[n, m] strides[1, n] %0[i0, i1]\n"
                "%2 = alias f32[n*m] strides[1] %1"),
            (Floats{1, 4, 2, 5, 3, 6}));
  EXPECT_EQ(run("%1 = view f32[2, m] strides[0, -1] %0[1, m - 1 - i1]\n"
                "%2 = alias f32[m, 1] strides[-1, 1] %1"),
            (Floats{6, 5, 4}));
}

TEST(Evaluate, AnAliasMayNotReadBetweenElements) {
  const auto read_gap = [] {
    run("%1 = view f32[n] strides[m] %0[i0, 0]\n%2 = alias f32[n] strides[1] %1");
  };
  EXPECT_EQ(error_of(ErrorCode::internal, read_gap),
            "internal error: an alias reads offset 1 of %1, which has no element there");
}

TEST(Evaluate, DataMayBeUnaligned) {
  const Floats values{1.5, 2.5};
  std::vector<std::byte> bytes(9);
  std::memcpy(&bytes[1], values.data(), 8);
  EXPECT_EQ(
      run("%1 = compute f32[m] %0[0, i0]", {DType::f32, {1, 2}, Bytes::own(bytes).slice(1, 8)}),
      values);
}

TEST(Evaluate, ALoadOutsideItsTensorIsAnInternalError) {
  EXPECT_EQ(error_of(ErrorCode::internal, [] { run("%1 = compute f32[m] %0[0, i0 + 1]"); }),
            "internal error: a load of %0 is at index 3 of axis 1, whose extent is 3");
}

TEST(Evaluate, AFailedCheckSpeaksInTheModelsTerms) {
  EXPECT_EQ(error_of(ErrorCode::invalid_input,
                     [] { run("check m <= n \"node 'a'\": \"{} is over {}\", m, n"); }),
            "node 'a': 3 is over 2");
}

TEST(Evaluate, IndicesFromDataWrapOnceAndAreChecked) {
  const Function function = parse_function(R"(
%0 = input "ids" i64[n]
%1 = constant f32[3] {10.0, 20.0, 30.0}
%2 = compute f32[n] %1[d0 where d0 = checked(%0[i0], 3, site 0)]
site 0 "node 'g'"
output "y" = %2)");
  const auto gather = [&](int64_t id) {
    return elements_of(evaluate(function, std::vector{integers({2}, {2, id})})[0]);
  };
  EXPECT_EQ(gather(-3), (Floats{30, 10}));
  EXPECT_EQ(error_of(ErrorCode::invalid_input, [&] { gather(3); }),
            "node 'g': index 3 is outside its table of 3 rows");
}

TEST(Evaluate, InputsMustFit) {
  const Function function = parse_function("%0 = input \"x\" f32[n, n]");
  const auto error = [&](const Array& x) {
    return error_of(ErrorCode::invalid_input, [&] { evaluate(function, std::vector{x}); });
  };
  EXPECT_EQ(error(floats({1, 2}, {1, 2})), "input 'x' has 2 on axis 1, but must have 1");
  EXPECT_EQ(error(floats({1}, {1})), "input 'x' has rank 1, but must have 2");
  EXPECT_EQ(error(integers({1, 1}, {1})), "input 'x' has type int64, but must have float");
}

TEST(Evaluate, TheObserverSeesEveryValueInOrder) {
  const Function function = parse_function("%0 = input \"x\" f32[]\n%1 = compute f32[] -%0[]");
  Floats seen;
  evaluate(function, std::vector{floats({}, {2})}, [&](Value value, const Array& array) {
    EXPECT_EQ(value, static_cast<Value>(seen.size()));
    seen.push_back(elements_of(array)[0]);
  });
  EXPECT_EQ(seen, (Floats{2, -2}));
}

TEST(Evaluate, AConstantOperationNeedNotBeInItsFunction) {
  const Function function = parse_function("%0 = constant i8[3] {100, 100, -1}");
  const Scalar element = load(function, 0, reduction_axes({3}));
  EXPECT_EQ(
      elements_of<int8_t>(evaluate_constant(function, reduce_op({}, Reducer::sum, {3}, element))),
      std::vector<int8_t>{-57});
}

}  // namespace
}  // namespace anyshape::tensor
