#include "tensor/text/text.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/error.h"
#include "sym/parse.h"
#include "sym/text.h"
#include "tensor/groups.h"
#include "tensor/statements.h"
#include "tensor/text/scalar_text.h"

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

std::string check_text(const module::Check& check) {
  std::string text = sym::condition_text(check.condition) + " ";
  if (!check.origin.empty()) text += sym::quoted(check.origin) + ": ";
  text += sym::quoted(check.message);
  for (const sym::Expr& value : check.values) text += ", " + sym::to_string(value);
  return text;
}

std::string ops_text(const Function& function, const std::string& indent);

std::string outputs_text(const Function& function, const std::string& indent) {
  std::string text;
  for (const Output& output : function.outputs) {
    text += fmt::format("{}output {} = %{}\n", indent, sym::quoted(output.name), output.value);
  }
  return text;
}

std::string regions_text(const Op& op, const std::string& indent) {
  std::string text = " with(" + operands_text(op) + ")";
  for (const auto& region : op.regions) {
    text += &region == op.regions.data() ? " {\n" : " else {\n";
    text += ops_text(*region, indent + "  ") + outputs_text(*region, indent + "  ") + indent + "}";
  }
  return text;
}

std::string along_axis_text(const Op& op) {
  std::string text = fmt::format(" axis {} ", op.axis);
  if (op.reducer != Reducer::none) text += fmt::format("{} ", reducer_name(op.reducer));
  return text + (op.descending ? "descending " : "") + operands_text(op);
}

std::string contents_text(const Op& op, const std::string& indent) {
  switch (op.kind) {
    case OpKind::constant:
      return " " + data_text(op);
    case OpKind::compute:
      if (op.reducer == Reducer::none) return " " + to_string(op.body);
      return fmt::format(
          " {}{}{} {}", reducer_name(op.reducer), sym::list_text(op.reduction),
          op.reduction_bound ? " needs" + sym::list_text(Shape{*op.reduction_bound}) : "",
          to_string(op.body));
    case OpKind::view:
      return " " + operands_text(op) + sym::list_text(op.map);
    case OpKind::insert:
      return " " + operands_text(op) + " at" + sym::list_text(op.map);
    case OpKind::concat:
    case OpKind::scatter:
    case OpKind::scan:
    case OpKind::sort:
      return along_axis_text(op);
    case OpKind::host_call:
      return " " + sym::quoted(op.name) + sym::list_text(op.map) + " " + operands_text(op);
    case OpKind::if_:
      return " " + sym::condition_text(op.map[0]) + regions_text(op, indent);
    case OpKind::loop:
      return " limit " + sym::to_string(op.map[0]) + regions_text(op, indent) +
             (op.map[1] == 0 ? "" : " while " + sym::condition_text(op.map[1]));
    case OpKind::define:
      return " as" + sym::list_text(op.map);
    case OpKind::check:
      return " " + check_text(*op.condition);
    case OpKind::input:
    case OpKind::reshape:
    case OpKind::contiguous:
    case OpKind::alias:
    case OpKind::alloc:
    case OpKind::result:
    case OpKind::read_dim:
      break;
  }
  return op.operands.empty() ? "" : " " + operands_text(op);
}

std::string op_text(const Op& op, const std::string& indent) {
  std::string text(kind_name(op.kind));
  if (op.kind == OpKind::input) text += " " + sym::quoted(op.name);
  for (const sym::Expr& symbol : op.binds) {
    text += &symbol == op.binds.data() ? " binds[" : ", ";
    text += sym::declaration_text(symbol.name(), symbol.range());
  }
  if (!op.binds.empty()) text += "]";
  if (!is_statement(op))
    text += fmt::format(" {}{}", short_name(op.type), sym::list_text(op.shape));
  if (op.strides) text += " strides" + sym::list_text(*op.strides);
  if (op.space) text += fmt::format(" memory_space {}", space_name(*op.space));
  if (op.vector_axis != -1) text += fmt::format(" vector_axis {}", op.vector_axis);
  if (op.fused_into != -1) text += fmt::format(" fused_into %{}", op.fused_into);
  if (op.is_also_stored) text += " also_stored";
  if (op.group_kind != GroupKind::none) {
    text += fmt::format(" group {}", group_kind_name(op.group_kind));
  }
  if (op.role != Role::none) text += fmt::format(" role {}", role_name(op.role));
  text += contents_text(op, indent);
  if (!op.copy_reason.empty()) text += " reason " + sym::quoted(op.copy_reason);
  for (const std::string& origin : op.origins) {
    text += (&origin == op.origins.data() ? " from " : ", ") + sym::quoted(origin);
  }
  return text;
}

std::string ops_text(const Function& function, const std::string& indent) {
  std::string text;
  for (Value value = 0; value < function.size(); ++value) {
    text += fmt::format("{}%{} = {}\n", indent, value, op_text(function[value], indent));
  }
  return text;
}

}  // namespace

std::string_view kind_name(OpKind kind) {
  constexpr auto names = std::to_array<std::string_view>(
      {"input",  "constant", "compute", "view",     "reshape", "concat", "contiguous",
       "alias",  "alloc",    "insert",  "scatter",  "scan",    "sort",   "host_call",
       "result", "if",       "loop",    "read_dim", "define",  "check"});
  static_assert(names.size() == static_cast<size_t>(OpKind::check) + 1);
  return names.at(static_cast<size_t>(kind));
}

std::string_view space_name(MemorySpace space) {
  switch (space) {
    case MemorySpace::host:
      return "host";
    case MemorySpace::device:
      return "device";
    case MemorySpace::workgroup:
      return "workgroup";
    case MemorySpace::private_:
      return "private";
  }
  return "";
}

std::string to_string(const Function& function) {
  std::string text = declarations_text(function) + ops_text(function, "");
  for (const module::Check& check : function.checks) text += "check " + check_text(check) + "\n";
  for (size_t site = 0; site < function.index_sites.size(); ++site) {
    text += fmt::format("site {} {}\n", site, sym::quoted(function.index_sites[site]));
  }
  return text + outputs_text(function, "");
}

}  // namespace anyshape::tensor
