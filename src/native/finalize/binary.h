#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <spirv/unified1/spirv.hpp>
#include <string>
#include <tuple>
#include <vector>

#include "native/finalize/extensions.h"

namespace anyshape::native::finalizer {

using Id = uint32_t;

/// A decoded SPIR-V instruction. Its operands are separated into ids and literal words, each in
/// their order. An OpExtInst has no set operand. The id that a matrix instruction has `left_out` in
/// extensions.h is its last.
struct Instruction {
  spv::Op op = spv::OpNop;
  Id type = 0;
  Id result = 0;
  std::vector<Id> ids;
  std::vector<uint32_t> literals;
  size_t position = 0;  ///< Of its first word.
  /// An OpExtInst is from target/async_copies.h, or else from GLSL.std.450.
  bool is_async_copy = false;
  bool is_bfloat16 = false;  ///< Of an OpTypeFloat.
};

struct Function {
  std::vector<Id> parameters;
  Id first_block = 0;
  /// By label, without the OpLabel.
  std::map<Id, std::vector<Instruction>> blocks;
};

/// A valid SPIR-V module, without its non-semantic instructions.
class Binary {
 public:
  /// Throws an `invalid_model` error if `words` is not valid for Vulkan.
  Binary(std::string name, std::span<const uint32_t> words);

  const std::string& name() const { return name_; }
  /// All that precedes the functions.
  const std::vector<Instruction>& declarations() const { return declarations_; }
  const Function& function(Id id) const { return functions_.at(id); }
  /// The OpDecorate of `target`, or null.
  const Instruction* decoration(Id target, spv::Decoration kind) const;
  /// The last literal of such a decoration, or with `member` of an OpMemberDecorate.
  std::optional<uint32_t> decorated(Id target, spv::Decoration kind, int member = -1) const;
  /// The number of uses of `id`, not counting names and decorations.
  int use_count(Id id) const;
  /// Subgroup barriers and all else that `is_collective` count.
  bool has_subgroup_operations() const { return has_subgroup_operations_; }

  /// Throws an `unsupported` error that shows `instruction` as a disassembler would.
  [[noreturn]] void refuse(const Instruction& instruction, std::string_view reason = {}) const;

 private:
  void add(Instruction instruction);
  bool is_subgroup_barrier(const Instruction& instruction) const;

  std::string name_;
  KnownForm form_;
  std::vector<Instruction> declarations_;
  std::map<Id, Function> functions_;
  std::map<std::tuple<Id, uint32_t, int>, Instruction> decorations_;
  std::map<Id, int> use_counts_;
  bool has_subgroup_operations_ = false;
  Function* open_function_ = nullptr;
  Id open_block_ = 0;
};

bool is_subgroup_operation(spv::Op op);
/// Whether a subgroup's threads run it together: such an operation, or a matrix's load, store or
/// product.
bool is_collective(spv::Op op);

/// The labels that a block's last instruction may go to.
std::span<const Id> successors(const Instruction& terminator);

/// The reachable blocks in a reverse postorder. The blocks of a loop are contiguous, and its latch
/// is the last of them.
std::vector<Id> structured_order(const Function& function);

}  // namespace anyshape::native::finalizer
