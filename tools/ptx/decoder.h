#pragma once

#include <cfenv>
#include <span>
#include <string>

#include "ptx/kernel.h"
#include "ptx/parser.h"
#include "ptx/symbols.h"

namespace anyshape::ptx {

/// Turns one statement into instructions. A family's function takes the modifiers and operands
/// that it understands, in order. If any are left, the statement is refused, so that nothing
/// unknown is ever ignored.
class Decoder {
 public:
  Decoder(Kernel& kernel, Symbols& symbols) : kernel_(kernel), symbols_(symbols) {}

  /// Returns the opcode without its modifiers.
  std::string_view begin(const Statement& statement);
  void end() const;
  [[noreturn]] void refuse(const std::string& reason) const;

  // Modifiers.
  bool take(std::string_view modifier);
  void require(std::string_view modifier);
  /// The first modifier that is among `choices`, or an empty string.
  std::string_view take_any(std::initializer_list<std::string_view> choices);
  std::string_view require_any(std::initializer_list<std::string_view> choices);
  std::optional<Type> take_type();
  Type type();
  Space space();
  /// `.rn`, `.rz`, `.rm` or `.rp`, as the host's FE_ mode. The default is to nearest.
  int rounding();

  // Operands. Each call takes the next one.
  bool has_operand() const { return next_ < statement_->operands.size(); }
  bool is_next(Operand::Kind kind) const;
  /// A register of at least `bytes`, or a place for the sink `_`.
  Register result(uint32_t bytes);
  /// `d` or `d|p`. Without a `p`, the second has no bytes.
  std::pair<Register, Register> result_pair(uint32_t bytes);
  /// A register, a constant or a variable's address.
  Register source(uint32_t bytes);
  /// A vector in braces, or a single operand.
  std::vector<Register> results(uint32_t bytes);
  std::vector<Register> sources(uint32_t bytes);
  Address address();
  uint64_t integer();
  /// The index of the statement that the label is at.
  size_t label();

  /// Holds a value of up to 64 bits between the instructions of this statement.
  Register temporary();
  Register constant(uint64_t bits) { return symbols_.constant(bits, 8); }

  // Instructions. Each gets the statement's guard and line.
  void emit(Instruction instruction);
  void emit(Instruction instruction, Instruction::Details details);
  void emit_action(std::function<void(Warp&, Mask)> action,
                   Instruction::Kind kind = Instruction::Kind::action);
  /// `result.bytes` is what `compute` writes.
  void emit_compute(Compute compute, Register result, std::span<const Register> operands,
                    int rounding = FE_TONEAREST);

  /// Every instruction that writes memory must say so. See Kernel::shared_grain.
  void note_store(Space space, uint32_t bytes);

 private:
  const Operand& next_operand();
  Register as_result(const Operand& operand, uint32_t bytes);
  Register as_source(const Operand& operand, uint32_t bytes);
  Register wide_enough(Register found, const Operand& operand, uint32_t bytes) const;

  Kernel& kernel_;
  Symbols& symbols_;
  const Statement* statement_ = nullptr;
  std::vector<std::string_view> modifiers_;
  size_t next_ = 0;
  std::vector<Register> temporaries_;
  size_t temporaries_in_use_ = 0;
};

}  // namespace anyshape::ptx
