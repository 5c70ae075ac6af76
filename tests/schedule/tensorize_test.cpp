#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>

#include "ir_text/parse_function.h"
#include "schedule/illegal.h"
#include "schedule/schedule.h"
#include "tensor/text/text.h"

namespace anyshape::schedule {
namespace {

const target::TileOperation& row(std::string_view name) {
  return *std::ranges::find(target::tile_operations(), name, &target::TileOperation::name);
}

// A stage of 6 × 16 results that reduces `term` over two axes.
struct Product {
  explicit Product(std::string_view term, std::string_view operands = "f32",
                   std::string_view result = "f32", std::string_view reducer = "sum")
      : schedule(tensor::parse_function(
            fmt::format(R"(
%0 = input "a" {0}[6, 3, 32]
%1 = input "b" {0}[3, 32, 16]
%2 = compute {1}[6, 16] {2}[3, 32] {3}
)",
                        operands, result, reducer,
                        fmt::format(fmt::runtime(term), "%0[i0, r0, r1]", "%1[r0, r1, i1]")))) {}

  // Why the micro-kernel is refused; empty if it is not.
  std::string tensorize(std::string_view operation, std::string_view target) {
    try {
      schedule.tensorize(rows, columns, k, row(operation), target::parse_target(target));
      schedule.verify();
    } catch (const Illegal& illegal) {
      return illegal.reason;
    }
    return "";
  }

  // The loops from the outermost, with their kinds, and a bracket where the accumulators start.
  std::string loops() const {
    const Nest& nest = schedule.nest(2);
    std::string text;
    for (const int id : nest.loops) {
      const Variable& loop = nest.variables[id];
      text += fmt::format("{}{}{}{}", text.empty() ? "" : " ",
                          id == nest.accumulates_from ? "[" : "", loop.name.substr(4),
                          loop.kind == kernel::LoopKind::unrolled ? ":unrolled"
                          : loop.kind == kernel::LoopKind::vector ? ":vector"
                          : loop.kind == kernel::LoopKind::thread ? ":thread"
                                                                  : "");
    }
    return text;
  }

  Schedule schedule;
  std::optional<Loop> rows = Schedule::axis(2, 0);
  Loop columns = Schedule::axis(2, 1);
  Loop k = schedule.reduction_axis(2, 1);
};

TEST(Tensorize, MakesARegisterTileInsideTheWholeReduction) {
  Product product("{} * {}");
  EXPECT_EQ(product.tensorize("fma", "x86-64-v3"), "");
  EXPECT_EQ(product.loops(), "[r0 r1 i0:unrolled i1o:unrolled i1i:vector");
  EXPECT_EQ(product.schedule.nest(2).tile_operation, &row("fma"));
}

TEST(Tensorize, KeepsAccumulatorsOnlyInsideTheLastSerialOutputLoop) {
  Product product("{} * {}");
  const Split columns = product.schedule.split(product.columns, 4);
  product.columns = columns.inner;
  product.schedule.reorder({product.schedule.reduction_axis(2, 0), columns.outer});
  EXPECT_EQ(product.tensorize("multiply_then_add", "x86-64-v2"), "");
  EXPECT_EQ(product.loops(), "r0 i1o [r1 i0:unrolled i1io:unrolled i1ii:vector");
}

TEST(Tensorize, KeepsAThreadsAccumulatorsOverTheReductionLoopsOutsideIt) {
  Product product("{} * {}");
  const Split columns = product.schedule.split(product.columns, 4);
  product.schedule.reorder({product.schedule.reduction_axis(2, 0), columns.outer});
  product.schedule.bind_workgroups(product.rows.value());
  product.schedule.bind_threads({columns.outer});
  product.schedule.vectorize(columns.inner);
  product.rows.reset();
  product.columns = columns.inner;
  EXPECT_EQ(product.tensorize("fma", "spirv"), "");
  EXPECT_EQ(product.loops(), "i0 [r0 i1o:thread r1 i1i:vector");
}

TEST(Tensorize, TakesOperandsThatAreDecodedAndSumsThatAreScaled) {
  EXPECT_EQ(Product("f32({}) * (f32({}) - 8.0)", "u8").tensorize("fma", "aarch64"), "");
  EXPECT_EQ(Product("f32(tile(sdot; {}, {})) * 0.5", "i32").tensorize("sdot", "aarch64-dotprod"),
            "");
}

TEST(Tensorize, RefusesAnOperationThatTheTargetLacks) {
  EXPECT_EQ(Product("{} * {}").tensorize("fma", "x86-64-v2"),
            "out.r1 is tensorized with 'fma', which needs the feature 'fma' that target "
            "'x86-64-v2' lacks");
}

TEST(Tensorize, RefusesAnotherTermOrReducerThanTheOperations) {
  for (Product product : {Product("{} - {}"), Product("{} * {}", "f64", "f64"),
                          Product("{} * {}", "f32", "f32", "max")}) {
    EXPECT_EQ(product.tensorize("fma", "x86-64-v3"),
              "out.r1 is tensorized with 'fma', but its stage is no sum of a[0] * b[0] with a of "
              "f32 and b of f32");
  }
  EXPECT_EQ(Product("{} * {}").tensorize("cooperative_matrix", "spirv-matrix-16x16x16-32"),
            "out.r1 is tensorized with 'cooperative_matrix', but its stage is no sum of f32(a[0]) "
            "* f32(b[0]) with a of f16 and b of f16");
  EXPECT_EQ(Product("tile(pmaddubsw; {}, {})", "i32", "i32").tensorize("pmaddwd", "x86-64-v3"),
            "out.r1 is tensorized with 'pmaddwd', but its stage is no sum of `tile` nodes of that "
            "operation");
}

TEST(Tensorize, RefusesLoopsOfTheWrongSort) {
  Product product("{} * {}");
  product.rows = product.columns;
  EXPECT_EQ(product.tensorize("fma", "x86-64-v3"),
            "out.r1 is not tensorized with two different output loops of its stage");
  product.k = Schedule::axis(2, 0);
  EXPECT_EQ(product.tensorize("fma", "x86-64-v3"),
            "out.i0 is tensorized as the K loop, but is no reduction loop");
}

TEST(Tensorize, RefusesFragmentsWithoutRowsOrOutsideWorkgroupMemory) {
  Product product("f32({}) * f32({})", "f16");
  EXPECT_EQ(Product(product).tensorize("cooperative_matrix", "spirv-matrix-16x16x16-32"),
            "out.r1 is tensorized, but its sum and operands are not stages in workgroup memory");
  product.rows.reset();
  EXPECT_EQ(product.tensorize("cooperative_matrix", "spirv-matrix-16x16x16-32"),
            "out.r1 is tensorized into matrices, but without a loop over rows");
}

}  // namespace
}  // namespace anyshape::schedule
