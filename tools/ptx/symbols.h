#pragma once

#include <map>

#include "ptx/kernel.h"
#include "ptx/parser.h"

namespace anyshape::ptx {

/// The addresses of a module's global variables.
using Globals = std::map<std::string_view, uint64_t>;

/// The names of one kernel. Lays out its variables, and gives out the rows of its register file.
class Symbols {
 public:
  Symbols(const Source& source, const Entry& entry, const Globals& globals, Kernel& kernel);

  /// A declared register, as seen from `scope`.
  std::optional<Register> find_register(std::string_view name, size_t scope);
  std::optional<Register> find_special(std::string_view name);
  /// A variable's address in its own space.
  std::optional<uint64_t> find_variable(std::string_view name) const;
  /// The index of the statement after a label.
  std::optional<size_t> find_label(std::string_view name, size_t scope) const;

  Register constant(uint64_t bits, uint32_t bytes);
  Register allocate(uint32_t bytes);

 private:
  void lay_out(const Source& source);

  const Entry& entry_;
  Kernel& kernel_;
  std::map<std::string_view, uint64_t> addresses_;
  std::map<std::pair<size_t, std::string_view>, Register> registers_;
  std::map<std::string_view, Register> specials_;
  std::map<std::pair<uint64_t, uint32_t>, Register> constants_;
};

}  // namespace anyshape::ptx
