#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <spirv/unified1/spirv.hpp>
#include <string>
#include <vector>

#include "base/dtype.h"

namespace anyshape::spirv {

using Id = uint32_t;
using Words = std::vector<uint32_t>;

/// Assembles a module with one compute shader. Using a type declares its capability. Pure
/// instructions get CSE: one is emitted only if no equal one dominates it. Loop-invariant integer
/// arithmetic is hoisted, since not every driver does that.
class Builder {
 public:
  Builder();
  Words finish(int threads);

  void require(spv::Capability capability) { capabilities_.insert(capability); }
  /// Declares cooperative matrices, and with them Vulkan's memory model. Comes before all code.
  void use_matrices();
  bool has_matrices() const;
  Id new_id() { return next_id_++; }
  /// Adds a type, a constant or a variable, whose `operands` include its new id.
  void declare(spv::Op op, const Words& operands);
  void decorate(Id target, spv::Decoration decoration, const Words& operands = {});

  /// The type of a value in a register. Integers have no sign there, and those of 8 and 16 bits are
  /// kept extended to 32, so that arithmetic on them needs no capability.
  Id type(DType type, int lanes = 1);
  /// The type of an element in device memory.
  Id memory_type(DType type, int lanes = 1);
  /// float16, which only matrices are made of.
  Id float16_type();
  /// Only as the component of matrices.
  Id bfloat16_type();
  Id unique_type(spv::Op op, const Words& operands);
  Id array_type(Id element, Id length) { return unique_type(spv::OpTypeArray, {element, length}); }
  Id pointer_type(spv::StorageClass storage, Id pointee);
  /// A structure whose one member is an array of `length` elements, or of any number for 0.
  Id block_type(Id element, int stride, int length, bool is_read_only);

  /// `bits` are zero-extended, as in a Scalar.
  Id constant(DType type, uint64_t bits);
  Id word(uint32_t value) { return constant(DType::u32, value); }
  /// A word that has `value` unless it is specialised by `number`.
  Id specialization_constant(uint32_t number, uint32_t value);
  std::optional<uint64_t> constant_bits(Id value) const;
  Id variable(spv::StorageClass storage, Id type);
  Id built_in(spv::BuiltIn name, Id type);

  void statement(spv::Op op, const Words& operands);
  Id instruction(spv::Op op, Id type, const Words& operands);
  Id pure(spv::Op op, Id type, const Words& operands);
  Id pure(spv::Op op, DType result, const Words& operands) {
    return pure(op, type(result), operands);
  }
  /// A further set of extended instructions.
  Id imported(const std::string& set);
  Id glsl() const { return glsl_; }
  /// An instruction of GLSL.std.450.
  Id extended(uint32_t number, DType result, const Words& operands);
  Id select(DType result, Id condition, Id then, Id otherwise) {
    return pure(spv::OpSelect, result, {condition, then, otherwise});
  }
  /// CSE: the result recorded for `key` at a place that dominates this one, or else that of `emit`.
  /// A key starts with the opcode that it is about.
  Id once(const Words& key, const std::function<Id()>& emit);
  /// Emits into the function's entry block, where every thread is active. `emit` may not branch,
  /// nor use values from elsewhere.
  Id at_entry(const std::function<Id()>& emit);

  /// An if-else. The id 0 as `condition` means always true.
  void branch(Id condition, const std::function<void()>& then,
              const std::function<void()>& otherwise = {});
  /// Runs `then` only if `condition` holds.
  Id branch_for_value(Id type, Id condition, const std::function<Id()>& then, Id otherwise);
  /// Counts from 0 up to the signed `extent`.
  void loop(DType counter, Id extent, const std::function<void(Id)>& body);
  /// The number of loops around the instruction that gives `value`.
  size_t depth_of(Id value) const;

 private:
  struct Section {
    Words code;
    /// The CSE table of each open block, the outermost first.
    std::vector<std::map<Words, Id>> known = std::vector<std::map<Words, Id>>(1);
  };

  struct OpenLoop {
    size_t scope = 0;  ///< Of the block before it, in `Section::known`.
    Words hoisted;
  };

  void start_block(Id label);
  /// Emits `body` in a scope of its own, from `label` on to `next`.
  void nested(Id label, const std::function<void()>& body, Id next);

  Id next_id_ = 1;
  Id glsl_ = new_id();
  Id first_label_ = new_id();
  Id label_ = first_label_;
  std::set<spv::Capability> capabilities_;
  std::map<std::string, Id> imports_;
  std::set<uint32_t> float_widths_;
  std::set<Id> workgroup_pointers_;  ///< Includes their types.
  std::map<Words, Id> declared_;
  std::map<Id, uint64_t> constant_bits_;
  Words interface_;
  Words decorations_;
  Words declarations_;
  Words local_variables_;
  std::vector<OpenLoop> loops_;
  std::map<Id, size_t> depths_;  ///< Loop depths, for the values inside a loop.
  Section entry_;
  Section body_;
  bool is_at_entry_ = false;  ///< The two sections are then swapped.
};

}  // namespace anyshape::spirv
