// What can be seen without running the code. tests/python/test_glsl.py runs the same shaders.

#include "native/finalize/finalize.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "base/os/files.h"
#include "base/os/temporary.h"
#include "module/elf.h"
#include "module/finalized.h"
#include "support/errors.h"

namespace anyshape::testing {
namespace {

using native::PortableKernel;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

const std::string& folder() {
  static const os::TemporaryFolder temporary;
  return temporary.path();
}

bool succeeds(const std::string& command) { return std::system(command.c_str()) == 0; }

PortableKernel compile_file(const std::filesystem::path& source) {
  const std::string output = folder() + "/shader.spv";
  if (!succeeds(fmt::format("glslangValidator --quiet --target-env vulkan1.2 '{}' -o '{}'",
                            source.string(), output))) {
    internal_error("glslang refuses {}", source.string());
  }
  const Bytes file = os::map_file(output, ErrorCode::internal);
  PortableKernel kernel{source.stem(), std::vector<uint32_t>(file.size / sizeof(uint32_t))};
  std::memcpy(kernel.words.data(), file.data, file.size);
  return kernel;
}

PortableKernel compile(const std::string& text, const std::string& stage = "comp") {
  const std::string source = folder() + "/shader." + stage;
  os::write_file(source, "#version 460\n" + text);
  return compile_file(source);
}

const std::vector<PortableKernel>& all_shaders() {
  static const std::vector<PortableKernel> shaders = [] {
    std::vector<PortableKernel> found;
    for (const auto& entry : std::filesystem::directory_iterator(ANYSHAPE_SHADERS)) {
      if (entry.path().extension() == ".comp") found.push_back(compile_file(entry.path()));
    }
    return found;
  }();
  return shaders;
}

Bytes finalize(const PortableKernel& kernel, std::string_view target) {
  return native::finalize({&kernel, 1}, target::parse_target(target));
}

std::string refusal_of(const PortableKernel& kernel, std::string_view target = "x86-64-v3",
                       ErrorCode code = ErrorCode::unsupported) {
  return error_of(code, [&] { finalize(kernel, target); });
}

/// PTX, or the disassembly of a code object.
std::string code_of(const PortableKernel& kernel, std::string_view target) {
  const Bytes image = finalize(kernel, target);
  if (!module::elf::has_magic(image)) return std::string(image.text());
  os::write_file(folder() + "/image", image.text());
  EXPECT_TRUE(succeeds(fmt::format("llvm-objdump-19 -d '{0}/image' >'{0}/text'", folder())));
  return std::string(os::map_file(folder() + "/text", ErrorCode::internal).text());
}

TEST(Finalize, TakesEveryShaderForEveryKindOfTarget) {
  ASSERT_GE(all_shaders().size(), 10);
  for (const char* name : {"x86-64-v2", "aarch64", "gfx942", "gfx1100"}) {
    const target::Target target = target::parse_target(name);
    const Bytes image = native::finalize(all_shaders(), target);
    const std::vector<module::FinalizedKernel> kernels = module::read_finalized_kernels(image);
    ASSERT_EQ(kernels.size(), all_shaders().size()) << name;
    // This refuses an image that imports anything or needs relocation.
    const module::elf::SharedObject object = module::elf::read_shared_object(image);
    for (size_t i = 0; i < kernels.size(); ++i) {
      EXPECT_EQ(kernels[i].symbol, all_shaders()[i].symbol) << name;
      EXPECT_TRUE(object.functions.contains(kernels[i].symbol)) << name;
    }
  }
}

TEST(Finalize, GivesPtxOfEveryShaderThatPtxasAccepts) {
  const Bytes image = native::finalize(all_shaders(), target::parse_target("sm_75"));
  EXPECT_EQ(module::read_finalized_kernels(image).size(), all_shaders().size());
  if (!succeeds("command -v ptxas >/dev/null")) GTEST_SKIP() << "there is no ptxas on the PATH";
  os::write_file(folder() + "/all.ptx", image.text());
  EXPECT_TRUE(succeeds(fmt::format("ptxas -arch=sm_75 '{0}/all.ptx' -o '{0}/all.o'", folder())));
}

TEST(Finalize, DescribesASpecialisedKernel) {
  PortableKernel kernel = compile(R"(
    layout(local_size_x_id = 1, local_size_y = 2) in;
    layout(constant_id = 0) const uint words = 3;
    layout(push_constant) uniform P { uint a; float b[2]; };
    layout(set = 1, binding = 0) buffer B { uint x[]; };
    layout(set = 0, binding = 5) uniform U { uint y; };
    shared uint sized[words];
    shared uint pair[2];
    void main() { sized[a] = y; pair[a] = y; barrier(); x[a] = sized[y] + pair[y]; })");
  kernel.constants[1] = 24;
  const auto description = [&] {
    return module::describe(module::read_finalized_kernels(finalize(kernel, "gfx90a")).at(0));
  };
  EXPECT_THAT(description(),
              HasSubstr("shader threads 24 2 1 push 12 fixed 32 sized 12 buffer 0 5 buffer 1 0"));
  kernel.constants[0] = 100;
  EXPECT_THAT(description(), HasSubstr("fixed 416 sized 0"));
}

TEST(Finalize, MakesLargeWorkgroupMemoryDynamicOnNvidiasGpus) {
  const auto ptx_with_words = [](int count) {
    return code_of(compile(fmt::format(R"(
      layout(binding = 0) buffer B {{ uint i; }};
      shared uint a[{}];
      void main() {{ a[i] = 1; barrier(); i = a[5]; }})",
                                       count)),
                   "sm_80");
  };
  EXPECT_THAT(ptx_with_words(12288),
              AllOf(HasSubstr("fixed 49152 sized 0"), Not(HasSubstr("$sized"))));
  EXPECT_THAT(ptx_with_words(15000), AllOf(HasSubstr("fixed 0 sized 60000"),
                                           HasSubstr(".extern .shared"), Not(HasSubstr("$fixed"))));
}

TEST(Finalize, GivesGpusTheirBarriersAtomicsAndShufflesAndKeepsTheRounding) {
  const PortableKernel kernel = compile(R"(
    #extension GL_KHR_shader_subgroup_shuffle : require
    layout(local_size_x = 128) in;
    layout(binding = 0) buffer B { uint counts[128]; float x[]; };
    shared float staged[128];
    void main() {
      uint i = gl_LocalInvocationIndex;
      staged[i] = x[i] * x[i + 128] + 3;
      barrier();
      x[i] = subgroupShuffleXor(staged[127 - i], 1);
      memoryBarrierBuffer();
      atomicAdd(counts[i], 1);
    })");
  EXPECT_THAT(
      code_of(kernel, "sm_80"),
      AllOf(HasSubstr(".reqntid 128, 1, 1"), HasSubstr("ld.global.f32"), HasSubstr("mul.rn.f32"),
            HasSubstr("add.rn.f32"), HasSubstr("st.shared.f32"), HasSubstr("bar.sync"),
            HasSubstr("match.any.sync"), HasSubstr("shfl.sync.idx"), HasSubstr("membar.gl"),
            HasSubstr("atom.global.add"), Not(HasSubstr(".ftz")), Not(HasSubstr(".local"))));
  EXPECT_THAT(
      code_of(kernel, "gfx942"),
      AllOf(HasSubstr("global_load_dword"), HasSubstr("v_mul_f32"), HasSubstr("ds_write_b32"),
            HasSubstr("s_barrier"), HasSubstr("ds_bpermute_b32"), HasSubstr("buffer_wbl2 sc1"),
            HasSubstr("global_atomic_add"), Not(HasSubstr("v_fma")), Not(HasSubstr("scratch_"))));
}

TEST(Finalize, AsksPtxasForRegistersOnlyWhereALoopHoldsMany) {
  const auto ptx_with_sums = [](int count) {
    return code_of(compile(fmt::format(R"(
      layout(local_size_x = 128) in;
      layout(binding = 0) buffer B {{ uint iterations; float x[]; }};
      #define EIGHT(F, i) F(i) F(i + 1) F(i + 2) F(i + 3) F(i + 4) F(i + 5) F(i + 6) F(i + 7)
      #define ALL(F) EIGHT(F, 0) EIGHT(F, 8) EIGHT(F, 16)
      #define ADD(i) if (i < {0}) sums[i] += x[iteration + i] * vec4(1, 2, 3, 4);
      #define STORE(i) if (i < {0}) x[i] = length(sums[i]);
      #define CLEAR(i) sums[i] = vec4(0);
      void main() {{
        vec4 sums[24];
        ALL(CLEAR)
        for (uint iteration = 0; iteration < iterations; ++iteration) {{ ALL(ADD) }}
        ALL(STORE)
      }})",
                                       count / 4)),
                   "sm_80");
  };
  EXPECT_THAT(ptx_with_sums(80), HasSubstr(".minnctapersm 1"));
  EXPECT_THAT(ptx_with_sums(32), Not(HasSubstr(".minnctapersm")));
}

