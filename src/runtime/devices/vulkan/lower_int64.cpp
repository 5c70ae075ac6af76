#define SPV_ENABLE_UTILITY_CODE  // For SpvHasResultAndType.

#include "runtime/devices/vulkan/lower_int64.h"

#include <spirv/unified1/GLSL.std.450.h>

#include <algorithm>
#include <optional>
#include <unordered_map>

#include "base/error.h"
#include "module/spirv_image.h"
#include "runtime/devices/spirv_reader.h"
#include "runtime/devices/vulkan/word_pairs.h"

namespace anyshape::runtime::vulkan {
namespace {

using Id = WordPairs::Id;
using Pair = WordPairs::Pair;
using Words = WordPairs::Words;

constexpr size_t bound_position = 3;

/// An instruction that is being rewritten.
struct Instruction {
  SpvOp op = SpvOpNop;
  Words operands;

  uint32_t at(size_t position) const {
    if (position >= operands.size()) {
      fail(ErrorCode::invalid_model, "a kernel's SPIR-V has an instruction that is too short");
    }
    return operands[position];
  }
  Id type() const { return at(0); }
  Id result() const { return at(1); }
  /// Those after the type and the result.
  uint32_t argument(size_t position) const { return at(2 + position); }
};

[[noreturn]] void refuse(const Instruction& instruction) {
  fail(ErrorCode::unsupported,
       "the device lacks the feature shaderInt64, which the model needs for SPIR-V instruction {}",
       static_cast<int>(instruction.op));
}

bool is_integer_type(const SpirvInstruction& instruction, uint32_t width) {
  return instruction.is(SpvOpTypeInt, 4) && instruction.words[2] == width;
}

WordPairs::Ids find_ids(std::span<const SpirvInstruction> instructions, Id bound) {
  WordPairs::Ids ids{.next = bound};
  for (const SpirvInstruction& instruction : instructions) {
    const std::span<const uint32_t> words = instruction.words;
    if (instruction.is(SpvOpExtInstImport, 2)) ids.glsl = words[1];
    if (instruction.is(SpvOpTypeBool, 2)) ids.boolean = words[1];
    if (is_integer_type(instruction, 32)) ids.word = words[1];
    if (instruction.is(SpvOpTypeVector, 4) && words[2] == ids.word && words[3] == 2) {
      ids.vector = words[1];
    }
  }
  return ids;
}

class Lowering {
 public:
  Lowering(Id wide, const WordPairs::Ids& ids) : wide_(wide), pairs_(ids) {}

  Words run(std::span<const uint32_t> header, std::span<const SpirvInstruction> instructions) {
    preamble_.assign(header.begin(), header.end());
    Words* section = &preamble_;
    for (const SpirvInstruction& given : instructions) {
      Instruction instruction{static_cast<SpvOp>(given.operation()),
                              {given.words.begin() + 1, given.words.end()}};
      const bool is_type = instruction.op >= SpvOpTypeVoid && instruction.op <= SpvOpTypeFunction;
      if (is_type) section = &pairs_.declarations;
      if (instruction.op == SpvOpFunction) section = &pairs_.code;
      if (instruction.op == SpvOpCapability && instruction.at(0) == SpvCapabilityInt64) continue;
      if (is_type && !lower_type(instruction)) continue;
      bool has_result = false;
      bool has_type = false;
      SpvHasResultAndType(instruction.op, &has_result, &has_type);
      if (has_type) lower_value(instruction);
      WordPairs::append(*section, instruction.op, instruction.operands);
    }
    Words words = std::move(preamble_);
    words[bound_position] = pairs_.ids().next;
    words.insert(words.end(), pairs_.declarations.begin(), pairs_.declarations.end());
    words.insert(words.end(), pairs_.code.begin(), pairs_.code.end());
    return words;
  }

 private:
  Id type_of(Id value) const {
    const auto found = types_.find(value);
    return found == types_.end() ? 0 : found->second;
  }
  bool is_wide(Id value) const { return type_of(value) == wide_; }
  Id low_word(Id value) { return is_wide(value) ? pairs_.split(value).low : value; }
  WordPairs::Float float_of(Id type) { return {type, float_widths_[type]}; }

