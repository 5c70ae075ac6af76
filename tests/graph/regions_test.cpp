#include "after.h"
#include "graph/fuse/fuse.h"
#include "graph/fuse/hoist.h"
#include "graph/layout/layout.h"
#include "graph/layout/reshape.h"
#include "graph/simplify/simplify.h"
#include "ir_text/parse_function.h"

namespace anyshape::graph {
namespace {

const std::vector<Pass> layout_stage{assign_layouts, eliminate_contiguous, lower_reshape};

// `after` cannot pick inputs for a function whose shapes come from data.
std::string unevaluated(const std::vector<Pass>& passes, std::string_view text) {
  tensor::Function function = tensor::parse_function(text);
  for (const Pass& pass : passes) pass(function);
  tensor::verify(function);
  return "\n" + tensor::to_string(function);
}

TEST(Simplify, KeepsChecksAndBindingsThatNoOutputNeeds) {
  constexpr std::string_view before = R"(
%0 = input "x" i64[1]
%1 = read_dim binds[k] %0
%2 = if k >= 50 with() {
  %0 = check k < 100 "too many"
} else {
}
%3 = if k >= 9 with(%0) {
  %0 = input "x" i64[1]
  output "r" = %0
} else {
  %0 = input "x" i64[1]
  output "r" = %0
}
%4 = result i64[1] %3
output "y" = %0
)";
  EXPECT_EQ(after({simplify}, before), R"(
%0 = input "x" i64[1]
%1 = read_dim binds[k] %0
%2 = if k >= 50 with() {
  %0 = check k < 100 "too many"
} else {
}
output "y" = %0
)");
}

TEST(Simplify, FoldsOrderedOperationsAndSizesOfConstants) {
  constexpr std::string_view before = R"(
%0 = constant i64[3] {2, 0, 1}
%1 = sort i64[3] axis 0 %0
%2 = scatter i64[3] axis 0 sum %0, %1, %0
%3 = scan i64[3] axis 0 sum %2
%4 = read_dim binds[a, b, c] %3
%5 = compute f32[c] f32(index(i0))
output "y" = %5
)";
  EXPECT_EQ(unevaluated({simplify}, before), R"(
%0 = define binds[a, b, c] as[3, 5, 6]
%1 = compute f32[c] f32(index(i0))
output "y" = %1
)");
}

TEST(Simplify, GivesARegionTheConstantsAndViewsThatItCaptures) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[n, 2]
%1 = constant f32[2] {1.0, 2.0}
%2 = view f32[2, n] %0[i1, i0]
%3 = loop binds[t] limit n with(%1, %1, %2) {
  %0 = input "total" f32[2]
  %1 = input "scale" f32[2]
  %2 = input "columns" f32[2, n]
  %3 = compute f32[2] %0[i0] + %1[i0] * %2[i0, t]
  output "total" = %3
}
%4 = result f32[2] %3
output "y" = %4
)";
  EXPECT_EQ(after({simplify}, before), R"(
%0 = input "x" f32[n, 2]
%1 = constant f32[2] {1.0, 2.0}
%2 = loop binds[t] limit n with(%1, %0) {
  %0 = input "total" f32[2]
  %1 = constant f32[2] {1.0, 2.0}
  %2 = input "columns" f32[n, 2]
  %3 = compute f32[2] %0[i0] + %1[i0] * %2[t, i0]
  output "total" = %3
}
%3 = result f32[2] %2
output "y" = %3
)");
}

TEST(Layouts, AreRowMajorForCarriedValuesAndKeptForCaptures) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[3, 3]
%1 = compute f32[3, 3] exp(%0[i1, i0])
%2 = loop binds[t] limit 3 with(%0, %1, %1) {
  %0 = input "a" f32[3, 3]
  %1 = input "b" f32[3, 3]
  %2 = input "c" f32[3, 3]
  %3 = compute f32[3, 3] %2[i0, i1] + %0[i0, i1]
  output "a" = %1
  output "b" = %3
}
%3 = result f32[3, 3] %2
%4 = result f32[3, 3] %2
output "y" = %3
)";
  EXPECT_EQ(after(layout_stage, before), R"(
%0 = input "x" f32[3, 3] strides[3, 1]
%1 = compute f32[3, 3] strides[1, 3] exp(%0[i1, i0])
%2 = contiguous f32[3, 3] strides[3, 1] %1 reason "a region's input is row-major, and its source has strides [1, 3]"
%3 = loop binds[t] limit 3 with(%0, %2, %1) {
  %0 = input "a" f32[3, 3] strides[3, 1]
  %1 = input "b" f32[3, 3] strides[3, 1]
  %2 = input "c" f32[3, 3] strides[1, 3]
  %3 = compute f32[3, 3] strides[1, 3] %2[i0, i1] + %0[i0, i1]
  %4 = contiguous f32[3, 3] strides[3, 1] %3 reason "a region's result is row-major, and its source has strides [1, 3]"
  output "a" = %1
  output "b" = %4
}
%4 = result f32[3, 3] strides[3, 1] %3
%5 = result f32[3, 3] strides[3, 1] %3
output "y" = %4
)");
}

TEST(Layouts, WriteNoPartOfAConcatBeforeItsSizeIsKnown) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[n]
%1 = input "size" i64[]
%2 = compute f32[n] exp(%0[i0])
%3 = read_dim binds[k] %1
%4 = compute f32[k] f32(index(i0))
%5 = concat f32[k + n] axis 0 %2, %4
output "y" = %5
)";
  EXPECT_EQ(unevaluated(layout_stage, before), R"(
%0 = input "x" f32[n] strides[1]
%1 = input "size" i64[] strides[]
%2 = compute f32[n] strides[1] exp(%0[i0])
%3 = read_dim binds[k] %1
%4 = compute f32[k] strides[1] f32(index(i0))
%5 = compute f32[n] strides[1] %2[i0] reason "a concat's part is stored elsewhere"
%6 = concat f32[k + n] strides[1] axis 0 %5, %4
output "y" = %6
)");
}