TEST(Finalize, GivesANewerCardTheNewestPtxThatLlvmKnows) {
  const PortableKernel kernel = compile("void main() {}");
  EXPECT_THAT(code_of(kernel, "sm_86"), HasSubstr(".target sm_86\n"));
  EXPECT_THAT(code_of(kernel, "sm_85"), HasSubstr(".target sm_80\n"));
  EXPECT_THAT(code_of(kernel, "sm_999"), ::testing::ContainsRegex("target sm_(90|1[0-9][0-9])\n"));
}

TEST(Finalize, RefusesATargetThatItHasNoCodeFor) {
  const PortableKernel kernel = compile("void main() {}");
  EXPECT_THAT(refusal_of(kernel, "gfx9999"), HasSubstr("LLVM does not know it"));
  EXPECT_THAT(refusal_of(kernel, "gfx803"), HasSubstr("the oldest is gfx900"));
  EXPECT_THAT(refusal_of(kernel, "spirv"), HasSubstr("the portable form itself"));
}

TEST(Finalize, RefusesAnInstructionByItsName) {
  EXPECT_THAT(refusal_of(compile(R"(layout(binding = 0, r32f) uniform image2D picture;
                                    void main() { imageStore(picture, ivec2(0), vec4(1)); })")),
              HasSubstr("OpTypeImage"));
  EXPECT_THAT(refusal_of(compile(R"(#extension GL_ARB_shader_clock : require
                                    layout(binding = 0) buffer B { uvec2 time; };
                                    void main() { time = clock2x32ARB(); })")),
              HasSubstr("OpReadClockKHR"));
  EXPECT_THAT(refusal_of(compile(R"(#extension GL_AMD_shader_trinary_minmax : require
                                    layout(binding = 0) buffer B { float a, b, c; };
                                    void main() { a = mid3(a, b, c); })")),
              HasSubstr("FMid3AMD"));
  EXPECT_THAT(refusal_of(compile("void main() { gl_Position = vec4(0); }", "vert")),
              HasSubstr("OpEntryPoint Vertex"));
}

TEST(Finalize, RefusesWhatPassesATargetsLimits) {
  const PortableKernel large = compile("shared uint a[15000]; void main() { a[0] = 1; }");
  EXPECT_EQ(refusal_of(large, "gfx90a"), "no error");
  EXPECT_THAT(refusal_of(large, "sm_75"), HasSubstr("60000 bytes of workgroup memory"));
  EXPECT_THAT(refusal_of(compile(R"(layout(constant_id = 0) const uint words = 3;
                                    shared uint a[15000], b[words];
                                    void main() { a[0] = b[0]; })"),
                         "sm_90"),
              HasSubstr("beside an array that is sized at the launch"));
  PortableKernel deep = compile("layout(local_size_z_id = 1) in; void main() {}");
  deep.constants[1] = 65;
  EXPECT_THAT(refusal_of(deep, "sm_90"), HasSubstr("65 threads along z"));
  deep.constants[1] = 1025;
  EXPECT_THAT(refusal_of(deep), HasSubstr("from 1 to 1024 threads"));
  EXPECT_THAT(refusal_of(compile("uint a[30000]; void main() { a[0] = 1; }")),
              HasSubstr("a thread has at most"));
}

TEST(Finalize, RefusesInvalidInput) {
  const PortableKernel valid = compile("void main() {}");
  const auto complaint = [](const PortableKernel& kernel) {
    return refusal_of(kernel, "x86-64-v3", ErrorCode::invalid_model);
  };
  for (size_t kept = 0; kept < valid.words.size(); ++kept) {
    PortableKernel cut = valid;
    cut.words.resize(kept);
    EXPECT_THAT(complaint(cut), HasSubstr("is invalid")) << kept;
  }
  EXPECT_THAT(complaint({"1st", valid.words}), HasSubstr("must be an identifier"));
  EXPECT_THAT(refusal_of({"named", valid.words, "other"}, "sm_90", ErrorCode::invalid_input),
              HasSubstr("it has 'main'"));
}

}  // namespace
}  // namespace anyshape::testing
