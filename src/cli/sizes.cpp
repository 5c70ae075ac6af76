#include "cli/sizes.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/text.h"

namespace anyshape::cli {

size_t symbol_position(const runtime::InputBinder& binder, const sym::Expr& extent) {
  const auto& symbols = binder.symbols();
  return std::ranges::find(symbols, extent, &runtime::InputBinder::Symbol::expr) - symbols.begin();
}

std::string dimension_name(const module::Signature& signature, size_t input, size_t axis) {
  const module::DeclaredTensor& tensor = signature.inputs[input];
  const bool named = axis < tensor.shape.size() && !tensor.shape[axis].name.empty();
  return named ? tensor.shape[axis].name : fmt::format("{}:{}", tensor.name, axis);
}

Sizes given_sizes(const module::Plan& plan, const module::Signature& signature,
                  const runtime::InputBinder& binder,
                  const std::map<std::string, int64_t>& dimensions) {
  Sizes sizes(binder.symbols().size());
  std::set<std::string> known;
  for (size_t input = 0; input < plan.inputs.size(); ++input) {
    const module::Port& port = plan.inputs[input];
    for (size_t axis = 0; axis < port.shape.size(); ++axis) {
      const sym::Expr& extent = port.shape[axis];
      for (const std::string& name :
           {dimension_name(signature, input, axis), fmt::format("{}:{}", port.name, axis)}) {
        known.insert(name);
        const auto given = dimensions.find(name);
        if (given == dimensions.end()) continue;
        std::optional<int64_t> fixed = extent.constant();
        auto& size = fixed ? fixed : sizes[symbol_position(binder, extent)];
        if (size.value_or(given->second) != given->second) {
          fail(ErrorCode::invalid_input, "--dim {}={}: input '{}' must have size {} on axis {}",
               name, given->second, port.name, size.value_or(0), axis);
        }
        size = given->second;
      }
    }
  }
  for (const auto& [name, size] : dimensions) {
    if (known.contains(name)) continue;
    const std::string open = join(binder.symbols(), [&](const auto& symbol) {
      return dimension_name(signature, symbol.input, symbol.axis);
    });
    fail(ErrorCode::invalid_input, "the inputs have no dimension '{}'; {}", name,
         open.empty() ? "their sizes are fixed" : "they have " + open);
  }
  return sizes;
}

std::vector<int64_t> complete_sizes(const runtime::Sizer& sizer, const module::Signature& signature,
                                    const Sizes& sizes, std::span<const Guess> guesses) {
  const auto& symbols = sizer.binder().symbols();
  const auto with = [&](Guess guess) {
    std::vector<int64_t> values;
    values.reserve(sizes.size());
    for (size_t i = 0; i < sizes.size(); ++i) {
      values.push_back(
          sizes[i].value_or(symbols[i].axis == 0 ? guess.first_axis : guess.other_axes));
    }
    return values;
  };
  std::vector<std::string> flags;
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (sizes[i]) continue;
    flags.push_back("--dim " + dimension_name(signature, symbols[i].input, symbols[i].axis) + "=N");
  }
  if (flags.empty()) {
    sizer.size(with({}));
    return with({});
  }
  for (const Guess& guess : guesses) {
    try {
      sizer.size(with(guess));
      return with(guess);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next guess may do.
    }
  }
  fail(ErrorCode::invalid_input, "some sizes are open; give {}", join(flags));
}

}  // namespace anyshape::cli
