#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "model_writer.h"
#include "support/arrays.h"
#include "support/errors.h"
#include "tensor/text/text.h"

namespace anyshape::onnx {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using testing::ModelWriter;

std::string refusal(const Source& source, ErrorCode code = ErrorCode::invalid_model,
                    const ImportOptions& options = {}) {
  return testing::error_of(code, [&] { import_model(source, options); });
}

ModelWriter with_input() { return ModelWriter().input("x", {"n", "2"}).output("y"); }

Source with_external_data(const std::string& location, const std::string& offset) {
  const auto entry = [](const std::string& key, const std::string& value) {
    return ModelWriter::field(13, ModelWriter::field(1, key) + ModelWriter::field(2, value));
  };
  const std::string contents =
      ModelWriter::number(14, 1) + entry("location", location) + entry("offset", offset);
  Source source = ModelWriter().tensor("y", 1, {2}, contents).output("y").source();
  source.open_external = [](const std::string&) { return testing::floats({3}, {1, 2, 3}).bytes; };
  return source;
}

TEST(Reader, SaysWhatAFileThatIsNoModelIs) {
  const auto refusal_of = [](const std::string& text) { return refusal({ModelWriter::own(text)}); };
  EXPECT_EQ(refusal_of(""), "the model is empty");
  EXPECT_THAT(refusal_of("version https://git-lfs.github.com/spec/v1\n"), HasSubstr("Git LFS"));
  EXPECT_THAT(refusal_of("\n<!DOCTYPE html>"), HasSubstr("HTML"));
  EXPECT_THAT(refusal_of("some words"), HasSubstr("not an ONNX model"));
}

TEST(Reader, RefusesEveryTruncation) {
  const std::string whole = with_input().zeros("w", {2}).node("y", "Add", {"x", "w"}).bytes();
  for (size_t length = 1; length < whole.size(); ++length) {
    EXPECT_THAT(refusal({ModelWriter::own(whole.substr(0, length))}), HasSubstr("truncated"));
  }
}

TEST(Reader, SortsNodesAndSkipsDeadOnes) {
  const ModelWriter model = with_input()
                                .node("y", "Neg", {"t"})
                                .node("dead", "Mystery", {"nowhere"})
                                .node("t", "Abs", {"x"});
  EXPECT_EQ(tensor::to_string(import_model(model.source()).function),
            R"IR(%0 = input "x" f32[n0, 2]
%1 = compute f32[n0, 2] abs(%0[i0, i1]) from "node 't' (Abs)"
%2 = compute f32[n0, 2] -%1[i0, i1] from "node 'y' (Neg)"
output "y" = %2
)IR");
}

TEST(Reader, RefusesBrokenGraphs) {
  EXPECT_EQ(refusal(with_input().node("y", "Neg", {"t"}).node("t", "Abs", {"y"}).source()),
            "the graph has a cycle through node 'y' (Neg)");
  EXPECT_EQ(refusal(with_input().node("y", "Neg", {"t"}).source()),
            "node 'y' (Neg) names 't', which no node, input or initializer defines");
  EXPECT_EQ(refusal(with_input().node("y", "Neg", {"x"}).node("y", "Abs", {"x"}).source()),
            "node 'y' (Abs) defines 'y', which is already defined");
  EXPECT_EQ(refusal(with_input().integers("w", {1}).node("y", "Add", {"x", "w"}).source()),
            "node 'y' (Add): 'w' is int64, but must be float like the other operands");
  EXPECT_EQ(refusal(ModelWriter().tensor("y", 7, {2}, "").output("y").source()),
            "tensor 'y' has 0 bytes of data, but its shape needs 16");
}

TEST(Reader, ListsAllUnsupportedOperatorsAtOnce) {
  const ModelWriter model =
      with_input().node("a", "Foo", {"x"}).node("b", "Bar", {"a"}).node("y", "Foo", {"b"});
  EXPECT_EQ(refusal(model.source(), ErrorCode::unsupported),
            "the model uses operators that are not supported: Bar (1 node), Foo (2 nodes)");
}

TEST(Reader, RefusesWhatItDoesNotImplement) {
  constexpr ErrorCode code = ErrorCode::unsupported;
  EXPECT_EQ(refusal(ModelWriter().input("y", {}, 14).output("y").source(), code),
            "input 'y' has the element type complex64, which is not supported");
  EXPECT_EQ(refusal(with_input().node("y", "Neg", {"x"}, {{"twice", {1}}}).source(), code),
            "node 'y' (Neg): its attribute 'twice' is not supported in opset 21");
  EXPECT_THAT(refusal(with_input().node("y", "Selu", {"x"}).source(5), code),
              HasSubstr("Selu before opset 6"));
}

TEST(Reader, AnInitializerListedAsAnInputIsAConstantInTheSourcesBytes) {
  const Source source =
      with_input().input("w", {"2"}).zeros("w", {2}).node("y", "Add", {"x", "w"}).source();
  const Imported imported = import_model(source);
  ASSERT_EQ(imported.signature.inputs.size(), 1);
  EXPECT_EQ(imported.function[1].data.owner, source.model.owner);
}

TEST(Reader, ChecksExternalData) {
  const Bytes data = import_model(with_external_data("sub/w.bin", "4")).function[0].data;
  EXPECT_THAT(testing::elements_of({.bytes = data}), ElementsAre(2, 3));
  EXPECT_THAT(refusal(with_external_data("w.bin", "8")), HasSubstr("which has only 12"));
  EXPECT_THAT(refusal(with_external_data("w.bin", "-4")), HasSubstr("the offset '-4'"));
  for (const char* location : {"", "/w.bin", "../w.bin", "a/../../w.bin", "C:\\w.bin"}) {
    EXPECT_THAT(refusal(with_external_data(location, "0")), HasSubstr("inside the model's folder"));
  }
}

TEST(Reader, ReadsNarrowIntegersFromTheirWideField) {
  const Array array = read_tensor(ModelWriter::own(
      ModelWriter::number(1, 2) + ModelWriter::number(2, 3) + ModelWriter::numbers(5, {-3, 4})));
  EXPECT_EQ(array.type, DType::i8);
  EXPECT_THAT(testing::elements_of<int8_t>(array), ElementsAre(-3, 4));
}

TEST(Reader, ADetachedModelImportsAsTheOriginalDoes) {
  const Source source = with_input()
                            .zeros("w", {2, 500})
                            .integers("shape", {-1, 100})
                            .node("t", "MatMul", {"x", "w"})
                            .node("y", "Reshape", {"t", "shape"})
                            .source();
  const Detached detached = detach_weights(source);
  ASSERT_EQ(detached.weights.size(), 1);
  EXPECT_LT(detached.model.size, 300);
  const auto open = [&](const std::string& name) { return detached.weights.at(std::stoi(name)); };
  EXPECT_EQ(tensor::to_string(import_model({detached.model, open}).function),
            tensor::to_string(import_model(source).function));
}

TEST(Options, FixDimensionsAndInputs) {
  const Source source = with_input().input("b", {"n", "1"}).node("y", "Add", {"x", "b"}).source();
  EXPECT_EQ(import_model(source, {.fixed_dimensions = {{"n", 3}}}).function[0].shape,
            (tensor::Shape{3, 2}));
  const Imported imported =
      import_model(source, {.constants = {{"b", testing::floats({1, 1}, {5})}}});
  ASSERT_EQ(imported.signature.inputs.size(), 1);
  EXPECT_EQ(imported.function[0].shape, (tensor::Shape{1, 2}));

  constexpr ErrorCode code = ErrorCode::invalid_input;
  EXPECT_EQ(refusal(source, code, {.fixed_dimensions = {{"batch", 3}}}),
            "no input has a dimension named 'batch'; the model has 'n'");
  EXPECT_EQ(refusal(source, code, {.constants = {{"b", testing::floats({1, 2}, {5, 6})}}}),
            "input 'b' has size 1 on axis 1, but the constant given for it has 2");
}

}  // namespace
}  // namespace anyshape::onnx
