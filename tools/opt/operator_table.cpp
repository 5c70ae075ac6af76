#include "operator_table.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>
#include <set>

#include "onnx/operators/registry.h"

namespace anyshape::opt {

std::string operator_table() {
  std::map<std::string_view, std::set<std::string_view>> families;
  std::map<std::string_view, std::set<std::string_view>> domains;
  for (const onnx::Family& family : onnx::operator_families()) {
    for (const onnx::Operator& entry : family.operators) {
      const size_t dot = entry.name.rfind('.');
      if (dot == std::string_view::npos) {
        families[family.title].insert(entry.name);
      } else {
        domains[entry.name.substr(0, dot)].insert(entry.name.substr(dot + 1));
      }
    }
  }
  std::string table = "| family | operators |\n|---|---|\n";
  for (const auto& [title, names] : families) {
    table += fmt::format("| {} | {} |\n", title, fmt::join(names, ", "));
  }
  for (const auto& [domain, names] : domains) {
    table += fmt::format("| the domain `{}` | {} |\n", domain, fmt::join(names, ", "));
  }
  return table;
}

}  // namespace anyshape::opt
