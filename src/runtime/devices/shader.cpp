#include "runtime/devices/shader.h"

#include <algorithm>
#include <map>
#include <optional>
#include <tuple>

#include "base/error.h"
#include "runtime/devices/spirv_reader.h"

namespace anyshape::runtime {
namespace {

using Id = uint32_t;
using Words = std::span<const uint32_t>;

// No device has this much, and sums of such sizes do not overflow.
constexpr uint64_t most_bytes = uint64_t{1} << 46U;
constexpr uint32_t no_member = UINT32_MAX;

uint64_t bytes_of_run(uint64_t count, uint64_t stride, uint64_t last_bytes) {
  if (count > 1 && stride > most_bytes / count) return most_bytes;
  return count == 0 ? 0 : std::min(most_bytes, (count - 1) * stride + last_bytes);
}

std::string text_of(Words words) {
  const std::string_view all(reinterpret_cast<const char*>(words.data()), words.size_bytes());
  return std::string(all.substr(0, all.find('\0')));
}

// It may be given SPIR-V that nothing has validated.
class InterfaceReader {
 public:
  explicit InterfaceReader(Words words) : instructions_(instructions_of(words)) {
    for (const SpirvInstruction& instruction : instructions_) declare(instruction);
  }

  std::vector<ShaderInterface> read() {
    ShaderInterface common;
    for (const SpirvInstruction& instruction : instructions_) {
      if (instruction.is(SpvOpVariable, 4)) add_variable(common, instruction.words);
    }
    for (const auto& [place, buffer] : buffers_) common.buffers.push_back(buffer);
    std::vector<ShaderInterface> interfaces;
    for (const SpirvInstruction& entry : instructions_) {
      if (!entry.is(SpvOpEntryPoint, 4) || entry.words[1] != SpvExecutionModelGLCompute) continue;
      ShaderInterface& interface = interfaces.emplace_back(common);
      interface.entry_point = text_of(entry.words.subspan(3));
      interface.threads = threads_of(entry.words[2]);
    }
    if (interfaces.empty()) fail(ErrorCode::unsupported, "the SPIR-V has no compute entry point");
    return interfaces;
  }

 private:
  struct Type {
    SpirvInstruction definition;
    uint64_t bytes = 0;
  };

  const Type& type(Id id) const {
    const auto found = types_.find(id);
    if (found == types_.end()) fail(ErrorCode::invalid_model, "the SPIR-V lacks the type %{}", id);
    return found->second;
  }

  uint32_t constant(Id id) const { return constants_.contains(id) ? constants_.at(id) : 1; }

  std::optional<uint32_t> decoration(Id target, SpvDecoration kind,
                                     uint32_t member = no_member) const {
    const auto found = decorations_.find({target, kind, member});
    return found == decorations_.end() ? std::nullopt : std::optional(found->second);
  }

  void declare(const SpirvInstruction& instruction) {
    const Words words = instruction.words;
    const uint32_t operation = instruction.operation();
    if (instruction.is(SpvOpDecorate, 3)) {
      decorations_[{words[1], words[2], no_member}] = words.back();
    } else if (instruction.is(SpvOpMemberDecorate, 4)) {
      decorations_[{words[1], words[3], words[2]}] = words.back();
    } else if (instruction.is(SpvOpConstant, 4) || instruction.is(SpvOpSpecConstant, 4)) {
      constants_[words[2]] = words[3];
    } else if (operation >= SpvOpTypeVoid && operation <= SpvOpTypeForwardPointer &&
               words.size() >= 2) {
      const uint64_t bytes = bytes_of(instruction);
      types_[words[1]] = {instruction, bytes};
    }
  }

  uint64_t bytes_of(const SpirvInstruction& definition) const {
    const Words words = definition.words;
    if (definition.is(SpvOpTypeBool, 2)) return sizeof(uint32_t);
    if (definition.is(SpvOpTypeInt, 3) || definition.is(SpvOpTypeFloat, 3)) return words[2] / 8;
    if (definition.is(SpvOpTypePointer, 2) || definition.is(SpvOpTypeForwardPointer, 2)) {
      return sizeof(uint64_t);
    }
    if (definition.is(SpvOpTypeStruct, 2)) return bytes_of_structure(words[1], words.subspan(2));
    const bool is_array = definition.is(SpvOpTypeArray, 4);
    if (!is_array && !definition.is(SpvOpTypeVector, 4) && !definition.is(SpvOpTypeMatrix, 4)) {
      return 0;
    }
    // A type of an extension has no known size.
    const uint64_t element = types_.contains(words[2]) ? type(words[2]).bytes : 0;
    const std::optional<uint32_t> stride = decoration(words[1], SpvDecorationArrayStride);
    return bytes_of_run(is_array ? constant(words[3]) : words[3], stride ? *stride : element,
                        element);
  }