  // False for a type that WordPairs declares, or replaces.
  bool lower_type(Instruction& type) {
    const WordPairs::Ids& ids = pairs_.ids();
    const Id id = type.at(0);
    if (id == wide_ || id == ids.boolean || id == ids.word || id == ids.vector) return false;
    if (type.op == SpvOpTypeFloat) float_widths_[id] = type.at(1);
    if (type.op == SpvOpTypePointer && type.at(2) == wide_) type.operands[2] = ids.vector;
    const bool has_elements =
        type.op == SpvOpTypeVector || type.op == SpvOpTypeArray || type.op == SpvOpTypeRuntimeArray;
    if (!has_elements || type.at(1) != wide_) return true;
    type.operands[1] = ids.vector;
    if (type.op == SpvOpTypeVector) {
      // The compiler only loads, stores, builds and takes apart such a vector, as an array allows.
      type = {SpvOpTypeArray, {id, ids.vector, pairs_.word(type.at(2))}};
      WordPairs::append(preamble_, SpvOpDecorate, {id, SpvDecorationArrayStride, sizeof(int64_t)});
    }
    return true;
  }

  void lower_value(Instruction& value) {
    types_[value.result()] = value.type();
    if (value.type() == wide_) {
      value.operands[0] = pairs_.ids().vector;
      if (const std::optional<Pair> pair = wide_result(value)) {
        const SpvOp op =
            value.op == SpvOpConstant ? SpvOpConstantComposite : SpvOpCompositeConstruct;
        value = {op, {value.type(), value.result(), pair->low, pair->high}};
      }
    } else if (const Id same = narrow_result(value)) {
      value = {SpvOpCopyObject, {value.type(), value.result(), same}};
    }
  }

  // Nothing for an instruction that means the same on a vector of words.
  std::optional<Pair> wide_result(const Instruction& value) {
    const auto pair = [&](size_t position) { return pairs_.split(value.argument(position)); };
    switch (value.op) {
      case SpvOpLoad:
      case SpvOpPhi:
      case SpvOpSelect:
      case SpvOpCompositeExtract:
      case SpvOpNot:
      case SpvOpBitwiseAnd:
      case SpvOpBitwiseOr:
      case SpvOpBitwiseXor:
        return std::nullopt;
      case SpvOpConstant:
        return Pair{pairs_.word(value.argument(0)), pairs_.word(value.argument(1))};
      case SpvOpBitcast:
        if (type_of(value.argument(0)) != pairs_.ids().vector) return std::nullopt;
        return pair(0);
      case SpvOpSConvert:
      case SpvOpUConvert:
        return pairs_.extend(value.argument(0), value.op == SpvOpSConvert);
      case SpvOpConvertFToS:
      case SpvOpConvertFToU:
        return pairs_.from_float(value.argument(0), float_of(type_of(value.argument(0))));
      case SpvOpSNegate:
        return pairs_.negate(pair(0));
      case SpvOpShiftLeftLogical:
      case SpvOpShiftRightLogical:
      case SpvOpShiftRightArithmetic: {
        const Id count = low_word(value.argument(1));
        if (value.op == SpvOpShiftLeftLogical) return pairs_.shift_left(pair(0), count);
        return pairs_.shift_right(pair(0), count, value.op == SpvOpShiftRightArithmetic);
      }
      case SpvOpExtInst:
        return glsl_result(value);
      default:
        return binary_result(value);
    }
  }

  Pair binary_result(const Instruction& value) {
    const Pair a = pairs_.split(value.argument(0));
    const Pair b = pairs_.split(value.operands.back());
    switch (value.op) {
      case SpvOpIAdd:
        return pairs_.add(a, b);
      case SpvOpISub:
        return pairs_.subtract(a, b);
      case SpvOpIMul:
        return pairs_.multiply(a, b);
      case SpvOpSDiv:
      case SpvOpUDiv:
        return pairs_.divide(a, b, value.op == SpvOpSDiv);
      case SpvOpUMod:
        return pairs_.subtract(a, pairs_.multiply(pairs_.divide(a, b, false), b));
      default:
        refuse(value);
    }
  }

