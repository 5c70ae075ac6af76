#include "ptx/symbols.h"

#include <algorithm>
#include <charconv>
#include <set>

#include "base/align.h"
#include "ptx/memory.h"

namespace anyshape::ptx {
namespace {

std::optional<Special> parse_special(std::string_view name) {
  static const std::map<std::string_view, Special::Kind> vectors{{"%tid.", Special::thread},
                                                                 {"%ntid.", Special::threads},
                                                                 {"%ctaid.", Special::block},
                                                                 {"%nctaid.", Special::blocks}};
  static const std::map<std::string_view, Special> scalars{
      {"%laneid", {Special::lane}},
      {"%warpid", {Special::warp}},
      {"%lanemask_lt", {Special::lane_mask, 0b001}},
      {"%lanemask_le", {Special::lane_mask, 0b011}},
      {"%lanemask_eq", {Special::lane_mask, 0b010}},
      {"%lanemask_ge", {Special::lane_mask, 0b110}},
      {"%lanemask_gt", {Special::lane_mask, 0b100}}};
  if (const auto found = scalars.find(name); found != scalars.end()) return found->second;
  const auto found = vectors.find(name.substr(0, name.size() - 1));
  if (found == vectors.end() || name.back() < 'x' || name.back() > 'z') return std::nullopt;
  return Special{found->second, name.back() - 'x'};
}

// `%r7` is declared by its own name, or by `%r<N>` with N > 7.
std::optional<Type> declared_type(const Scope& scope, std::string_view name) {
  auto found = scope.registers.find(name);
  if (found != scope.registers.end() && found->second.count == 0) return found->second.type;
  const size_t digits = name.find_last_not_of("0123456789") + 1;
  uint64_t number = UINT64_MAX;
  std::from_chars(name.begin() + digits, name.end(), number);
  found = scope.registers.find(name.substr(0, digits));
  if (found != scope.registers.end() && number < found->second.count) return found->second.type;
  return std::nullopt;
}

std::set<std::string_view> names_in(const Entry& entry) {
  std::set<std::string_view> names;
  for (const Statement& statement : entry.statements) {
    for (const Operand& operand : statement.operands) {
      const std::string_view name = operand.items.empty() ? operand.text : operand.items[0].text;
      if (!name.starts_with('%')) names.insert(name);
    }
  }
  return names;
}

}  // namespace

Symbols::Symbols(const Source& source, const Entry& entry, const Globals& globals, Kernel& kernel)
    : entry_(entry), kernel_(kernel), addresses_(globals) {
  lay_out(source);
}

void Symbols::lay_out(const Source& source) {
  // Of the module's shared variables, a kernel has only those that it names.
  std::vector<Variable> variables = entry_.variables;
  const std::set<std::string_view> used = names_in(entry_);
  for (const Variable& variable : source.variables) {
    if (variable.space == Space::shared && used.contains(variable.name)) {
      variables.push_back(variable);
    }
  }
  // Arrays with no length all begin where static shared memory ends.
  std::ranges::stable_partition(variables, [](const Variable& each) { return each.bytes != 0; });
  for (const Variable& variable : variables) {
    if (variable.space == Space::global) continue;
    uint64_t& end = variable.space == Space::parameter ? kernel_.parameter_bytes
                    : variable.space == Space::local   ? kernel_.local_bytes
                                                       : kernel_.static_shared_bytes;
    end = align_up(end, variable.alignment);
    addresses_[variable.name] = first_address + end;
    end += variable.bytes;
  }
}

Register Symbols::allocate(uint32_t bytes) {
  const Register result{kernel_.rows, bytes};
  kernel_.rows += result.is_wide() ? 2 : 1;
  return result;
}

Register Symbols::constant(uint64_t bits, uint32_t bytes) {
  Register& result = constants_[{bits, bytes}];
  if (result.bytes == 0) {
    result = allocate(bytes);
    kernel_.constants.emplace_back(result, bits);
  }
  return result;
}

std::optional<Register> Symbols::find_register(std::string_view name, size_t scope) {
  for (;; scope = entry_.scopes[scope].parent) {
    if (const std::optional<Type> type = declared_type(entry_.scopes[scope], name)) {
      Register& result = registers_[{scope, name}];
      if (result.bytes == 0) result = allocate(type->bytes());
      return result;
    }
    if (scope == 0) return std::nullopt;
  }
}

std::optional<Register> Symbols::find_special(std::string_view name) {
  if (name == "WARP_SZ") return constant(warp_lanes, 4);
  const std::optional<Special> special = parse_special(name);
  if (!special) return std::nullopt;
  Register& result = specials_[name];
  if (result.bytes == 0) {
    result = allocate(4);
    kernel_.specials.emplace_back(result, *special);
  }
  return result;
}

std::optional<uint64_t> Symbols::find_variable(std::string_view name) const {
  const auto found = addresses_.find(name);
  return found == addresses_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<size_t> Symbols::find_label(std::string_view name, size_t scope) const {
  for (;; scope = entry_.scopes[scope].parent) {
    const auto& labels = entry_.scopes[scope].labels;
    if (const auto found = labels.find(name); found != labels.end()) return found->second;
    if (scope == 0) return std::nullopt;
  }
}

}  // namespace anyshape::ptx
