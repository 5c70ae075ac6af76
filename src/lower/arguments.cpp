#include "lower/arguments.h"

#include <algorithm>
#include <limits>
#include <set>

#include "base/error.h"
#include "sym/text.h"

namespace anyshape::lower {

using kernel::Statement;
using kernel::StatementKind;

namespace {

using Names = std::set<std::string, std::less<>>;

Names defined_names(const kernel::Kernel& kernel) {
  Names names;
  if (kernel.threads > 0) {
    names = {kernel::subgroup_count().name(), kernel::subgroup_index().name(),
             kernel::is_elected().name()};
  }
  kernel::visit(kernel.body, [&](const Statement& statement) {
    if (statement.kind == StatementKind::loop || statement.kind == StatementKind::let) {
      names.insert(statement.variable.name());
    }
    if (!statement.stored) return;
    for (const tensor::Scalar& load : tensor::loads_in(statement.stored)) {
      for (int position = 0; position < std::ssize(load->operands); ++position) {
        names.insert(tensor::data_index(position).name());
      }
    }
  });
  return names;
}

// The host evaluates its arguments even for a branch that is not taken, so it gets no division
// that could be by zero.
bool host_can_evaluate(const sym::Atom& atom, const Names& defined) {
  if (atom->kind == sym::AtomKind::symbol) return !defined.contains(atom->name);
  const bool divides = atom->kind == sym::AtomKind::floor_div || atom->kind == sym::AtomKind::mod;
  if (divides && atom->operands[1].range().min < 1) return false;
  for (const sym::Expr& operand : atom->operands) {
    for (const sym::Term& term : operand.terms()) {
      for (const sym::Atom& factor : term.factors) {
        if (!host_can_evaluate(factor, defined)) return false;
      }
    }
  }
  return true;
}

// All that code generation asks of a bound is its sign, and whether it is short.
sym::Range coarse(sym::Range range) {
  constexpr int64_t short_length = 64;
  return {range.min < 0 ? sym::Range::lowest : std::min<int64_t>(range.min, 1),
          range.max <= short_length ? std::max<int64_t>(range.max, 2) : sym::Range::highest};
}

sym::Range within_32_bits(sym::Range range) {
  using Limits = std::numeric_limits<int32_t>;
  return {std::clamp<int64_t>(range.min, Limits::min(), Limits::max() - 1),
          std::clamp<int64_t>(range.max, Limits::min() + 1, Limits::max())};
}

// A GPU's code also asks which type holds a scalar.
sym::Range coarse_for_gpu(sym::Range range, bool is_wide) {
  const sym::Range loose = coarse(range);
  for (const int bits : {8, 16}) {
    const int64_t values = int64_t{1} << bits;
    const int64_t least = range.min < 0 ? -values / 2 : 0;
    if (range.min >= least && range.max < least + values) {
      return {std::max(loose.min, least), std::min(loose.max, least + values - 1)};
    }
  }
  return is_wide && within_32_bits(range) != range ? loose : within_32_bits(loose);
}

using Atoms = std::set<sym::Expr, sym::ExprOrder>;

// What the host will pass that may need 64 bits: whatever takes no part in loops, guards or
// addresses, and is either no size, since it may be negative, or goes into a 64-bit result.
Atoms wide_atoms(const kernel::Kernel& kernel, const Names& defined) {
  Atoms wide;
  Atoms narrow;
  const auto collect = [&](const std::vector<sym::Expr>& exprs, bool is_data, bool is_64_bit) {
    for (const sym::Expr& expr : exprs) {
      sym::replace_atoms(expr, [&](const sym::Atom& atom) -> std::optional<sym::Expr> {
        if (!host_can_evaluate(atom, defined)) return std::nullopt;
        if (!is_data) narrow.emplace(atom);
        if (is_data && (is_64_bit || atom->range.min < 0)) wide.emplace(atom);
        return sym::Expr(atom);
      });
    }
  };
  kernel::visit(kernel.body, [&](const Statement& statement) {
    collect({statement.value}, false, false);
    collect(statement.guards, false, false);
    if (!statement.stored) return;
    tensor::visit(statement.stored, [&](const tensor::Scalar& node) {
      collect(node->indices, node->op == tensor::ScalarOp::index,
              size_of(statement.stored->type) == 8);
      collect(node->guards, false, false);
    });
  });
  std::erase_if(wide, [&](const sym::Expr& atom) { return narrow.contains(atom); });
  return wide;
}

void require_constant_private_memory(const kernel::Kernel& kernel) {
  kernel::visit(kernel.body, [&](const Statement& statement) {
    if (statement.kind != StatementKind::allocate || statement.value.is_constant()) return;
    const kernel::Buffer& buffer = kernel.buffers[statement.buffer];
    if (buffer.space != MemorySpace::private_) return;
    fail(ErrorCode::unsupported,
         "'{}' has {} elements, but the private memory of a GPU's thread must have a constant size",
         buffer.name, sym::to_string(statement.value));
  });
}

std::vector<int> renumber_index_sites(kernel::Kernel& kernel) {
  std::vector<int> sites;
  kernel::visit(kernel.body, [&](Statement& statement) {
    if (!statement.stored) return;
    statement.stored = tensor::rewrite(statement.stored, [&](tensor::ScalarNode node) {
      if (node.op == tensor::ScalarOp::checked_index) {
        if (std::count(sites.begin(), sites.end(), node.source) == 0) sites.push_back(node.source);
        node.source =
            static_cast<int>(std::find(sites.begin(), sites.end(), node.source) - sites.begin());
      }
      return tensor::make(std::move(node));
    });
  });
  return sites;
}

}  // namespace

std::vector<sym::Expr> free_symbols(const kernel::Kernel& kernel) {
  Names known = defined_names(kernel);
  std::vector<sym::Expr> symbols;
  const auto collect = [&](const std::vector<sym::Expr>& exprs) {
    for (const sym::Expr& expr : exprs) {
      sym::for_each_symbol(expr, [&](const sym::Atom& symbol) {
        if (known.insert(symbol->name).second) symbols.emplace_back(symbol);
      });
    }
  };
  kernel::visit(kernel.body, [&](const Statement& statement) {
    collect({statement.value});
    collect(statement.guards);
    if (!statement.stored) return;
    tensor::visit(statement.stored, [&](const tensor::Scalar& node) {
      collect(node->indices);
      collect(node->guards);
    });
  });
  return symbols;
}

Arguments extract_arguments(kernel::Kernel& kernel,
                            const std::vector<schedule::Parameter>& parameters) {
  sym::Substitution parameter_values;
  for (const schedule::Parameter& parameter : parameters) {
    parameter_values[parameter.symbol.name()] = sym::substitute(parameter.value, parameter_values);
  }
  const Names defined = defined_names(kernel);
  const bool is_for_gpu = kernel.threads > 0;
  if (is_for_gpu) require_constant_private_memory(kernel);
  const Atoms wide = is_for_gpu ? wide_atoms(kernel, defined) : Atoms{};
  Arguments arguments{.index_sites = renumber_index_sites(kernel)};
  std::map<sym::Expr, sym::Expr, sym::ExprOrder> scalars;
  kernel.scalars.clear();
  const auto replace = [&](const sym::Atom& atom) -> std::optional<sym::Expr> {
    if (atom->kind == sym::AtomKind::symbol && defined.contains(atom->name)) {
      // Its extent would name the old symbols.
      return sym::symbol(atom->name, is_for_gpu ? within_32_bits(atom->range) : atom->range);
    }
    if (!host_can_evaluate(atom, defined)) return std::nullopt;
    const auto [entry, is_new] = scalars.emplace(sym::Expr(atom), 0);
    if (is_new) {
      const sym::Range range = is_for_gpu ? coarse_for_gpu(atom->range, wide.contains(entry->first))
                                          : coarse(atom->range);
      entry->second = sym::symbol("a" + std::to_string(kernel.scalars.size()), range);
      kernel.scalars.push_back(entry->second);
      arguments.scalars.push_back(sym::substitute(entry->first, parameter_values));
    }
    return entry->second;
  };
  kernel::map_indices(kernel.body,
                      [&](const sym::Expr& expr) { return sym::replace_atoms(expr, replace); });
  return arguments;
}

}  // namespace anyshape::lower