  Pair glsl_result(const Instruction& value) {
    const uint32_t function = value.argument(1);
    const Pair a = pairs_.split(value.argument(2));
    if (function == GLSLstd450SAbs) return pairs_.magnitude(a);
    const bool is_min = function == GLSLstd450SMin || function == GLSLstd450UMin;
    if (!is_min && function != GLSLstd450SMax && function != GLSLstd450UMax) refuse(value);
    const Pair b = pairs_.split(value.argument(3));
    const Id is_less =
        pairs_.is_less(a, b, function == GLSLstd450SMin || function == GLSLstd450SMax);
    return is_min ? pairs_.select(is_less, a, b) : pairs_.select(is_less, b, a);
  }

  // What replaces a value of another type, if it is made from a 64-bit integer. Else 0.
  Id narrow_result(Instruction& value) {
    if (value.op == SpvOpAccessChain) {
      // A dispatch is refused if a tensor is too large for indices of 32 bits.
      for (size_t i = 3; i < value.operands.size(); ++i) {
        value.operands[i] = low_word(value.operands[i]);
      }
      return 0;
    }
    const bool converts = value.op >= SpvOpConvertFToU && value.op <= SpvOpBitcast;
    const bool compares = value.op >= SpvOpIEqual && value.op <= SpvOpSLessThanEqual;
    if (!(converts || compares) || !is_wide(value.argument(0))) return 0;
    if (compares) return comparison(value);
    const Id operand = value.argument(0);
    switch (value.op) {
      case SpvOpBitcast:
        return value.type() == pairs_.ids().vector ? operand : 0;
      case SpvOpSConvert:
      case SpvOpUConvert:
        return low_word(operand);
      case SpvOpConvertSToF:
      case SpvOpConvertUToF:
        return pairs_.to_float(pairs_.split(operand), value.op == SpvOpConvertSToF,
                               float_of(value.type()));
      default:
        refuse(value);
    }
  }

  Id comparison(const Instruction& value) {
    const Pair a = pairs_.split(value.argument(0));
    const Pair b = pairs_.split(value.argument(1));
    const auto opposite = [&](Id test) {
      return pairs_.emit(SpvOpLogicalNot, value.type(), {test});
    };
    switch (value.op) {
      case SpvOpIEqual:
        return pairs_.is_equal(a, b);
      case SpvOpINotEqual:
        return opposite(pairs_.is_equal(a, b));
      case SpvOpSLessThan:
      case SpvOpULessThan:
        return pairs_.is_less(a, b, value.op == SpvOpSLessThan);
      case SpvOpSLessThanEqual:
      case SpvOpULessThanEqual:
        return opposite(pairs_.is_less(b, a, value.op == SpvOpSLessThanEqual));
      case SpvOpSGreaterThanEqual:
      case SpvOpUGreaterThanEqual:
        return opposite(pairs_.is_less(a, b, value.op == SpvOpSGreaterThanEqual));
      default:
        return pairs_.is_less(b, a, value.op == SpvOpSGreaterThan);
    }
  }

  Id wide_;  // The compiler's integer types have no sign, so there is one of each width.
  WordPairs pairs_;
  Words preamble_;  // All that precedes the types, which ends with the decorations.
  std::unordered_map<Id, Id> types_;
  std::unordered_map<Id, uint32_t> float_widths_;
};

}  // namespace

std::vector<uint32_t> lower_int64(std::span<const uint32_t> words) {
  const std::vector<SpirvInstruction> instructions = instructions_of(words);
  const auto wide = std::ranges::find_if(
      instructions, [](const SpirvInstruction& one) { return is_integer_type(one, 64); });
  if (wide == instructions.end()) return {words.begin(), words.end()};
  return Lowering(wide->words[1], find_ids(instructions, words[bound_position]))
      .run(words.first(module::spirv_header_words), instructions);
}

}  // namespace anyshape::runtime::vulkan
