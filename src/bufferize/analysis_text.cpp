#include "base/error.h"
#include "bufferize/analysis.h"
#include "tensor/text/text.h"

namespace anyshape::bufferize {

using tensor::Function;
using tensor::Value;

namespace {

std::string outcome_text(const Decision& decision) {
  if (decision.outcome == Outcome::in_place) return "in place";
  return (decision.outcome == Outcome::copy ? "copied: " : "replaced by a new buffer: ") +
         decision.reason;
}

std::string decision_text(const Function& function, const Decision& decision) {
  if (decision.user == function.size()) {
    const tensor::Output& output = function.outputs[decision.operand];
    return fmt::format("output \"{}\": %{} {}", output.name, output.value, outcome_text(decision));
  }
  const tensor::Op& op = function[decision.user];
  return fmt::format("%{} {}: %{} {}", decision.user, tensor::kind_name(op.kind),
                     op.operands[decision.operand], outcome_text(decision));
}

std::string text_of(const Function& function, const Analysis& analysis, bool print_conflicts,
                    const std::string& path) {
  std::string text;
  auto decision = analysis.decisions.begin();
  for (Value value = 0; value <= function.size(); ++value) {
    for (; decision != analysis.decisions.end() && decision->user == value; ++decision) {
      text += path + decision_text(function, *decision) + "\n";
      if (!print_conflicts || !decision->conflict) continue;
      const auto& [definition, write, read] = *decision->conflict;
      text +=
          fmt::format("  conflict: definition {}, write {}, read {}\n", definition, write, read);
    }
    const auto regions = analysis.regions.find(value);
    if (regions == analysis.regions.end()) continue;
    for (size_t region = 0; region < regions->second.size(); ++region) {
      text += text_of(*function[value].regions[region], regions->second[region], print_conflicts,
                      fmt::format("{}%{}.{}.", path, value, region));
    }
  }
  return text;
}

}  // namespace

std::string to_string(const Function& function, const Analysis& analysis, bool print_conflicts) {
  return text_of(function, analysis, print_conflicts, "");
}

}  // namespace anyshape::bufferize
