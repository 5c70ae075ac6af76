#include "tensor/text.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "sym/parse.h"
#include "sym/text.h"
#include "tensor/scalar_text.h"

namespace anyshape::tensor {
namespace {

constexpr size_t most_printed_elements = 16;

// A check narrows a symbol's range in what is built after it, but holds for the whole function.
std::string declarations_text(const Function& function) {
  std::map<std::string, sym::Range> ranges;
  for (const Value input : function.inputs()) {
    for (const sym::Expr& extent : function[input].shape) {
      if (extent.is_symbol()) ranges.emplace(extent.name(), extent.range());
    }
  }
  const auto narrow = [&](const sym::Atom& symbol) {
    const auto found = ranges.find(symbol->name);
    if (found == ranges.end()) return;
    found->second.min = std::max(found->second.min, symbol->range.min);
    found->second.max = std::min(found->second.max, symbol->range.max);
  };
  for (const Op& op : function.ops) {
    for (const sym::Expr& extent : op.shape) sym::for_each_symbol(extent, narrow);
  }
  std::string text;
  for (const auto& [name, range] : ranges) {
    const std::string declaration = sym::declaration_text(name, range);
    if (declaration != name) text += "symbol " + declaration + "\n";
  }
  return text;
}

std::string data_text(const Op& op) {
  const size_t size = size_of(op.type);
  if (op.data.size > most_printed_elements * size) return "{...}";
  std::string text;
  for (size_t offset = 0; offset + size <= op.data.size; offset += size) {
    uint64_t bits = 0;
    std::memcpy(&bits, op.data.data + offset, size);
    text += (offset == 0 ? "" : ", ") + element_text(op.type, bits);
  }
  return "{" + text + "}";
}

std::string operands_text(const Op& op) {
  std::string text;
  for (const Value operand : op.operands) {
    text += fmt::format("{}%{}", text.empty() ? "" : ", ", operand);
  }
  return text;
}

std::string contents_text(const Op& op) {
  switch (op.kind) {
    default:
      internal_error("an unknown kind of operation");
    case OpKind::input:
      return "";
    case OpKind::constant:
      return " " + data_text(op);
    case OpKind::compute:
      if (op.reducer == Reducer::none) return " " + to_string(op.body);
      return fmt::format(" {}{}{} {}", reducer_name(op.reducer), sym::list_text(op.reduction),
                         op.needed_steps ? " needs" + sym::list_text(Shape{*op.needed_steps}) : "",
                         to_string(op.body));
    case OpKind::view:
      return " " + operands_text(op) + sym::list_text(op.map);
    case OpKind::concat:
      return fmt::format(" axis {} {}", op.axis, operands_text(op));
    case OpKind::reshape:
    case OpKind::contiguous:
    case OpKind::alias:
      break;
  }
  return " " + operands_text(op);
}

std::string op_text(const Op& op) {
  std::string text(kind_name(op.kind));
  if (op.kind == OpKind::input) text += " " + sym::quoted(op.name);
  text += fmt::format(" {}{}", short_name(op.type), sym::list_text(op.shape));
  if (op.strides) text += " strides" + sym::list_text(*op.strides);
  if (op.vector_axis != -1) text += fmt::format(" vector_axis {}", op.vector_axis);
  if (op.fused_into != -1) text += fmt::format(" fused_into %{}", op.fused_into);
  text += contents_text(op);
  for (const std::string& origin : op.origins) {
    text += (&origin == op.origins.data() ? " from " : ", ") + sym::quoted(origin);
  }
  return text;
}

std::string check_text(const module::Check& check) {
  std::string text = "check " + sym::condition_text(check.condition) + " ";
  if (!check.origin.empty()) text += sym::quoted(check.origin) + ": ";
  text += sym::quoted(check.message);
  for (const sym::Expr& value : check.values) text += ", " + sym::to_string(value);
  return text;
}

}  // namespace

std::string_view kind_name(OpKind kind) {
  switch (kind) {
    default:
      internal_error("an unknown kind of operation");
    case OpKind::input:
      return "input";
    case OpKind::constant:
      return "constant";
    case OpKind::compute:
      return "compute";
    case OpKind::view:
      return "view";
    case OpKind::reshape:
      return "reshape";
    case OpKind::concat:
      return "concat";
    case OpKind::contiguous:
      return "contiguous";
    case OpKind::alias:
      return "alias";
  }
  internal_error("unknown kind of operation {}", static_cast<int>(kind));
}

std::string to_string(const Function& function) {
  std::string text = declarations_text(function);
  for (Value value = 0; value < function.size(); ++value) {
    text += fmt::format("%{} = {}\n", value, op_text(function[value]));
  }
  for (const module::Check& check : function.checks) text += check_text(check) + "\n";
  for (size_t site = 0; site < function.index_sites.size(); ++site) {
    text += fmt::format("site {} {}\n", site, sym::quoted(function.index_sites[site]));
  }
  for (const Output& output : function.outputs) {
    text += fmt::format("output {} = %{}\n", sym::quoted(output.name), output.value);
  }
  return text;
}

}  // namespace anyshape::tensor
