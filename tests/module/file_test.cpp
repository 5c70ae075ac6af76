#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/failure_of.h"
#include "base/os/files.h"
#include "base/temporary_folder.h"
#include "module/elf.h"
#include "module/example.h"
#include "module/manifest.h"
#include "module/plan_codec.h"

namespace anyshape::module {
namespace {

using testing::HasSubstr;

std::string file_of(const Module& module) {
  const TemporaryFolder folder;
  write_module(module, folder / "module");
  return std::string(os::map_file(folder / "module", ErrorCode::internal).text());
}

Module read(const std::string& file) { return read_module(Bytes::copy(file.data(), file.size())); }

Module with_graph() {
  Module module = example_module();
  const Array constant{DType::i32, {2}, bytes_of<int32_t>({4, 5})};
  module.graph = {Bytes::copy("graph", 5),
                  module.programs[0].program.weights,
                  {{{"batch", 2}}, {{"axes", constant}}, false}};
  return module;
}

TEST(ModuleFile, ReadsBackWhatWasWritten) {
  const Module written = with_graph();
  const Module module = read(file_of(written));
  EXPECT_EQ(module.signature.inputs[0].shape[0].name, "length");
  EXPECT_EQ(module.signature.outputs[0].shape[0].size, -1);
  EXPECT_EQ(module.signature.metadata, written.signature.metadata);
  const Graph graph = module.graph.value_or(Graph());
  EXPECT_EQ(graph.model.text(), "graph");
  EXPECT_EQ(graph.options.fixed_dimensions.at("batch"), 2);
  EXPECT_EQ(graph.options.constants.at("axes").bytes.text(), bytes_of<int32_t>({4, 5}).text());
  EXPECT_FALSE(graph.options.fast_math);
  EXPECT_EQ(encode_plans(module.programs[0].program).text(),
            encode_plans(written.programs[0].program).text());
  EXPECT_EQ(file_of(module), file_of(written));
}

TEST(ModuleFile, StoresEqualWeightsOnceAndPageAligned) {
  const std::vector<float> table(100'000, 1.5F);
  Module module = example_module(table);
  module.programs.push_back(example_module(table).programs[0]);
  module.programs[1].program.target = target::parse_target("x86-64-v2");
  module.graph = {.weights = module.programs[0].program.weights};
  const std::string file = file_of(module);
  EXPECT_LT(file.size(), 420'000);
  const Bytes bytes = Bytes::copy(file.data(), file.size());
  EXPECT_EQ((read_module(bytes).programs[1].program.weights[0].data - bytes.data) % 4096, 0);
}

TEST(ModuleFile, ADamagedByteIsReportedOrHarmless) {
  const std::string file = file_of(with_graph());
  for (size_t position = 0; position < file.size(); position += 3) {
    std::string damaged = file;
    damaged[position] ^= 0x11;
    std::optional<Module> module;
    const std::string failure = failure_of([&] { module = read(damaged); });
    if (module) {
      ASSERT_EQ(module->programs[0].program.weights[0].text(), bytes_of<float>({1, 2, 3}).text());
      ASSERT_EQ(module->signature.producer_name, "test");
    } else {
      ASSERT_THAT(failure, testing::AnyOf(HasSubstr("damaged"), HasSubstr("format version")));
    }
  }
}

TEST(ModuleFile, ATruncatedFileIsReported) {
  const std::string file = file_of(with_graph());
  for (size_t size = 0; size < file.size(); size += 97) {
    EXPECT_EQ(failure_of([&] { read(file.substr(0, size)); }),
              "invalid_model: the module is damaged: it is cut short");
  }
}

TEST(ModuleFile, ANewerFormatIsUnsupported) {
  std::string file = file_of(example_module());
  const std::string key = "\"format_version\":";
  file[file.find(key) + key.size()] = '9';
  EXPECT_THAT(failure_of([&] { read(file); }),
              HasSubstr("unsupported: the module has format version 9"));
}

TEST(ModuleFile, ATargetOfALaterReleaseIsPassedOver) {
  Module written = example_module();
  written.programs.push_back(written.programs[0]);
  written.programs[0].program.target.name = "riscv64";
  const std::string file = file_of(written);
  EXPECT_EQ(read(file).programs.size(), 1);
  EXPECT_THAT(offered_targets(Bytes::copy(file.data(), file.size())),
              testing::ElementsAre("riscv64", target::host_target().name));
}

TEST(ModuleFile, AConstantMustFitItsShape) {
  for (const int64_t extent : {int64_t{3}, int64_t{-2}, INT64_MAX}) {
    Module module = with_graph();
    module.graph->options.constants["axes"].shape = {extent, extent < 0 ? -1 : 1};
    EXPECT_THAT(failure_of([&] { read(file_of(module)); }), HasSubstr("the module is damaged"));
  }
}

TEST(ModuleFile, AManifestHasOnlyWholeNumbers) {
  EXPECT_EQ(failure_of([] { parse_manifest(R"({"format_version": 1e300})"); }),
            "invalid_model: its manifest is malformed");
}

TEST(ModuleFile, TooManySectionsAreRefused) {
  EXPECT_EQ(failure_of([] { elf::frame(std::vector<elf::Section>(70'000), 0); }),
            "unsupported: 70000 sections are more than an ELF file holds");
}

}  // namespace
}  // namespace anyshape::module
