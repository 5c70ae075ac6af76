// To add an instruction, write a function in its family's file under instructions/, and list it in
// the table at the end of that file.

#include "ptx/decoder.h"

#include <algorithm>

#include "base/error.h"
#include "ptx/instructions/lanewise.h"
#include "ptx/warp.h"

namespace anyshape::ptx {

std::string_view Decoder::begin(const Statement& statement) {
  statement_ = &statement;
  next_ = temporaries_in_use_ = 0;
  modifiers_.clear();
  std::string_view rest = statement.opcode;
  for (size_t dot = 0; (dot = rest.rfind('.')) != std::string_view::npos;) {
    modifiers_.insert(modifiers_.begin(), rest.substr(dot + 1));
    rest = rest.substr(0, dot);
  }
  return rest;
}

void Decoder::end() const {
  if (!modifiers_.empty()) refuse(fmt::format("the modifier .{} is not supported", modifiers_[0]));
  if (has_operand()) refuse("it has too many operands");
}

void Decoder::refuse(const std::string& reason) const {
  fail(ErrorCode::unsupported, "kernel '{}', line {}: cannot interpret '{}': {}", kernel_.name,
       statement_->line, statement_->opcode, reason);
}

std::string_view Decoder::take_any(std::initializer_list<std::string_view> choices) {
  const auto found = std::ranges::find_first_of(modifiers_, choices);
  if (found == modifiers_.end()) return {};
  const std::string_view modifier = *found;
  modifiers_.erase(found);
  return modifier;
}

std::string_view Decoder::require_any(std::initializer_list<std::string_view> choices) {
  const std::string_view modifier = take_any(choices);
  if (modifier.empty()) {
    std::string list;
    for (const std::string_view choice : choices) list += fmt::format(" .{}", choice);
    refuse("only these forms are supported:" + list);
  }
  return modifier;
}

bool Decoder::take(std::string_view modifier) { return !take_any({modifier}).empty(); }
void Decoder::require(std::string_view modifier) { require_any({modifier}); }

std::optional<Type> Decoder::take_type() {
  for (const std::string_view modifier : modifiers_) {
    if (const std::optional<Type> found = parse_type(modifier)) {
      take(modifier);
      return found;
    }
  }
  return std::nullopt;
}

Type Decoder::type() {
  const std::optional<Type> found = take_type();
  if (!found) refuse("a type is missing or not supported");
  return *found;
}

Space Decoder::space() {
  if (take("global") || take("const")) return Space::global;
  if (take("shared") || take("shared::cta")) return Space::shared;
  if (take("local")) return Space::local;
  return take("param") ? Space::parameter : Space::generic;
}

int Decoder::rounding() {
  const std::string_view mode = take_any({"rn", "rz", "rm", "rp"});
  if (mode == "rz") return FE_TOWARDZERO;
  return mode == "rm" ? FE_DOWNWARD : mode == "rp" ? FE_UPWARD : FE_TONEAREST;
}

bool Decoder::is_next(Operand::Kind kind) const {
  return has_operand() && statement_->operands[next_].kind == kind;
}

const Operand& Decoder::next_operand() {
  if (!has_operand()) refuse("it has too few operands");
  return statement_->operands[next_++];
}

Register Decoder::wide_enough(Register found, const Operand& operand, uint32_t bytes) const {
  if (found.bytes < bytes) refuse(fmt::format("'{}' has fewer than {} bytes", operand.text, bytes));
  return found;
}

Register Decoder::as_result(const Operand& operand, uint32_t bytes) {
  if (operand.kind != Operand::name) refuse("its result must be one register");
  if (operand.text == "_") return temporary();
  const std::optional<Register> found = symbols_.find_register(operand.text, statement_->scope);
  if (!found) refuse(fmt::format("'{}' is no register", operand.text));
  return wide_enough(*found, operand, bytes);
}

Register Decoder::as_source(const Operand& operand, uint32_t bytes) {
  if (operand.kind == Operand::integer) return symbols_.constant(operand.value, bytes);
  if (operand.kind == Operand::float32 || operand.kind == Operand::float64) {
    const Type written = operand.kind == Operand::float32 ? f32 : f64;
    if (bytes < 4) refuse("a float constant needs 32 or 64 bits");
    if (std::cmp_equal(written.bytes(), bytes)) return symbols_.constant(operand.value, bytes);
    const double value = value_of(written, operand.value);
    return symbols_.constant(float_bits(bytes == 4 ? f32 : f64, value), bytes);
  }
  if (operand.kind != Operand::name) refuse("an operand must be one register or constant");
  std::optional<Register> found = symbols_.find_register(operand.text, statement_->scope);
  if (!found) found = symbols_.find_special(operand.text);
  if (!found) {
    const std::optional<uint64_t> address = symbols_.find_variable(operand.text);
    if (!address) refuse(fmt::format("'{}' is not known", operand.text));
    return symbols_.constant(*address + operand.value, bytes);
  }
  if (operand.value != 0) refuse("only an address can have an offset");
  if (operand.is_negated) return computed(*this, [](bool p) { return !p; }, {*found});
  return wide_enough(*found, operand, bytes);
}

Register Decoder::result(uint32_t bytes) { return as_result(next_operand(), bytes); }
Register Decoder::source(uint32_t bytes) { return as_source(next_operand(), bytes); }

std::pair<Register, Register> Decoder::result_pair(uint32_t bytes) {
  if (!is_next(Operand::pair)) return {result(bytes), {}};
  const Operand& pair = next_operand();
  return {as_result(pair.items[0], bytes), as_result(pair.items[1], 1)};
}

std::vector<Register> Decoder::results(uint32_t bytes) {
  if (!is_next(Operand::vector)) return {result(bytes)};
  std::vector<Register> found;
  for (const Operand& item : next_operand().items) found.push_back(as_result(item, bytes));
  return found;
}

std::vector<Register> Decoder::sources(uint32_t bytes) {
  if (!is_next(Operand::vector)) return {source(bytes)};
  std::vector<Register> found;
  for (const Operand& item : next_operand().items) found.push_back(as_source(item, bytes));
  return found;
}

Address Decoder::address() {
  if (!is_next(Operand::address)) refuse("an address must be in brackets");
  const Operand& operand = next_operand();
  const Operand& base = operand.items[0];
  const bool is_register = symbols_.find_register(base.text, statement_->scope).has_value();
  return {as_source(base, is_register ? 4 : 8), operand.value};
}

uint64_t Decoder::integer() {
  if (!is_next(Operand::integer)) refuse("an operand must be a constant");
  return next_operand().value;
}

size_t Decoder::label() {
  const std::string_view name = next_operand().text;
  const std::optional<size_t> found = symbols_.find_label(name, statement_->scope);
  if (!found) refuse(fmt::format("'{}' is no label", name));
  return *found;
}

Register Decoder::temporary() {
  if (temporaries_in_use_ == temporaries_.size()) temporaries_.push_back(symbols_.allocate(8));
  return temporaries_[temporaries_in_use_++];
}

void Decoder::emit(Instruction instruction) {
  instruction.line = statement_->line;
  if (statement_->guard) {
    instruction.guard = as_result(*statement_->guard, 1);
    instruction.is_guard_negated = statement_->guard->is_negated;
  }
  kernel_.instructions.push_back(instruction);
}

void Decoder::emit(Instruction instruction, Instruction::Details details) {
  instruction.details = kernel_.details.size();
  details.opcode = statement_->opcode;
  kernel_.details.push_back(std::move(details));
  emit(instruction);
}

void Decoder::emit_action(std::function<void(Warp&, Mask)> action, Instruction::Kind kind) {
  emit({.kind = kind}, {.action = std::move(action)});
}

void Decoder::emit_compute(Compute compute, Register result, std::span<const Register> operands,
                           int rounding) {
  Instruction instruction{.result = result, .compute = compute};
  std::ranges::transform(operands, instruction.operands.begin(), &Register::row);
  if (rounding == FE_TONEAREST) return emit(instruction);
  emit_action([=](Warp& warp, Mask mask) {
    std::fesetround(rounding);
    warp.compute(instruction, mask);
    std::fesetround(FE_TONEAREST);
  });
}

void Decoder::note_store(Space space, uint32_t bytes) {
  if (space == Space::parameter) refuse("a kernel's parameters are read-only");
  if (space == Space::local) return;
  if (space != Space::global) kernel_.shared_grain = std::min(kernel_.shared_grain, bytes);
  if (space != Space::shared) kernel_.global_grain = std::min(kernel_.global_grain, bytes);
}

}  // namespace anyshape::ptx
