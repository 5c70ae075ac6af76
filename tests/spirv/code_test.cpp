// What the SPIR-V itself holds.

#include <gmock/gmock.h>

#include <algorithm>
#include <spirv/unified1/spirv.hpp>

#include "ir_text/parse_kernel.h"
#include "module/spirv_image.h"
#include "native/finalize/finalize.h"
#include "spirv/compile.h"
#include "support/errors.h"

namespace anyshape::spirv {
namespace {

using ::testing::_;
using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::UnorderedElementsAre;
using Words = std::vector<uint32_t>;

Words compiled(const std::string& text) {
  return module::read_shader(compile_kernels({kernel::parse_kernel(text)}).bytes, "k");
}

Words per_thread(std::string_view statements) {
  constexpr std::string_view signature =
      "x: device f32, y: device f32, i: device i32, l: device i64, d: device f64, b: device bool, "
      "h: device i16; tiny in [0, 9], brief in [-300, 300], n in [1, 2000000000], wide";
  return compiled(fmt::format(R"(kernel k({}) threads 64 {{
  for block in n task {{
    for t in 64 thread {{
      {}
    }}
  }}
}})",
                              signature, statements));
}

// The operands of each instruction of one kind.
std::vector<Words> instructions(const Words& words, spv::Op op) {
  constexpr size_t header_words = 5;
  std::vector<Words> found;
  for (auto next = words.begin() + header_words; next != words.end();) {
    const auto end = next + (*next >> spv::WordCountShift);
    if ((*next & spv::OpCodeMask) == op) found.emplace_back(next + 1, end);
    next = end;
  }
  return found;
}

// Those that a device may lack.
Words optional_capabilities(std::string_view statements) {
  Words capabilities;
  for (const Words& operands : instructions(per_thread(statements), spv::OpCapability)) {
    capabilities.push_back(operands[0]);
  }
  for (const uint32_t usual :
       {spv::CapabilityShader, spv::CapabilityPhysicalStorageBufferAddresses,
        spv::CapabilitySignedZeroInfNanPreserve, spv::CapabilityRoundingModeRTE}) {
    std::erase(capabilities, usual);
  }
  return capabilities;
}

// Only accesses to device memory state their alignment.
size_t device_loads(const Words& words) {
  return std::ranges::count(instructions(words, spv::OpLoad), 5, &Words::size);
}

TEST(Capabilities, NoneIsNeededForFloatsWithShortIndices) {
  for (const char* statement : {
           "y[64*block + t] = x[(n*t + tiny)/brief if t < n]",
           "y[t] = exp(x[t]) + log(x[t]) + erf(x[t]) + tanh(x[t])",
           "y[t] = sin(x[t]) + cos(x[t])",
           "y[t] = pow(x[t], y[t])",
           "y[t] = y[t] / sqrt(x[t])",
           "y[t] = select(index(t) < index(block + 1), f32(index(n)), 0.0)",
           "i[t] = i32(min(index(t), i64(i[t])))",
           "i[t] = i32(u8(x[t]) + 1_u8) + i32(i16(x[t]))",
           "y[t] = x[d0 where d0 = checked(i64(i[t]), n, site 0)]",
       }) {
    EXPECT_THAT(optional_capabilities(statement), IsEmpty()) << statement;
  }
}

TEST(Capabilities, EachTypeBringsOnlyItsOwn) {
  EXPECT_THAT(optional_capabilities("l[t] = index(t)"), UnorderedElementsAre(spv::CapabilityInt64));
  EXPECT_THAT(optional_capabilities("y[wide + t] = 1.0"),
              UnorderedElementsAre(spv::CapabilityInt64));
  EXPECT_THAT(optional_capabilities("d[t] = f64(x[t])"),
              UnorderedElementsAre(spv::CapabilityFloat64));
  EXPECT_THAT(optional_capabilities("b[t] = x[t] < 0.0"),
              UnorderedElementsAre(spv::CapabilityInt8, spv::CapabilityStorageBuffer8BitAccess));
  EXPECT_THAT(optional_capabilities("h[t] = h[t] * h[t]"),
              UnorderedElementsAre(spv::CapabilityInt16, spv::CapabilityStorageBuffer16BitAccess));
  EXPECT_THAT(optional_capabilities("i[t] = i32(index(subgroup + elected))"),
              UnorderedElementsAre(spv::CapabilityGroupNonUniform));
}

