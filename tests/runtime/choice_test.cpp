#include "runtime/load/choice.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/environment.h"
#include "base/failure_of.h"
#include "base/os/files.h"
#include "base/temporary_folder.h"
#include "module/example.h"

namespace anyshape::runtime {
namespace {

using testing::HasSubstr;

// "graph", "portable", "portable matrices" or the target of the code that is taken. "graph" may be
// offered too, and "fp16 graph".
std::string way(const std::string& machine, const std::vector<std::string>& offered) {
  module::Module module{.signature = module::example_module().signature};
  for (const std::string& name : offered) {
    if (name.ends_with("graph")) {
      module.graph = {Bytes::copy("graph", 5)};
      if (name != "graph") module.graph->options.precision = module::Precision::fp16;
      continue;
    }
    module.programs.push_back(module::example_module().programs[0]);
    module.programs.back().program.target = target::parse_target(name);
  }
  const TemporaryFolder folder;
  module::write_module(module, folder / "module");
  const Request request{.machine = target::parse_target(machine), .may_compile = true};
  const Choice choice = choose(open_source(folder / "module"), request, {});
  if (choice.ready) return choice.ready->programs.at(0).program.target.name;
  if (choice.graph) return "graph";
  return choice.portable->programs.at(0).program.target.matrices ? "portable matrices" : "portable";
}

TEST(Choice, AGpuTakesItsOwnCodeThenItsFamilysThenThePortableProgram) {
  EXPECT_EQ(way("sm_89", {"spirv", "sm_80", "sm_89", "sm_90", "graph"}), "sm_89");
  EXPECT_EQ(way("sm_89", {"spirv", "sm_75", "sm_86", "sm_80", "sm_90"}), "sm_86");
  EXPECT_EQ(way("sm_120", {"sm_90", "spirv"}), "sm_90");
  EXPECT_EQ(way("sm_89", {"sm_90", "gfx942", "spirv", "graph"}), "portable");
  EXPECT_EQ(way("sm_89", {"sm_90", "graph"}), "graph");
  EXPECT_EQ(way("gfx942", {"spirv", "gfx90a", "gfx942"}), "gfx942");
  EXPECT_EQ(way("gfx942", {"gfx90a", "spirv"}), "portable");
  EXPECT_EQ(way("spirv", {"sm_90", "spirv"}), "spirv");
}

TEST(Choice, AGpuCompilesTheGraphOnlyForItsMatrices) {
  const std::string matrices = "spirv-matrix-16x16x16-32";
  EXPECT_EQ(way("sm_90", {"spirv", "fp16 graph"}), "graph");
  EXPECT_EQ(way("sm_90", {matrices, "fp16 graph"}), "graph");
  EXPECT_EQ(way("gfx942", {"spirv", "fp16 graph"}), "graph");
  EXPECT_EQ(way(matrices, {"spirv", "fp16 graph"}), "graph");
  EXPECT_EQ(way(matrices, {"spirv", matrices, "fp16 graph"}), matrices);
  EXPECT_EQ(way("sm_90", {"spirv", "graph"}), "portable");
  EXPECT_EQ(way("sm_75", {"spirv", "fp16 graph"}), "portable");
  EXPECT_EQ(way("spirv-sm_90", {"spirv", "fp16 graph"}), "portable");
}

TEST(Choice, NativeCodeComesBeforeTheGraph) {
  EXPECT_EQ(way("sm_90", {"spirv", "sm_80", "fp16 graph"}), "sm_80");
  EXPECT_EQ(way("sm_90", {"spirv-sm_90", "fp16 graph"}), "spirv-sm_90");
  EXPECT_EQ(way("sm_90", {"spirv-sm_90", "sm_80"}), "sm_80");
  EXPECT_EQ(way("spirv-sm_90", {"sm_90", "spirv-sm_80"}), "spirv-sm_80");
}

TEST(Choice, PortableMatricesAreFinalisedForAGpuThatHasThem) {
  const std::vector<std::string> offered{"spirv", "spirv-matrix-16x16x16-32"};
  EXPECT_EQ(way("sm_80", offered), "portable matrices");
  EXPECT_EQ(way("gfx1100", offered), "portable matrices");
  EXPECT_EQ(way("gfx942", {"spirv-matrix-16x16x16-64", "spirv"}), "portable matrices");
  for (const char* other : {"gfx942", "sm_75", "spirv-sm_80", "aarch64"}) {
    EXPECT_EQ(way(other, offered), "portable") << other;
  }
}

TEST(Choice, ACpuPrefersItsOwnSchedules) {
  EXPECT_EQ(way("x86-64-v3", {"x86-64-v2", "x86-64-v4", "x86-64-v3"}), "x86-64-v3");
  EXPECT_EQ(way("x86-64-v3-vnni", {"x86-64-v3", "x86-64-v3-vnni"}), "x86-64-v3-vnni");
  EXPECT_EQ(way("x86-64-v3", {"spirv-x86-64-v3", "x86-64-v2", "graph"}), "x86-64-v2");
  EXPECT_EQ(way("x86-64-v3", {"spirv", "spirv-x86-64-v2"}), "spirv-x86-64-v2");
  EXPECT_EQ(way("x86-64-v3", {"aarch64", "spirv", "graph"}), "graph");
  EXPECT_EQ(way("aarch64", {"x86-64-v2", "spirv"}), "portable");
}

TEST(Choice, ForcingSpirvPassesOverNativeCode) {
  set_variable("ANYSHAPE_FORCE_SPIRV", "1");
  EXPECT_EQ(request_of_device("cpu").machine.name, "spirv-" + target::host_target().name);
  EXPECT_EQ(way("spirv-aarch64", {"aarch64", "spirv", "graph"}), "portable");
  EXPECT_EQ(way("spirv-aarch64", {"aarch64", "spirv", "spirv-aarch64"}), "spirv-aarch64");
  EXPECT_EQ(way("spirv-sm_90", {"sm_90", "spirv-sm_90", "spirv"}), "portable");
  EXPECT_EQ(way("spirv", {"spirv"}), "spirv");
  EXPECT_THAT(failure_of([] { way("spirv-aarch64", {"aarch64"}); }),
              HasSubstr("has code for aarch64, but ANYSHAPE_FORCE_SPIRV asks for spirv"));
  set_variable("ANYSHAPE_FORCE_SPIRV", "");
}

TEST(Choice, WithNoWayTheErrorListsWhatIsOfferedAndWhatIsNeeded) {
  const auto choose_in_vain = [] { way("gfx942", {"gfx1100", "sm_90"}); };
  EXPECT_EQ(failure_of(choose_in_vain),
            "unsupported: the module has code for gfx1100, sm_90, but the device needs gfx942 or "
            "spirv, and the module is stripped; run `anyshape compile --target gfx942` on the ONNX "
            "model");
}

}  // namespace
}  // namespace anyshape::runtime
