#pragma once

#include <dlfcn.h>
#include <gtest/gtest.h>

#include <array>
#include <fstream>

#include "base/os/files.h"
#include "base/temporary_folder.h"
#include "module/elf.h"
#include "module/example.h"
#include "module/finalized.h"
#include "runtime/devices/devices.h"
#include "runtime/model.h"

namespace anyshape::runtime {

/// The parameter is "cpu", or "cuda" or "hip" on the driver in driver_mock/. Of its three GPUs the
/// second is used, so that the thread's current one is never right by chance.
class FinalizedDeviceTest : public testing::TestWithParam<std::string> {
 protected:
  enum Kernel { twice, look_up, sum, number };

  FinalizedDeviceTest() {
    setenv("MOCK_GPUS", is_cuda() ? "sm_70 sm_86 sm_120" : "new gfx90a:sramecc+:xnack- gfx1100", 1);
    setenv("MOCK_LOG", (folder / "log").c_str(), 1);
    setenv("MOCK_CPU_IMAGE", WORKGROUP_IMAGE_PATH, 1);
  }

  void TearDown() override {
    calls();
    for (const char* name : {"MOCK_GPUS", "MOCK_LOG", "MOCK_FAIL", "MOCK_WORKGROUPS"})
      unsetenv(name);
  }

  static bool is_cuda() { return GetParam() == "cuda"; }
  static std::string name() { return GetParam() == "cpu" ? "cpu" : GetParam() + ":1"; }

  /// module::example_module, on the kernels of image/workgroup_image.c.
  static module::Module example() {
    module::Module module = module::example_module();
    module::Program& program = module.programs[0].program;
    program.target = finalized_for(targets_of_device(name()).front());
    program.kernels.push_back({"sum", module::lay_out_arguments(1, std::vector(20, DType::i64))});
    program.kernels.push_back({"number"});
    program.image = os::map_file(WORKGROUP_IMAGE_PATH, ErrorCode::internal);
    if (is_cuda()) {
      program.image =
          module::elf::find_section(program.image, module::finalized_section).value_or(Bytes());
    }
    return module;
  }

  static std::unique_ptr<Model> open_example() {
    module::Module module = example();
    return std::make_unique<Model>(module.signature, module.programs[0], open_device(name()));
  }

  static std::vector<float> run(Model& model, const std::vector<int64_t>& ids,
                                const RunOptions& options = {}) {
    const Array input{DType::i64, {std::ssize(ids)}, module::bytes_of(ids)};
    const Array output = model.run({{Input::of("ids", input)}}, options)[0];
    const auto* values = reinterpret_cast<const float*>(output.bytes.data);
    return {values, values + ids.size()};
  }

  /// The lines of the driver's log since this was last called, but for questions about its GPUs.
  /// A misuse fails the test.
  std::vector<std::string> calls() {
    std::ifstream file(folder / "log");
    std::vector<std::string> lines;
    for (std::string line; std::getline(file, line);) {
      const bool is_question = line.starts_with("get_") && !line.starts_with("get_function");
      if (line.starts_with("MISUSE")) ADD_FAILURE() << line;
      if (!is_question && line != "count_devices" && line != "initialize") lines.push_back(line);
    }
    os::remove_file(folder / "log");
    return lines;
  }

  TemporaryFolder folder;
  // Loaded before any test runs, so that the runtime finds them by name in place of real drivers.
  static inline void* const cuda_driver = dlopen(CUDA_MOCK_PATH, RTLD_NOW);
  static inline void* const hip_driver = dlopen(HIP_MOCK_PATH, RTLD_NOW);
};

}  // namespace anyshape::runtime
