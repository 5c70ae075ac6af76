#include <gtest/gtest.h>

#include "model_writer.h"
#include "support/errors.h"
#include "tensor/text/text.h"
#include "tensor/verify.h"

namespace anyshape::onnx {
namespace {

using testing::ModelWriter;

/// The function with the output "y", after a line break, and without the operations' origins.
std::string imported(ModelWriter model) {
  tensor::Function function = import_model(model.output("y").source()).function;
  tensor::verify(function);
  for (tensor::Op& op : function.ops) op.origins.clear();
  for (module::Check& check : function.checks) {
    if (!check.message.ends_with(module::guess_suffix)) continue;
    check.message.replace(check.message.find(module::guess_suffix), std::string::npos,
                          " (a guess)");
    check.values.resize(check.values.size() - 2);
  }
  return "\n" + tensor::to_string(function);
}

TEST(Symbols, OnlyRealNamesAreShared) {
  EXPECT_EQ(imported(ModelWriter().input("y", {"a b", "a b", "?", "?", "", "-1"})), R"IR(
%0 = input "y" f32[n0, n0, n1, n2, n3, n4]
output "y" = %0
)IR");
}

TEST(PartialEvaluation, AShapeSubgraphLeavesOnlyItsReshape) {
  EXPECT_EQ(imported(ModelWriter()
                         .input("x", {"batch", "length", "8"})
                         .integers("front", {0, 1})
                         .integers("back", {-1, 4})
                         .node("shape", "Shape", {"x"})
                         .node("kept", "Gather", {"shape", "front"})
                         .node("target", "Concat", {"kept", "back"}, {{"axis", {0}}})
                         .node("y", "Reshape", {"x", "target"})),
            R"IR(
symbol n0 in [1, inf]
symbol n1 in [1, inf]
%0 = input "x" f32[n0, n1, 8]
%1 = reshape f32[n0, n1, 2, 4] %0
check n0 >= 1 "node 'y' (Reshape)": "it has a size of -1 beside a size of {} (a guess)", n0
check n1 >= 1 "node 'y' (Reshape)": "it has a size of -1 beside a size of {} (a guess)", n1
output "y" = %1
)IR");
}

TEST(PartialEvaluation, SizesThatAKernelReadsAreMaterialised) {
  EXPECT_EQ(imported(ModelWriter()
                         .input("x", {"n", "2"})
                         .node("shape", "Shape", {"x"})
                         .node("twice", "Add", {"shape", "shape"})
                         .node("real", "Cast", {"twice"}, {{"to", {1}}})
                         .node("y", "Div", {"x", "real"})),
            R"IR(
%0 = input "x" f32[n0, 2]
%1 = compute f32[2] choose(i0; f32(index(2*n0)), 4.0)
%2 = compute f32[n0, 2] %0[i0, i1] / %1[i1]
output "y" = %2
)IR");
}

TEST(Facts, ALaterBoundCleansAnEarlierSlice) {
  EXPECT_EQ(imported(ModelWriter()
                         .input("x", {"length"})
                         .zeros("table", {512})
                         .integers("zero", {0})
                         .node("length", "Shape", {"x"})
                         .node("rows", "Slice", {"table", "zero", "length"})
                         .node("y", "Add", {"x", "rows"})),
            R"IR(
symbol n0 in [0, 512]
%0 = input "x" f32[n0]
%1 = constant f32[512] {...}
%2 = view f32[n0] %1[i0]
%3 = compute f32[n0] %0[i0] + %2[i0]
check n0 < 513 "node 'y' (Add)": "a size of {} does not broadcast with a slice of at most {}", n0, 512
output "y" = %3
)IR");
}

TEST(Facts, ABoundOnASumCleansItToo) {
  EXPECT_EQ(imported(ModelWriter()
                         .input("past", {"p"})
                         .input("new", {"q"})
                         .zeros("table", {512})
                         .integers("zero", {0})
                         .node("x", "Concat", {"past", "new"}, {{"axis", {0}}})
                         .node("length", "Shape", {"x"})
                         .node("rows", "Slice", {"table", "zero", "length"})
                         .node("y", "Add", {"x", "rows"})),
            R"IR(
%0 = input "past" f32[n0]
%1 = input "new" f32[n1]
%2 = concat f32[n0 + n1] axis 0 %0, %1
%3 = constant f32[512] {...}
%4 = view f32[n0 + n1] %3[i0]
%5 = compute f32[n0 + n1] %2[i0] + %4[i0]
check n0 + n1 < 513 "node 'y' (Add)": "a size of {} does not broadcast with a slice of at most {}", n0 + n1, 512
output "y" = %5
)IR");
}

TEST(Facts, EqualSizesBecomeOneSymbolOrAConstant) {
  EXPECT_EQ(imported(ModelWriter()
                         .input("a", {"m", "k"})
                         .input("b", {"j", "n"})
                         .zeros("w", {24})
                         .node("t", "MatMul", {"a", "b"})
                         .node("y", "MatMul", {"t", "w"})),
            R"IR(
%0 = input "a" f32[n0, n1]
%1 = input "b" f32[n1, 24]
%2 = compute f32[n0, 24] sum[n1] %0[i0, r0] * %1[r0, i1]
%3 = constant f32[24] {...}
%4 = compute f32[n0] sum[24] %2[i0, r0] * %3[r0]
output "y" = %4
)IR");
}

TEST(Facts, ASymbolGivesWayToTheSumThatItEquals) {
  EXPECT_EQ(imported(ModelWriter()
                         .input("past", {"p"})
                         .input("new", {"q"})
                         .input("mask", {"total"})
                         .node("x", "Concat", {"past", "new"}, {{"axis", {0}}})
                         .node("y", "MatMul", {"mask", "x"})),
            R"IR(
%0 = input "past" f32[n0]
%1 = input "new" f32[n1]
%2 = input "mask" f32[n2]
%3 = view f32[n0 + n1] %2[i0]
%4 = concat f32[n0 + n1] axis 0 %0, %1
%5 = compute f32[] sum[n0 + n1] %3[r0] * %4[r0]
check min(n0 + n1 - n2, -n0 - n1 + n2) >= 0 "node 'y' (MatMul)": "it multiplies rows of length {} by columns of length {}", n2, n0 + n1
output "y" = %5
)IR");
}

TEST(Facts, WindowsBoundTheImageThroughEarlierLayers) {
  EXPECT_EQ(
      imported(ModelWriter()
                   .input("x", {"1", "2", "h", "w"})
                   .zeros("w", {4, 2, 3, 3})
                   .node("t", "MaxPool", {"x"}, {{"kernel_shape", {2, 2}}, {"strides", {2, 2}}})
                   .node("y", "Conv", {"t", "w"}, {{"pads", {0, 1, 0, 1}}})),
      R"IR(
symbol n0 in [6, inf]
symbol n1 in [2, inf]
%0 = input "x" f32[1, 2, n0, n1]
%1 = compute f32[1, 2, n0/2, n1/2] max[2, 2] %0[0, i1, 2*i2 + r0, 2*i3 + r1]
%2 = constant f32[4, 2, 3, 3] {...}
%3 = compute f32[1, 4, n0/2 - 2, n1/2] sum[3, 3, 2] %1[0, r2, i2 + r0, i3 + r1 - 1 if i3 + r1 >= 1 and i3 + r1 <= n1/2] * %2[i1, r2, r0, r1]
check n0 >= 6 "node 'y' (Conv)": "its window of {} does not fit a padded size of {}", 3, n0/2
check n1 >= 2 "node 't' (MaxPool)": "its window of {} does not fit a padded size of {} (a guess)", 2, n1
output "y" = %3
)IR");
}

TEST(Facts, ASymbolThatMayBeOneStillBroadcasts) {
  EXPECT_EQ(
      imported(ModelWriter().input("a", {"p"}).input("b", {"q"}).node("y", "Add", {"a", "b"})),
      R"IR(
%0 = input "a" f32[n0]
%1 = input "b" f32[n1]
%2 = compute f32[broadcast(n0, n1)] %0[i0*select(n0 - 2, 1, 0)] + %1[i0*select(n1 - 2, 1, 0)]
check max(min(n0 - n1, -n0 + n1), max(min(n0 - 1, -n0 + 1), min(n1 - 1, -n1 + 1))) >= 0 "node 'y' (Add)": "sizes {} and {} do not broadcast", n0, n1
output "y" = %2
)IR");
}

TEST(Facts, WhatNoInputSatisfiesIsAnInvalidModel) {
  const ModelWriter model = ModelWriter()
                                .input("x", {"n"})
                                .zeros("w", {1})
                                .node("longer", "Concat", {"x", "w"}, {{"axis", {0}}})
                                .node("y", "MatMul", {"x", "longer"});
  EXPECT_EQ(testing::error_of(ErrorCode::invalid_model, [&] { imported(model); }),
            "node 'y' (MatMul): it multiplies rows of length n by columns of length n + 1");
}

}  // namespace
}  // namespace anyshape::onnx