  uint64_t bytes_of_structure(Id structure, Words members) const {
    uint64_t end = 0;
    for (uint32_t member = 0; member < members.size(); ++member) {
      if (!types_.contains(members[member])) continue;
      const auto& [definition, packed_bytes] = type(members[member]);
      uint64_t bytes = packed_bytes;
      const auto stride = decoration(structure, SpvDecorationMatrixStride, member);
      if (stride && definition.is(SpvOpTypeMatrix, 4)) {
        const SpirvInstruction& column = type(definition.words[2]).definition;
        const bool by_rows =
            decoration(structure, SpvDecorationRowMajor, member) && column.is(SpvOpTypeVector, 4);
        const uint64_t lines = std::max(by_rows ? column.words[3] : definition.words[3], 1U);
        bytes = bytes_of_run(lines, *stride, packed_bytes / lines);
      }
      const std::optional<uint32_t> offset = decoration(structure, SpvDecorationOffset, member);
      end = std::min(most_bytes, std::max(end, (offset ? *offset : end) + bytes));
    }
    return end;
  }

  void add_variable(ShaderInterface& interface, Words variable) {
    const uint32_t storage = variable[3];
    const SpirvInstruction& pointer = type(variable[1]).definition;
    if (!pointer.is(SpvOpTypePointer, 4)) {
      fail(ErrorCode::invalid_model, "the SPIR-V's variable %{} is no pointer", variable[2]);
    }
    const Id pointee = pointer.words[3];
    if (storage == SpvStorageClassWorkgroup) {
      interface.workgroup_bytes =
          std::min(most_bytes, interface.workgroup_bytes + type(pointee).bytes);
    } else if (storage == SpvStorageClassPushConstant) {
      interface.push_constant_bytes = std::max(interface.push_constant_bytes, type(pointee).bytes);
    } else if (storage == SpvStorageClassUniform || storage == SpvStorageClassStorageBuffer ||
               storage == SpvStorageClassUniformConstant) {
      add_buffer(variable[2], storage, pointee);
    }
  }

  // Several variables may be views of one binding.
  void add_buffer(Id variable, uint32_t storage, Id block) {
    const uint32_t set = decoration(variable, SpvDecorationDescriptorSet).value_or(0);
    const uint32_t binding = decoration(variable, SpvDecorationBinding).value_or(0);
    const auto refuse = [&](std::string_view what) {
      fail(ErrorCode::unsupported,
           "the shader's binding {} of set {} is {}, but only single buffers are supported",
           binding, set, what);
    };
    if (storage == SpvStorageClassUniformConstant) refuse("an image or a sampler");
    if (!type(block).definition.is(SpvOpTypeStruct, 2)) refuse("an array of buffers");
    const bool is_uniform =
        storage == SpvStorageClassUniform && !decoration(block, SpvDecorationBufferBlock);
    ShaderInterface::Buffer& buffer =
        buffers_.insert({{set, binding}, {set, binding, is_uniform}}).first->second;
    if (buffer.is_uniform != is_uniform) refuse("both a uniform and a storage buffer");
    buffer.least_bytes = std::max(buffer.least_bytes, type(block).bytes);
  }

  // The built-in constant comes later than the execution mode, and overrides it.
  std::array<uint32_t, 3> threads_of(Id function) const {
    std::array<uint32_t, 3> threads{1, 1, 1};
    for (const SpirvInstruction& instruction : instructions_) {
      const Words words = instruction.words;
      if (words.size() != 6) continue;
      const auto is_mode = [&](SpvOp operation, SpvExecutionMode mode) {
        return instruction.is(operation, 6) && words[1] == function && words[2] == mode;
      };
      const bool is_built_in =
          (instruction.is(SpvOpConstantComposite, 6) ||
           instruction.is(SpvOpSpecConstantComposite, 6)) &&
          decoration(words[2], SpvDecorationBuiltIn) == SpvBuiltInWorkgroupSize;
      if (is_mode(SpvOpExecutionMode, SpvExecutionModeLocalSize)) {
        threads = {words[3], words[4], words[5]};
      } else if (is_built_in || is_mode(SpvOpExecutionModeId, SpvExecutionModeLocalSizeId)) {
        threads = {constant(words[3]), constant(words[4]), constant(words[5])};
      }
    }
    return threads;
  }

  std::vector<SpirvInstruction> instructions_;
  std::map<std::tuple<Id, uint32_t, uint32_t>, uint32_t> decorations_;  // Their last words.
  std::map<Id, uint32_t> constants_;
  std::map<Id, Type> types_;
  std::map<std::pair<uint32_t, uint32_t>, ShaderInterface::Buffer> buffers_;
};

}  // namespace

std::vector<ShaderInterface> read_shader_interfaces(std::span<const uint32_t> words) {
  return InterfaceReader(words).read();
}

}  // namespace anyshape::runtime
