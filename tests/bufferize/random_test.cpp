#include <gtest/gtest.h>

#include "base/error.h"
#include "bufferize/random_program.h"
#include "compiler/pipeline.h"
#include "module/plan_text.h"
#include "runtime/devices/devices.h"
#include "support/oracle.h"
#include "support/run_model.h"
#include "tensor/eval/evaluate.h"
#include "tensor/text/text.h"

namespace anyshape::testing {
namespace {

void expect_agreement(int seed, const std::string& device, bool copy_before_write) {
  Random random(seed);
  const tensor::Function function = random_program(random);
  SCOPED_TRACE(fmt::format("seed {}{}\n{}", seed, copy_before_write ? ", copy-before-write" : "",
                           tensor::to_string(function)));
  try {
    tensor::Function optimized = function;
    compiler::optimize(optimized);
    const module::Program program =
        compiler::compile_program(std::move(optimized), runtime::targets_of_device(device).at(0),
                                  {.copy_before_write = copy_before_write});
    runtime::Model model({}, {program}, runtime::open_device(device, 1));
    for (const int64_t rows : {3, 1, 6, 4, 3}) {
      const std::vector<Array> inputs = random_inputs(function, {{"n", rows}}, random);
      // The evaluator comes second, and so would see an input that the run had written.
      const std::vector<Array> outputs = run_model(model, inputs);
      ASSERT_EQ(difference(outputs, tensor::evaluate(function, inputs), 0), "")
          << "at " << rows << " rows\n"
          << module::to_string(program.run);
    }
  } catch (const Error& error) {
    FAIL() << error.what();
  }
}

TEST(RandomPrograms, AgreeWithTheEvaluatorWhenWritesGoInPlace) {
  for (const int seed : seeds(40)) expect_agreement(seed, "cpu", false);
}

TEST(RandomPrograms, AgreeWithTheEvaluatorWhenEveryWriteCopies) {
  for (const int seed : seeds(40)) expect_agreement(seed, "cpu", true);
}

TEST(RandomPrograms, AgreeWithTheEvaluatorOnVulkan) {
  if (runtime::list_devices().size() == 1) GTEST_SKIP() << "there is no Vulkan device";
  for (const int seed : seeds(15)) expect_agreement(seed, "vulkan", false);
}

}  // namespace
}  // namespace anyshape::testing
