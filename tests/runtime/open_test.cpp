#include "runtime/load/open.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <thread>
#include "base/environment.h"
#include "base/failure_of.h"
#include "base/os/files.h"
#include "base/os/machine.h"
#include "base/temporary_folder.h"
#include "base/version.h"
#include "module/example.h"
#include "module/option_values.h"
#include "runtime/load/cache.h"

namespace anyshape::runtime {
namespace {

using testing::HasSubstr;

Bytes file(const std::string& path) { return os::map_file(path, ErrorCode::internal); }

// Its models are the name of an external file, or "itself". Their table is that file's first byte.
class ExampleBuilder : public Builder {
 public:
  const char* release() const override { return version(); }
  std::string identity() const override { return name; }

  module::Module compile(const Source& source, const module::CompileOptions& options,
                         std::span<const target::Target> targets, bool keep_graph,
                         Watcher* /*watcher*/) const override {
    ++compilations;
    const std::string location(source.bytes.text());
    const Bytes data = location == "itself" ? source.bytes : source.open_external(location);
    meanwhile();
    module::Module module = module::example_module({static_cast<float>(data.text()[0])});
    module.programs[0].program.image = file(image);
    module.programs.resize(targets.size(), module.programs[0]);
    for (size_t i = 0; i < targets.size(); ++i) module.programs[i].program.target = targets[i];
    if (keep_graph) module.graph = {Bytes::copy("0", 1), {data}, options};
    return module;
  }

  Bytes finalize(const module::Program& /*portable*/, const target::Target& target,
                 Watcher* /*watcher*/) const override {
    ++compilations;
    return Bytes::copy(target.name.data(), target.name.size());
  }

  std::string name = "first";
  std::string image = PLAIN_IMAGE_PATH;
  std::function<void()> meanwhile = [] {};  // Between opening its files and reading them.
  mutable int compilations = 0;
};

float look_up(Model& model, const std::vector<int64_t>& ids) {
  const Array input{DType::i64, {std::ssize(ids)}, module::bytes_of(ids)};
  return *reinterpret_cast<const float*>(model.run({{Input::of("ids", input)}})[0].bytes.data);
}

class OpenTest : public testing::Test {
 protected:
  OpenTest() {
    set_variable("ANYSHAPE_CACHE_DIR", cache);
    os::write_file(folder / "model", "weights");
    os::write_file(folder / "weights", "\5");
  }

  std::unique_ptr<Model> open(const std::string& name = "model") {
    return open_model(open_source(folder / name, Copies::cached), options);
  }
  float answer(const std::string& name = "model") { return look_up(*open(name), {0}); }
  void write_module() {
    compile_to_file(open_source(folder / "model"), folder / "module.anyshape", options);
  }

  std::vector<std::string> cached(const std::string& extension) const {
    std::vector<std::string> paths;
    for (const os::FolderEntry& entry : os::list_folder(cache)) {
      if (entry.name.ends_with(extension)) paths.push_back(cache + "/" + entry.name);
    }
    return paths;
  }

  static std::string foreign_target() {
    return target::host_target().name == "aarch64" ? "x86-64-v2" : "aarch64";
  }

