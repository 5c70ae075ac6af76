#include "runtime/shaders.h"

#include <spirv-tools/libspirv.hpp>

#include "base/error.h"
#include "module/spirv_image.h"

namespace anyshape::runtime {
namespace {

constexpr std::string_view adding_text = R"(
OpCapability Shader
OpCapability PhysicalStorageBufferAddresses
OpMemoryModel PhysicalStorageBuffer64 GLSL450
OpEntryPoint GLCompute %main "main" %group %grid %pushed
OpExecutionMode %main LocalSize 1 1 1
OpDecorate %group BuiltIn WorkgroupId
OpDecorate %grid BuiltIn NumWorkgroups
{decoration}
OpDecorate %words ArrayStride 4
OpDecorate %Block Block
OpMemberDecorate %Block 0 Offset 0
%void = OpTypeVoid
%action = OpTypeFunction %void
%bool = OpTypeBool
%u32 = OpTypeInt 32 0
%pair = OpTypeVector %u32 2
%triple = OpTypeVector %u32 3
%zero = OpConstant %u32 0
%one = OpConstant %u32 1
%two = OpConstant %u32 2
%three = OpConstant %u32 3
%four = OpConstant %u32 4
%five = OpConstant %u32 5
%six = OpConstant %u32 6
%seven = OpConstant %u32 7
%length = OpConstant %u32 32
%last = OpConstant %u32 {last}
%bad = OpConstant %u32 {bad}
%extra = {extra}
%words = OpTypeArray %u32 %length
%Block = OpTypeStruct %words
%pushed_block = OpTypePointer PushConstant %Block
%pushed_word = OpTypePointer PushConstant %u32
%word = OpTypePointer PhysicalStorageBuffer %u32
%input = OpTypePointer Input %triple
%pushed = OpVariable %pushed_block PushConstant
%group = OpVariable %input Input
%grid = OpVariable %input Input
%main = OpFunction %void None %action
%start = OpLabel
{loads}
%position = OpLoad %triple %group
%size = OpLoad %triple %grid
%x = OpCompositeExtract %u32 %position 0
%y = OpCompositeExtract %u32 %position 1
%width = OpCompositeExtract %u32 %size 0
%row = OpIMul %u32 %y %width
%number = OpIAdd %u32 %row %x
%task = OpIAdd %u32 %number %first_task
%is_task = OpULessThan %bool %task %end_task
OpSelectionMerge %end None
OpBranchConditional %is_task %work %end
%work = OpLabel
{pointers}
%value = OpLoad %u32 %source Aligned 4
%sum = OpIAdd %u32 %value %addend
%result = OpIAdd %u32 %sum %extra
OpStore %target %result Aligned 4
%is_bad = OpIEqual %bool %value %bad
OpSelectionMerge %reported None
OpBranchConditional %is_bad %report %reported
%report = OpLabel
OpStore %site %one Aligned 4
OpStore %index %task Aligned 4
OpBranch %reported
%reported = OpLabel
OpBranch %end
%end = OpLabel
OpReturn
OpFunctionEnd
)";

std::string load_pushed(std::string_view name, std::string_view word) {
  return fmt::format(
      "%{0}_at = OpAccessChain %pushed_word %pushed %zero %{1}\n"
      "%{0} = OpLoad %u32 %{0}_at\n",
      name, word);
}

// To `word` words past the address in `base`_low and `base`_high.
std::string pointer(std::string_view name, std::string_view base, std::string_view word) {
  return fmt::format(R"(%{0}_bytes = OpIMul %u32 %{2} %four
%{0}_sum = OpIAdd %u32 %{1}_low %{0}_bytes
%{0}_wraps = OpULessThan %bool %{0}_sum %{0}_bytes
%{0}_carry = OpSelect %u32 %{0}_wraps %one %zero
%{0}_top = OpIAdd %u32 %{1}_high %{0}_carry
%{0}_pair = OpCompositeConstruct %pair %{0}_sum %{0}_top
%{0} = OpBitcast %word %{0}_pair
)",
                     name, base, word);
}

std::string adding_shader(const module::ArgumentLayout& layout, bool is_sized) {
  std::string loads = load_pushed("fault_low", "zero") + load_pushed("fault_high", "one") +
                      load_pushed("first_task", "two") + load_pushed("end_task", "three");
  int last = layout.scalars.back().offset / 4;
  if (spills(layout)) {
    loads += load_pushed("block_low", "four") + load_pushed("block_high", "five");
    for (const auto& [name, word] : {std::pair("from_low", "zero"),
                                     {"from_high", "one"},
                                     {"to_low", "two"},
                                     {"to_high", "three"},
                                     {"addend", "last"}}) {
      loads += pointer(name + std::string("_at"), "block", word);
      loads += fmt::format("%{0} = OpLoad %u32 %{0}_at Aligned 4\n", name);
    }
  } else {
    last += sizeof(module::LaunchHeader) / 4;
    loads += load_pushed("from_low", "four") + load_pushed("from_high", "five") +
             load_pushed("to_low", "six") + load_pushed("to_high", "seven") +
             load_pushed("addend", "last");
  }
  const std::string pointers = pointer("source", "from", "task") + pointer("target", "to", "task") +
                               pointer("site", "fault", "zero") + pointer("index", "fault", "two");
  return fmt::format(adding_text,
                     fmt::arg("decoration", is_sized ? "OpDecorate %extra SpecId 0" : ""),
                     fmt::arg("extra", is_sized ? "OpSpecConstant %u32 1" : "OpConstantNull %u32"),
                     fmt::arg("last", last), fmt::arg("bad", bad_word), fmt::arg("loads", loads),
                     fmt::arg("pointers", pointers));
}

}  // namespace

std::vector<uint32_t> assemble(const std::string& text) {
  std::vector<uint32_t> words;
  if (!spvtools::SpirvTools(SPV_ENV_VULKAN_1_2).Assemble(text, &words)) {
    internal_error("cannot assemble:\n{}", text);
  }
  return words;
}

module::Program adding_program() {
  module::Program program{.target = target::parse_target("spirv")};
  std::vector<module::Shader> shaders;
  for (const AddingKernel kernel : {add_pushed, add_spilled, add_sized}) {
    const std::vector scalars(kernel == add_spilled ? 25 : 24, DType::u32);
    const module::KernelEntry entry{std::to_string(kernel), module::lay_out_arguments(2, scalars)};
    program.kernels.push_back(entry);
    shaders.push_back(
        {entry.symbol, assemble(adding_shader(entry.arguments, kernel == add_sized))});
  }
  program.image = module::write_spirv_image(shaders);
  return program;
}

}  // namespace anyshape::runtime
