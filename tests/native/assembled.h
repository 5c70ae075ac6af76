#pragma once

// Kernels in SPIR-V's assembly language, with the instructions that the assembler does not know,
// and a way to run them as PTX.

#include <iterator>
#include <map>
#include <spirv-tools/libspirv.hpp>
#include <sstream>

#include "base/error.h"
#include "module/finalized.h"
#include "native/finalize/finalize.h"
#include "ptx/launch.h"

namespace anyshape::testing {

/// Spells the instructions of SPV_KHR_cooperative_matrix, and `%result = Async NUMBER OPERANDS`, as
/// raw words. Each has a line to itself, and its other operands are ids and numbers.
inline std::string with_raw_words(const std::string& text) {
  static const std::map<std::string, uint32_t> opcodes{
      {"MatrixType", 4456},   {"MatrixLoad", 4457},   {"MatrixStore", 4458},
      {"MatrixMulAdd", 4459}, {"MatrixLength", 4460}, {"Async", 12}};
  std::string result;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    std::istringstream stream(line);
    std::vector<std::string> words{std::istream_iterator<std::string>(stream), {}};
    const bool has_result = words.size() > 2 && words[1] == "=";
    const std::string name = words.empty() ? "" : words[has_result ? 2 : 0];
    if (opcodes.contains(name)) {
      const std::string id = words[0];
      words.erase(words.begin(), words.begin() + (has_result ? 3 : 1));
      if (name == "Async") words.insert(words.begin(), {"%void", "%copies"});
      if (has_result) words.insert(words.begin() + (name == "MatrixType" ? 0 : 1), id);
      // OpNoLine ends the optional operands of the instruction before.
      line = fmt::format("OpNoLine !{}", (words.size() + 1) << 16 | opcodes.at(name));
      for (const std::string& word : words) line += " " + word;
    }
    result += line + "\n";
  }
  return result;
}

/// A module's kernel with two arguments. `body` finds these:
///
///   %in, %out  the arguments, as structures of one array of words; %in is read-only
///   %tile      256 quads of workgroup memory
///   %t         its thread's index
///   %0_ … %64_ constants
inline native::PortableKernel assembled(const std::string& body, int threads = 32,
                                        const std::string& declarations = "",
                                        const std::string& variables = "") {
  std::string constants;
  for (int i = 0; i <= 64; ++i) constants += fmt::format("%{0}_ = OpConstant %uint {0}\n", i);
  const std::string text = fmt::format(R"(
    OpCapability Shader
    OpCapability Float16
    OpCapability PhysicalStorageBufferAddresses
    OpCapability GroupNonUniformArithmetic
    OpCapability GroupNonUniformClustered
    OpCapability VulkanMemoryModel
    OpCapability DotProduct
    OpCapability DotProductInputAll
    OpCapability DotProductInput4x8BitPacked
    OpCapability !6022
    OpExtension "SPV_KHR_cooperative_matrix"
    OpExtension "SPV_KHR_integer_dot_product"
    !0x0007000b %copies "Anyshape.AsyncCopy"
    OpMemoryModel PhysicalStorageBuffer64 Vulkan
    OpEntryPoint GLCompute %main "main" %index %pushed %tile
    OpExecutionMode %main LocalSize {} 1 1
    OpDecorate %index BuiltIn LocalInvocationIndex
    OpDecorate %words ArrayStride 4
    OpDecorate %Input Block
    OpMemberDecorate %Input 0 Offset 0
    OpMemberDecorate %Input 0 NonWritable
    OpDecorate %Output Block
    OpMemberDecorate %Output 0 Offset 0
    OpDecorate %Pushed Block
    OpMemberDecorate %Pushed 0 Offset 16
    OpMemberDecorate %Pushed 1 Offset 24
    %void = OpTypeVoid
    %procedure = OpTypeFunction %void
    %bool = OpTypeBool
    %uint = OpTypeInt 32 0
    %half = OpTypeFloat 16
    %float = OpTypeFloat 32
    %quad = OpTypeVector %uint 4
    {}
    %256_ = OpConstant %uint 256
    %barrier = OpConstant %uint 0x108
    %true = OpConstantTrue %bool
    %two = OpConstant %float 2
    %words = OpTypeRuntimeArray %uint
    %quads = OpTypeArray %quad %256_
    %Input = OpTypeStruct %words
    %Output = OpTypeStruct %words
    %to_input = OpTypePointer PhysicalStorageBuffer %Input
    %to_output = OpTypePointer PhysicalStorageBuffer %Output
    %to_word = OpTypePointer PhysicalStorageBuffer %uint
    %Pushed = OpTypeStruct %to_input %to_output
    %to_pushed = OpTypePointer PushConstant %Pushed
    %to_quads = OpTypePointer Workgroup %quads
    %to_quad = OpTypePointer Workgroup %quad
    %to_index = OpTypePointer Input %uint
    %index = OpVariable %to_index Input
    %pushed = OpVariable %to_pushed PushConstant
    %tile = OpVariable %to_quads Workgroup
    {}
    %main = OpFunction %void None %procedure
    %start = OpLabel
    {}
    %t = OpLoad %uint %index
    %arguments = OpLoad %Pushed %pushed
    %in = OpCompositeExtract %to_input %arguments 0
    %out = OpCompositeExtract %to_output %arguments 1
    {}
    OpReturn
    OpFunctionEnd)",
                                       threads, constants, declarations, variables, body);
  native::PortableKernel kernel{.symbol = "kernel", .arguments = module::lay_out_arguments(2, {})};
  std::string complaint;
  spvtools::SpirvTools tools(SPV_ENV_VULKAN_1_2);
  tools.SetMessageConsumer([&](spv_message_level_t, const char*, const spv_position_t&,
                               const char* message) { complaint += message; });
  if (!tools.Assemble(with_raw_words(text), &kernel.words)) internal_error("{}", complaint);
  return kernel;
}

inline Bytes image_of(const native::PortableKernel& kernel, std::string_view target) {
  return native::finalize({&kernel, 1}, target::parse_target(target));
}

inline std::string ptx_of(const native::PortableKernel& kernel, std::string_view target = "sm_80") {
  return std::string(image_of(kernel, target).text());
}

struct Outcome {
  std::vector<uint32_t> words;
  ptx::Counts counts;
};

/// Runs one workgroup, whose %out has `output_words`.
inline Outcome run_as_ptx(const native::PortableKernel& kernel, std::vector<uint32_t> input,
                          size_t output_words, std::string_view target = "sm_80") {
  const Bytes image = image_of(kernel, target);
  ptx::Module module{std::string(image.text())};
  Outcome outcome{std::vector<uint32_t>(output_words)};
  ptx::Allocations allocations;
  const std::array<uint64_t, 4> block{
      0, 0, allocations.add(std::as_writable_bytes(std::span(input))),
      allocations.add(std::as_writable_bytes(std::span(outcome.words)))};
  outcome.counts = ptx::launch(module, *module.find_kernel(kernel.symbol),
                               {.threads = module::read_finalized_kernels(image).at(0).threads,
                                .parameters = std::as_bytes(std::span(block))},
                               allocations);
  return outcome;
}

}  // namespace anyshape::testing