TEST(Layouts, StoreADestinationThatIsABroadcast) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[2]
%1 = view f32[3, 2] %0[i1]
%2 = view f32[1, 2] %0[1 - i1]
%3 = insert f32[3, 2] %1, %2 at[1, 0]
output "y" = %3
)";
  EXPECT_EQ(after(layout_stage, before), R"(
%0 = input "x" f32[2] strides[1]
%1 = view f32[3, 2] strides[0, 1] %0[i1]
%2 = view f32[1, 2] strides[0, -1] %0[-i1 + 1]
%3 = contiguous f32[3, 2] strides[2, 1] %1 reason "a destination is row-major, and its source is a view that is not"
%4 = insert f32[3, 2] strides[2, 1] %3, %2 at[1, 0]
output "y" = %4
)");
}

TEST(LowerReshape, ToSizesFromDataIsAViewOfPackedMemory) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[n, 6]
%1 = input "shape" i64[2]
%2 = read_dim binds[a, b] %1
%3 = reshape f32[a, b] %0
%4 = view f32[n, 3] %0[i0, i1]
%5 = reshape f32[b, a] %4
output "packed" = %3
output "sliced" = %5
)";
  EXPECT_EQ(unevaluated({lower_reshape}, before), R"(
%0 = input "x" f32[n, 6]
%1 = input "shape" i64[2]
%2 = read_dim binds[a, b] %1
%3 = alias f32[a, b] strides[b, 1] %0
%4 = view f32[n, 3] strides[6, 1] %0[i0, i1]
%5 = compute f32[n, 3] strides[3, 1] %4[i0, i1] reason "no view of strides [6, 1] has the shape [b, a]"
%6 = alias f32[b, a] strides[a, 1] %5
output "packed" = %3
output "sliced" = %6
)");
}

TEST(Hoist, PreparesTheConstantWorkOfNestedRegionsOnce) {
  tensor::Function function = tensor::parse_function(R"(
%0 = input "x" f32[2]
%1 = input "z" f32[n]
%2 = loop binds[t] limit n with(%0) {
  %0 = input "x" f32[2]
  %1 = if t >= 2 with(%0) {
    %0 = input "x" f32[2]
    %1 = constant f32[2] {1.0, 2.0}
    %2 = compute f32[2] exp(%1[i0])
    %3 = compute f32[2] %0[i0] + %2[i0]
    output "x" = %3
  } else {
    %0 = input "x" f32[2]
    %1 = constant f32[2] {1.0, 2.0}
    %2 = compute f32[2] exp(%1[i0])
    %3 = compute f32[2] -%1[i0]
    %4 = compute f32[2] %0[i0] * %2[i0] + %3[i0]
    output "x" = %4
  }
  %2 = result f32[2] %1
  output "x" = %2
}
%3 = result f32[2] %2
output "y" = %3
)");
  const tensor::Function prepare = hoist_constants(function);
  tensor::verify(function);
  EXPECT_EQ("\n" + tensor::to_string(prepare), R"(
%0 = constant f32[2] {1.0, 2.0}
%1 = compute f32[2] exp(%0[i0])
%2 = constant f32[2] {1.0, 2.0}
%3 = compute f32[2] -%2[i0]
output "prepared0" = %1
output "prepared1" = %3
)");
  EXPECT_EQ("\n" + tensor::to_string(function), R"(
%0 = input "x" f32[2]
%1 = input "z" f32[n]
%2 = input "prepared0" f32[2]
%3 = input "prepared1" f32[2]
%4 = loop binds[t] limit n with(%0, %2, %3) {
  %0 = input "x" f32[2]
  %1 = input "prepared0" f32[2]
  %2 = input "prepared1" f32[2]
  %3 = if t >= 2 with(%0, %1, %1, %2) {
    %0 = input "x" f32[2]
    %1 = input "prepared0" f32[2]
    %2 = compute f32[2] %0[i0] + %1[i0]
    %3 = input "unused" f32[2]
    %4 = input "unused" f32[2]
    output "x" = %2
  } else {
    %0 = input "x" f32[2]
    %1 = input "unused" f32[2]
    %2 = input "prepared0" f32[2]
    %3 = input "prepared1" f32[2]
    %4 = compute f32[2] %0[i0] * %2[i0] + %3[i0]
    output "x" = %4
  }
  %4 = result f32[2] %3
  output "x" = %4
}
%5 = result f32[2] %4
output "y" = %5
)");
}

TEST(Groups, OfOrderedOperationsHaveAnInputForEachOperand) {
  tensor::Function function = tensor::parse_function(R"(
%0 = input "x" i64[n]
%1 = sort i64[n] axis 0 %0
%2 = scatter i64[n] axis 0 %0, %1, %0
output "y" = %2
)");
  fuse(function);
  const std::vector<Group> groups = extract_groups(function);
  ASSERT_EQ(groups.size(), 2);
  EXPECT_EQ(groups[1].operands, (std::vector{0, 1, 0}));
  EXPECT_EQ("\n" + tensor::to_string(groups[1].function), R"(
%0 = input "in0" i64[n] strides[1]
%1 = input "in1" i64[n] strides[1]
%2 = input "in2" i64[n] strides[1]
%3 = scatter i64[n] axis 0 %0, %1, %2
output "out" = %3
)");
}

}  // namespace
}  // namespace anyshape::graph
