// api_checks MODEL OUT STRUCTURES: MODEL computes y = a - b on floats of the shape [batch, 2].
// test_c_api.py has the text of the model STRUCTURES.

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <iterator>
#include <vector>

#include "anyshape/anyshape.hpp"

namespace {

std::string model_path;
std::string module_path;
std::string structures_path;
constexpr std::array<int64_t, 2> shape{2, 2};
constexpr std::array<float, 4> values{1, 2, 4, 8};

anyshape::Model open() {
  return anyshape::Model(model_path, anyshape::Options().builder(anyshape_compiler()).threads(2));
}

// Gives `b` as the transpose of `a`.
void set_inputs(anyshape::Run& run) {
  run.set_input("a", {2, 2}, values);
  run.set_input("b", ANYSHAPE_FLOAT32, shape, values.data(), {1, 2});
}

template <typename Values>
constexpr bool is_taken_as_input =
    requires(anyshape::Run run) { run.set_input("a", {4}, std::declval<Values>()); };
static_assert(is_taken_as_input<std::vector<float>&> && is_taken_as_input<std::span<const bool>>);
static_assert(!is_taken_as_input<std::vector<float>> && !is_taken_as_input<std::string&>);

TEST(Api, DescribesTheModel) {
  const anyshape::Model model = open();
  ASSERT_EQ(model.inputs().size(), anyshape_model_input_count(model.get()));
  const anyshape::Port port = model.inputs().at(1);
  EXPECT_EQ(port.name, "b");
  EXPECT_EQ(port.type, ANYSHAPE_FLOAT32);
  EXPECT_EQ(port.shape, (std::vector<int64_t>{-1, 2}));
  EXPECT_EQ(port.dim_names, (std::vector<std::string>{"batch", ""}));
  EXPECT_EQ(model.outputs().size(), 1);

  const anyshape::ModelMetadata metadata = model.metadata();
  EXPECT_EQ(metadata.producer_name, "tests");
  EXPECT_EQ(metadata.domain, "its domain");
  EXPECT_EQ(metadata.description, "its text");
  EXPECT_EQ(metadata.graph_name, "small");
  EXPECT_EQ(metadata.graph_description, "its graph's text");
  EXPECT_EQ(metadata.version, 7);
  EXPECT_EQ(metadata.custom, (std::map<std::string, std::string>{{"purpose", "testing"}}));
  EXPECT_EQ(anyshape_model_property(model.get(), "purpose"), nullptr);
}

TEST(Api, DescribesTheDevices) {
  const std::vector<anyshape::Device> devices = anyshape::devices();
  EXPECT_EQ(devices.at(0).name, "cpu");
  EXPECT_EQ(devices.at(0).kind, "cpu");
  EXPECT_GT(devices.at(0).memory, 0);
  EXPECT_FALSE(devices.at(0).capabilities.empty());
  EXPECT_EQ(anyshape_device_description(devices.size()), nullptr);
  EXPECT_EQ(anyshape_device_capability(devices.size(), 0), nullptr);
  EXPECT_EQ(anyshape_device_memory(devices.size()), 0);
}

TEST(Api, NamesCodesAndMeasuresTypes) {
  EXPECT_STREQ(anyshape_code_name(ANYSHAPE_OK), "ok");
  EXPECT_STREQ(anyshape_code_name(ANYSHAPE_DEVICE_LOST), "device_lost");
  EXPECT_STREQ(anyshape_code_name(ANYSHAPE_INTERNAL), "internal");
  EXPECT_EQ(anyshape_type_size(ANYSHAPE_BFLOAT16), 2);
  EXPECT_EQ(anyshape_type_size(ANYSHAPE_INT4), 1);
  EXPECT_EQ(anyshape_type_size(ANYSHAPE_STRING), sizeof(const char*));
  EXPECT_EQ(anyshape_type_size(14), 0);
}

TEST(Api, TheWrapperRefusesElementsOfAnotherTypeOrCount) {
  anyshape::Run run(open());
  EXPECT_THROW(run.set_input("a", {3, 2}, values), anyshape::Error);
  EXPECT_THROW(run.set_input("a", ANYSHAPE_FLOAT32, shape, values.data(), {1}), anyshape::Error);
  EXPECT_THROW(anyshape::Options().constant("a", {}, values), anyshape::Error);
  set_inputs(run);
  run.execute();
  EXPECT_EQ(run.output("y").values<float>()[1], -2);
  EXPECT_THROW(run.output("y").values<int32_t>(), anyshape::Error);

  anyshape::Tensor integers("cpu", ANYSHAPE_INT32, shape);
  EXPECT_THROW(integers.write(values), anyshape::Error);
  EXPECT_THROW(integers.read<float>(), anyshape::Error);
}

TEST(Api, WithCompilingForbiddenOnlyWhatIsCachedOpens) {
  anyshape::Options options;
  options.builder(anyshape_compiler()).fix_dim("batch", 77);
  EXPECT_THROW(anyshape::Model(model_path, options.allow_compile(false)), anyshape::Error);
  EXPECT_NO_THROW(anyshape::Model(model_path, options.allow_compile(true)));
  EXPECT_NO_THROW(anyshape::Model(model_path, options.allow_compile(false)));
}

TEST(Api, ACompileOptionSetByItsKeywordIsThatOfItsOwnFunction) {
  const auto is_cached = [](anyshape::Options& options) {
    options.builder(anyshape_compiler()).fix_dim("batch", 78).allow_compile(false);
    anyshape_model* model = nullptr;
    const anyshape_code code = anyshape_model_open(model_path.c_str(), options.get(), &model);
    anyshape_model_destroy(model);
    return code == ANYSHAPE_OK;
  };
  anyshape::Options options;
  options.builder(anyshape_compiler()).fix_dim("batch", 78).precision("fp16").fast_math(false);
  const anyshape::Model compiled(model_path, options);
  EXPECT_TRUE(is_cached(anyshape::Options().set("precision", "fp16").set("fast_math", "false")));
  EXPECT_FALSE(is_cached(anyshape::Options().set("precision", "fp16").set("fast_math", "true")));
  EXPECT_FALSE(is_cached(anyshape::Options().set("fast_math", "false")));
}

TEST(Api, AWrongCompileOptionIsRefusedWithTheChoices) {
  const anyshape::Options options;
  const auto refusal = [&](const char* keyword, const char* value) {
    const anyshape_code code = anyshape_options_set(options.get(), keyword, value);
    return std::string(anyshape_code_name(code)) + ": " + anyshape_last_error();
  };
  EXPECT_EQ(refusal("fast_math", "no"),
            "invalid_input: fast_math must be 'true' or 'false', not 'no'");
  EXPECT_EQ(refusal("fast_math", nullptr), "invalid_input: the argument 'fast_math' is NULL");
  EXPECT_EQ(refusal(nullptr, "true"), "invalid_input: the argument 'keyword' is NULL");
  EXPECT_TRUE(refusal("precision", "half").starts_with("unsupported: precision 'half'"));
  EXPECT_TRUE(
      refusal("consts", "b").starts_with("invalid_input: 'consts' cannot be given as text"));
  for (const char* keyword : {"speed", "", "copy_before_write"}) {
    EXPECT_NE(refusal(keyword, "true").find("is not a compile option; those are 'fix_dims'"),
              std::string::npos);
  }
}

TEST(Api, ARunOutlivesItsModelAndWritesIntoTheCallersMemory) {
  anyshape::Run run(open());
  std::array<float, 4> result{};
  set_inputs(run);
  run.set_output("y", result.data(), sizeof result);
  run.execute();
  EXPECT_EQ(result, (std::array<float, 4>{0, -2, 2, 0}));
  EXPECT_EQ(run.output("y").data, result.data());
  EXPECT_EQ(run.output("y").shape[0], 2);
}

TEST(Api, RunsOnAVulkanDevice) {
  ASSERT_GE(anyshape_device_count(), 2);
  anyshape::Options options;
  options.builder(anyshape_compiler()).device(anyshape_device_name(1));
  anyshape::Run run(anyshape::Model{model_path, options});
  std::array<float, 4> result{};
  set_inputs(run);
  run.set_output("y", result.data(), sizeof result);
  run.execute();
  EXPECT_EQ(result, (std::array<float, 4>{0, -2, 2, 0}));
}

TEST(Api, TensorsStayOnTheirDeviceAndMayBeOverwritten) {
  for (const char* device : {"cpu", "vulkan"}) {
    anyshape::Run run(anyshape::Model(
        model_path, anyshape::Options().builder(anyshape_compiler()).device(device)));
    anyshape::Tensor a(device, ANYSHAPE_FLOAT32, shape);
    a.write(values);
    run.set_input("a", a);
    run.set_input("b", a.view(0, shape, {1, 2}));
    run.set_output("y", a);
    run.execute();
    EXPECT_EQ(a.read<float>(), (std::vector<float>{0, -2, 2, 0}));
    EXPECT_EQ(run.output("y").data, nullptr);
    EXPECT_THROW(run.output("y").values<float>(), anyshape::Error);

    run.keep_on_device("y");
    run.execute();
    const anyshape::Tensor y = run.output_tensor("y");
    EXPECT_EQ(y.device(), a.device());
    a.slice(1, 0, 1).copy_from(y.slice(1, 1, 2));
    EXPECT_EQ(a.read<float>(), (std::vector<float>{-4, -2, 0, 0}));

    run.set_output("y", nullptr, 0);
    run.execute();
    EXPECT_NE(run.output("y").data, nullptr);
    EXPECT_THROW(run.output_tensor("y"), anyshape::Error);
  }
}

TEST(Api, AViewStaysInItsMemoryAndIsWrittenOnlyWithoutRepeats) {
  anyshape::Tensor tensor("cpu", ANYSHAPE_FLOAT32, shape);
  EXPECT_THROW(tensor.view(1, shape, {2, 1}), anyshape::Error);
  EXPECT_THROW(tensor.view(1, shape, {-2, 1}), anyshape::Error);
  EXPECT_THROW(tensor.view(0, shape, {INT64_MAX, INT64_MAX}), anyshape::Error);
  EXPECT_THROW(tensor.view(0, shape, {1}), anyshape::Error);
  anyshape_tensor* view = nullptr;
  EXPECT_EQ(anyshape_tensor_view(tensor.get(), 0, 2, shape.data(), nullptr, &view),
            ANYSHAPE_INVALID_INPUT);
  EXPECT_THROW(tensor.write(values.data(), sizeof values - 1), anyshape::Error);
  tensor.write(values.data(), sizeof values);

  anyshape::Tensor repeated = tensor.view(2, shape, {0, 1});
  std::array<float, 4> result{};
  repeated.read(result.data(), sizeof result);
  EXPECT_EQ(result, (std::array<float, 4>{4, 8, 4, 8}));
  EXPECT_THROW(repeated.write(values.data(), sizeof values), anyshape::Error);
}

TEST(Api, FailuresAreCodesAndTheNextRunWorks) {
  anyshape::Run run(open());
  EXPECT_EQ(anyshape_run_execute(run.get()), ANYSHAPE_INVALID_INPUT);
  EXPECT_STREQ(anyshape_last_error(), "inputs 'a', 'b' are missing");
  EXPECT_THROW(run.output("y"), anyshape::Error);
  EXPECT_THROW(run.set_input("c", ANYSHAPE_FLOAT32, shape, values.data()), anyshape::Error);
  EXPECT_THROW(run.set_input("a", ANYSHAPE_FLOAT32, shape, nullptr), anyshape::Error);
  EXPECT_EQ(anyshape_run_execute(nullptr), ANYSHAPE_INVALID_INPUT);
  set_inputs(run);
  run.set_cancelled(true);
  EXPECT_EQ(anyshape_run_execute(run.get()), ANYSHAPE_CANCELLED);
  run.set_cancelled(false);
  EXPECT_EQ(anyshape_run_execute(run.get()), ANYSHAPE_OK);
}

TEST(Api, ErrorsCrossFromTheCompilersLibrary) {
  anyshape::Options options;
  options.builder(anyshape_compiler());
  anyshape_model* model = nullptr;
  EXPECT_EQ(anyshape_model_open_memory("\xff\xff", 2, options.get(), &model),
            ANYSHAPE_INVALID_MODEL);
  EXPECT_EQ(model, nullptr);
}

TEST(Api, CompilesAModuleAndLoadsItFromMemory) {
  anyshape::Options options;
  options.builder(anyshape_compiler()).constant("b", shape, values).fix_dim("batch", 2);
  anyshape::compile(model_path, module_path, options.add_target("cpu").strip(true));

  std::ifstream file(module_path, std::ios::binary);
  const std::vector<char> bytes(std::istreambuf_iterator<char>(file), {});
  const auto contents = std::as_bytes(std::span(bytes));
  EXPECT_EQ(anyshape::Model(contents).inputs().size(), 1);

  // With a builder, the bytes could be meant as an ONNX model.
  anyshape::Options compiling;
  compiling.builder(anyshape_compiler());
  EXPECT_THROW(anyshape::Model(contents, compiling), anyshape::Error);
  EXPECT_EQ(anyshape::Model(contents, compiling.trusted(true)).inputs().size(), 1);
}

TEST(Api, TakesStringsSequencesAndAnyRank) {
  const anyshape::Model model(structures_path, anyshape::Options().builder(anyshape_compiler()));
  EXPECT_EQ(model.inputs().at(0).type, ANYSHAPE_STRING);
  EXPECT_EQ(model.inputs().at(1).kind, ANYSHAPE_PORT_SEQUENCE);
  anyshape::Run run(model);
  const std::array words{"ja", "naïve"};
  run.set_input("words", {2}, words);
  run.set_input("parts[0]", {1, 4}, values);
  run.set_input("parts[1]", {1, 4}, values);
  run.execute();
  EXPECT_STREQ(run.output("loud").values<const char*>()[1], "naïve!");
  EXPECT_TRUE(std::ranges::equal(run.output("squeezed").shape, std::array{2, 4}));

  run.clear_inputs();
  run.set_input("words", {1, 2}, words);
  run.set_input("parts[0]", {1, 4}, values);
  run.execute();
  EXPECT_TRUE(std::ranges::equal(run.output("loud").shape, std::array{1, 2}));
  EXPECT_TRUE(std::ranges::equal(run.output("squeezed").shape, std::array{4}));
  EXPECT_TRUE(std::ranges::equal(run.output("squeezed").values<float>(), values));
}

TEST(Api, DoesNotCompileOverTheModel) {
  anyshape::Options options;
  options.builder(anyshape_compiler());
  EXPECT_EQ(anyshape_compile(model_path.c_str(), model_path.c_str(), options.get()),
            ANYSHAPE_INVALID_INPUT);
  EXPECT_EQ(open().inputs().size(), 2);
}

}  // namespace

int main(int count, char** words) {
  testing::InitGoogleTest(&count, words);
  if (count != 4) return 2;
  model_path = words[1];
  module_path = words[2];
  structures_path = words[3];
  return RUN_ALL_TESTS();
}