TEST(Code, AsksForInfinitiesAndNanInEachWidthThatItUses) {
  Words widths;
  for (const Words& mode : instructions(per_thread("d[t] = f64(x[t])"), spv::OpExecutionMode)) {
    if (mode[1] == spv::ExecutionModeSignedZeroInfNanPreserve) widths.push_back(mode[2]);
  }
  EXPECT_THAT(widths, UnorderedElementsAre(32, 64));
}

TEST(Code, AsksForRoundingToNearest) {
  EXPECT_THAT(instructions(per_thread("y[t] = x[t] + 1.0"), spv::OpExecutionMode),
              Contains(ElementsAre(_, spv::ExecutionModeRoundingModeRTE, 32)));
}

TEST(Code, CorrectsDivisionAndRootsInIntegers) {
  const auto products = [](const char* statement) {
    return instructions(per_thread(statement), spv::OpIMul).size();
  };
  EXPECT_GT(products("y[t] = y[t] / x[t]"), products("y[t] = y[t] * x[t]"));
  EXPECT_GT(products("y[t] = sqrt(x[t])"), products("y[t] = x[t]"));
  EXPECT_EQ(products("y[t] = x[t] / 8.0"), products("y[t] = x[t]"));
}

TEST(Code, TheFinaliserLeavesOutThatCorrection) {
  Image image = compile_kernels({kernel::parse_kernel(R"(kernel k(x: device f32) threads 64 {
  for t in 64 thread {
    x[t] = 3.0 / sqrt(x[t])
  }
})")});
  const module::Program program{.kernels = image.kernels, .image = image.bytes};
  const std::string ptx(native::finalize(program, target::parse_target("sm_80")).text());
  EXPECT_THAT(
      ptx, AllOf(HasSubstr("div.rn.f32"), HasSubstr("sqrt.rn.f32"), Not(HasSubstr("cvt.rn.f32"))));
}

TEST(Code, ARegisterTileLoadsEachOperandOnceAndHasNoSeparateMultiplications) {
  for (const char* guard : {"", "if r < tiny"}) {
    const Words words = per_thread(fmt::format(R"(allocate tile: f32[32]
      for k in n {{
        for r in 8 unrolled {{
          for c in 4 unrolled {{
            tile[4*r + c] += x[n*r + k] * y[4*k + c] {}
          }}
        }}
      }})",
                                               guard));
    EXPECT_EQ(device_loads(words), 8 + 4);
    EXPECT_THAT(instructions(words, spv::OpFMul), IsEmpty());
    EXPECT_EQ(instructions(words, spv::OpExtInst).size(), 32);
  }
}

TEST(Code, AVectorLoopMovesFourAndTwoElementsAtATime) {
  const Words words = per_thread(R"(for lane in 6 vector {
        y[6*t + lane] = x[6*t + lane] * x[0] if t < n
      })");
  EXPECT_EQ(device_loads(words), 2 + 1);
  EXPECT_EQ(instructions(words, spv::OpStore).size(), 2);
}

TEST(Code, WorkgroupMemoryIsSpecialisedOnlyIfItsSizeDependsOnTheRun) {
  const auto constants = [](const char* size) {
    return instructions(
               compiled(fmt::format(
                   "kernel k(; n) threads 4 {{\n allocate row: workgroup f32[{}]\n}}", size)),
               spv::OpSpecConstant)
        .size();
  };
  EXPECT_EQ(constants("100"), 0);
  EXPECT_EQ(constants("n"), 1);
}

TEST(Code, AKernelForACpuIsRefused) {
  EXPECT_EQ(testing::error_of(ErrorCode::internal, [] { compiled("kernel k(x: f32) {\n}"); }),
            "internal error: kernel 'k' has no threads");
}

}  // namespace
}  // namespace anyshape::spirv