  TemporaryFolder folder;
  std::string cache = folder / "some/cache";
  ExampleBuilder builder;
  Options options{.builder = &builder};
};

class CacheTest : public OpenTest {
  void SetUp() override {
    if (os::system_name == "windows") GTEST_SKIP() << "Windows has no compiler, and so no cache";
  }
};

TEST_F(OpenTest, ABadIndexNamesItsNodeAndTheNextRunWorks) {
  const auto model = open();
  std::vector<int64_t> ids(1000);
  ids[777] = 31000;
  EXPECT_EQ(failure_of([&] { look_up(*model, ids); }),
            "invalid_input: node '/Gather' (Gather): index 31000 is outside its table of 1 rows");
  EXPECT_EQ(look_up(*model, {0, 0}), 20);
}

TEST_F(OpenTest, ManyThreadsShareAModelAndItsMemoryLimit) {
  options.threads = 3;
  options.memory_limit = 20'000;
  const auto model = open();
  const auto work = [&](size_t seed) {
    for (size_t iteration = 1; iteration <= 50; ++iteration) {
      std::vector<int64_t> ids(1 + iteration * seed * 397 % 1000);
      EXPECT_EQ(look_up(*model, ids), 20);
      ids.back() = 7;
      if (iteration % 9 == 0) {
        EXPECT_THROW(look_up(*model, ids), Error);
      }
      if (iteration % 20 == 0) model->release_memory();
    }
  };
  std::array<std::jthread, 8> threads;
  for (size_t i = 0; i < threads.size(); ++i) threads[i] = std::jthread(work, i + 1);
}

TEST_F(OpenTest, RefusesAnImageThatIsNotSelfContained) {
  builder.image = IMPORTING_IMAGE_PATH;
  EXPECT_THAT(failure_of([&] { open(); }), HasSubstr("imports 'elsewhere'"));
  builder.image = RELOCATED_IMAGE_PATH;
  EXPECT_THAT(failure_of([&] { open(); }), HasSubstr("needs relocation"));
}

TEST_F(OpenTest, RefusesOtherDevices) {
  options.device = "tpu:0";
  EXPECT_THAT(failure_of([&] { open(); }), HasSubstr("device_unavailable: device 'tpu:0'"));
}

TEST_F(OpenTest, RefusesExternalDataOutsideTheFolder) {
  os::make_folder(folder / "inner");
  os::write_file(folder / "inner/model", "../weights");
  EXPECT_THAT(failure_of([&] { open("inner/model"); }), HasSubstr("outside the model's folder"));
}

TEST_F(OpenTest, AModuleNeedsNoBuilderStrippedOrNot) {
  for (const bool strip : {false, true}) {
    options = {.builder = &builder, .targets = {"cpu"}, .strip = strip};
    write_module();
    const module::Module module = module::read_module(file(folder / "module.anyshape"));
    EXPECT_EQ(module.graph.has_value(), !strip);
    EXPECT_EQ(module.programs[0].program.weights[0].size, strip ? 0 : 4);
    options = {};
    EXPECT_EQ(answer("module.anyshape"), 20);
  }
  EXPECT_THAT(failure_of([&] { open(); }), HasSubstr("run `anyshape compile"));
}

TEST_F(OpenTest, WithABuilderAModuleNeedsItsNameOrTrust) {
  write_module();
  const Bytes contents = file(folder / "module.anyshape");
  os::write_file(folder / "module.onnx", contents.text());
  for (const Source& source : {open_source(folder / "module.onnx"), Source{contents}}) {
    options = {.builder = &builder};
    EXPECT_THAT(failure_of([&] { open_model(source, options); }), HasSubstr("If you trust it"));
    options.trusted = true;
    EXPECT_EQ(look_up(*open_model(source, options), {0}), 20);
    EXPECT_EQ(look_up(*open_model(source, {}), {0}), 20);
  }
}

TEST_F(CacheTest, AFileThatChangesDuringACompilationReachesNeitherTheModelNorTheCache) {
  std::string contents(2'000'000, '\5');
  os::write_file(folder / "weights", contents);
  builder.meanwhile = [&] { std::ofstream(folder / "weights") << '\6'; };
  EXPECT_EQ(answer(), 20);
  builder.meanwhile = [] {};
  EXPECT_EQ(answer(), 24);
  os::write_file(folder / "weights", contents);
  EXPECT_EQ(answer(), 20);
  EXPECT_EQ(builder.compilations, 2);
}

TEST_F(OpenTest, AModuleForAnotherMachineIsCompiledFromItsGraph) {
  options.targets = {foreign_target()};
  write_module();
  options.allow_compile = false;
  EXPECT_THAT(failure_of([&] { open("module.anyshape"); }),
              HasSubstr("has code for " + foreign_target()));
  options.allow_compile = true;
  EXPECT_EQ(answer("module.anyshape"), 20);
  options.strip = true;
  EXPECT_THAT(failure_of([&] { write_module(); }), HasSubstr("unsupported: cannot strip"));
}

TEST_F(CacheTest, TheCacheServesTheSameContentsOnly) {
  const auto compiles = [&] {
    const int before = builder.compilations;
    open();
    return builder.compilations > before;
  };
  EXPECT_TRUE(compiles());
  os::write_file(folder / "weights", "\5");
  EXPECT_FALSE(compiles());
  EXPECT_EQ(answer(), 20);

  os::write_file(folder / "weights", "\6");
  EXPECT_EQ(answer(), 24);
  os::write_file(folder / "model", "itself");
  EXPECT_EQ(answer(), 4 * 'i');
  builder.name = "second";
  EXPECT_TRUE(compiles());
  EXPECT_FALSE(compiles());
}

// OptionTable.HasARowForEachMember shows that the table has them all.
TEST_F(CacheTest, EveryCompileOptionIsInTheCacheKey) {
  open();
  for (const module::Option& option : module::option_table) {
    for (const module::OptionValue& value : module::other_values(option)) {
      options.compile = {};
      option.set(options.compile, value);
      const int before = builder.compilations;
      open();
      open();
      EXPECT_EQ(builder.compilations, before + 1) << option.key;
    }
  }
}

TEST_F(CacheTest, ADamagedEntryIsAMissAndIsReplaced) {
  open();
  for (const char* extension : {".anyshape", ".links"}) {
    const std::string path = cached(extension).at(0);
    std::string contents(file(path).text());
    contents[contents.size() > 64 ? 70 : 0] ^= 1;
    os::write_file(path, contents);
    const int before = builder.compilations;
    EXPECT_EQ(answer(), 20);
    EXPECT_EQ(answer(), 20);
    EXPECT_EQ(builder.compilations, before + 1);
  }
}

TEST_F(CacheTest, AnotherModelsEntryIsAMiss) {
  open();
  const std::string first = cached(".anyshape").at(0);
  const Bytes contents = file(first);
  os::remove_file(first);
  os::write_file(folder / "weights", "\6");
  open();
  os::write_file(cached(".anyshape").at(0), contents.text());
  EXPECT_EQ(answer(), 24);
}

TEST_F(CacheTest, AnUnusableCacheGivesOneWarning) {
  set_variable("ANYSHAPE_CACHE_DIR", folder / "model/cache");
  testing::internal::CaptureStderr();
  EXPECT_EQ(answer() + answer(), 40);
  EXPECT_EQ(std::ranges::count(testing::internal::GetCapturedStderr(), '\n'), 1);
}

TEST_F(CacheTest, TheCacheKeepsToItsCapacityAndToItsOwnFiles) {
  os::make_folder(cache);
  os::write_file(cache + "/notes", std::string(1'000'000, 'x'));
  const module::Module module = module::example_module(std::vector<float>(100'000));
  for (int compiler = 0; compiler < 5; ++compiler) {
    CacheEntry(cache, open_source(folder / "model").files, {}, target::host_target(),
               std::to_string(compiler), 1'000'000)
        .store(module);
  }
  EXPECT_EQ(cached(".anyshape").size(), 2);
  EXPECT_EQ(cached("notes").size(), 1);
}

TEST_F(CacheTest, CopiesHaveACapacityOfTheirOwnAndTheLatestStays) {
  for (const char letter : {'a', 'b', 'c'}) {
    os::write_file(folder / "weights", std::string(2'000'000, letter));
    open();
  }
  trim_cache(cache, 4'000'000);
  EXPECT_EQ(cached(".copy").size(), 2);
  trim_cache(cache, 1'000'000);
  EXPECT_EQ(cached(".copy").size(), 1);
  EXPECT_EQ(cached(".anyshape").size(), 3);
}

}  // namespace
}  // namespace anyshape::runtime
