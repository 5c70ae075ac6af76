// api_checks MODEL OUT: MODEL computes y = a - b on floats of the shape [batch, 2].

#include <gtest/gtest.h>

#include <array>
#include <fstream>
#include <iterator>
#include <vector>

#include "anyshape/anyshape.hpp"

namespace {

std::string model_path;
std::string module_path;
constexpr std::array<int64_t, 2> shape{2, 2};
constexpr std::array<float, 4> values{1, 2, 4, 8};

anyshape::Model open() {
  return anyshape::Model(model_path, anyshape::Options().builder(anyshape_compiler()).threads(2));
}

// Gives `b` as the transpose of `a`.
void set_inputs(anyshape::Run& run) {
  constexpr std::array<int64_t, 2> transposed{1, 2};
  run.set_input("a", ANYSHAPE_FLOAT32, shape, values.data());
  run.set_input("b", ANYSHAPE_FLOAT32, shape, values.data(), transposed.data());
}

TEST(Api, DescribesTheModel) {
  const anyshape::Model model = open();
  ASSERT_EQ(anyshape_model_input_count(model.get()), 2);
  const anyshape_port* port = anyshape_model_input(model.get(), 1);
  EXPECT_STREQ(anyshape_port_name(port), "b");
  EXPECT_EQ(anyshape_port_type(port), ANYSHAPE_FLOAT32);
  EXPECT_STREQ(anyshape_port_dim_name(port, 0), "batch");
  EXPECT_EQ(anyshape_port_dim(port, 0), -1);
  EXPECT_EQ(anyshape_port_dim(port, 1), 2);
  EXPECT_EQ(anyshape_model_output(model.get(), 1), nullptr);
  EXPECT_STREQ(anyshape_model_metadata(model.get(), "purpose"), "testing");
  EXPECT_STREQ(anyshape_device_name(0), "cpu");
  EXPECT_STREQ(anyshape_device_kind(0), "cpu");
  EXPECT_NE(anyshape_device_description(0), nullptr);
  EXPECT_EQ(anyshape_device_description(anyshape_device_count()), nullptr);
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
  options.builder(anyshape_compiler());
  anyshape::check(anyshape_options_set_device(options.get(), anyshape_device_name(1)));
  anyshape::Run run(anyshape::Model(model_path.c_str(), options));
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
    a.write(values.data(), sizeof values);
    constexpr std::array<int64_t, 2> transposed{1, 2};
    run.set_input("a", a);
    run.set_input("b", a.view(0, shape, transposed.data()));
    run.set_output("y", a);
    run.execute();
    std::array<float, 4> result{};
    a.read(result.data(), sizeof result);
    EXPECT_EQ(result, (std::array<float, 4>{0, -2, 2, 0}));
    EXPECT_EQ(run.output("y").data, nullptr);

    run.keep_on_device("y");
    run.execute();
    const anyshape::Tensor y = run.output_tensor("y");
    EXPECT_EQ(y.device(), a.device());
    a.slice(1, 0, 1).copy_from(y.slice(1, 1, 2));
    a.read(result.data(), sizeof result);
    EXPECT_EQ(result, (std::array<float, 4>{-4, -2, 0, 0}));

    run.set_output("y", nullptr, 0);
    run.execute();
    EXPECT_NE(run.output("y").data, nullptr);
    EXPECT_THROW(run.output_tensor("y"), anyshape::Error);
  }
}

TEST(Api, AViewStaysInItsMemoryAndIsWrittenOnlyWithoutRepeats) {
  anyshape::Tensor tensor("cpu", ANYSHAPE_FLOAT32, shape);
  using Strides = std::array<int64_t, 2>;
  EXPECT_THROW(tensor.view(1, shape, Strides{2, 1}.data()), anyshape::Error);
  EXPECT_THROW(tensor.view(1, shape, Strides{-2, 1}.data()), anyshape::Error);
  EXPECT_THROW(tensor.view(0, shape, Strides{INT64_MAX, INT64_MAX}.data()), anyshape::Error);
  EXPECT_THROW(tensor.view(0, shape, nullptr), anyshape::Error);
  EXPECT_THROW(tensor.write(values.data(), sizeof values - 1), anyshape::Error);
  tensor.write(values.data(), sizeof values);

  anyshape::Tensor repeated = tensor.view(2, shape, Strides{0, 1}.data());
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
  options.builder(anyshape_compiler());
  anyshape::check(anyshape_options_set_const(options.get(), "b", ANYSHAPE_FLOAT32, 2, shape.data(),
                                             values.data()));
  anyshape::check(anyshape_options_fix_dim(options.get(), "batch", 2));
  anyshape::check(anyshape_options_set_strip(options.get(), 1));
  anyshape::check(anyshape_compile(model_path.c_str(), module_path.c_str(), options.get()));

  std::ifstream file(module_path, std::ios::binary);
  const std::vector<char> bytes(std::istreambuf_iterator<char>(file), {});
  anyshape_model* model = nullptr;
  ASSERT_EQ(anyshape_model_open_memory(bytes.data(), bytes.size(), nullptr, &model), ANYSHAPE_OK);
  EXPECT_EQ(anyshape_model_input_count(model), 1);
  anyshape_model_destroy(model);
}

}  // namespace

int main(int count, char** words) {
  testing::InitGoogleTest(&count, words);
  if (count != 3) return 2;
  model_path = words[1];
  module_path = words[2];
  return RUN_ALL_TESTS();
}
