#include "ir_text/bufferize_report.h"

#include <algorithm>

#include "base/error.h"
#include "bufferize/analysis.h"
#include "bufferize/bufferize.h"
#include "module/plan_text.h"
#include "sym/text.h"
#include "tensor/spaces.h"
#include "tensor/text/text.h"

namespace anyshape::bufferize {
namespace {

using module::Address;
using tensor::Function;
using tensor::Value;

struct ReportOptions {
  bool analysis_only = false;
  bool print_conflicts = false;
  Options options;
};

MemorySpace parse_space(std::string_view name) {
  if (const std::optional<MemorySpace> space = tensor::space_named(name)) return *space;
  fail(ErrorCode::invalid_input, "'{}' is not host, device, workgroup or private", name);
}

ReportOptions parse_request(std::string_view text) {
  constexpr std::string_view default_space = "default-memory-space=";
  ReportOptions request;
  bool has_default = false;
  bool must_infer = false;
  while (!text.empty()) {
    const std::string_view option = text.substr(0, text.find(','));
    text.remove_prefix(std::min(option.size() + 1, text.size()));
    if (option == "analysis-only") {
      request.analysis_only = true;
    } else if (option == "print-conflicts") {
      request.print_conflicts = true;
    } else if (option == "copy-before-write") {
      request.options.copy_before_write = true;
    } else if (option == "must-infer-memory-space") {
      must_infer = true;
    } else if (option.starts_with(default_space)) {
      has_default = true;
      request.options.default_space = parse_space(option.substr(default_space.size()));
    } else {
      fail(ErrorCode::invalid_input, "it has no option '{}'", option);
    }
  }
  if (must_infer && has_default) {
    fail(ErrorCode::invalid_input, "with must-infer-memory-space there is no default-memory-space");
  }
  if (must_infer) request.options.default_space.reset();
  return request;
}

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

void list_values(const Placement& placement, const std::string& path,
                 std::vector<std::string>& lines) {
  for (Value value = 0; value < std::ssize(placement.addresses); ++value) {
    if (const auto found = placement.regions.find(value); found != placement.regions.end()) {
      for (size_t region = 0; region < found->second.size(); ++region) {
        list_values(found->second[region], fmt::format("{}%{}.{}.", path, value, region), lines);
      }
    }
    const Address& address = placement.addresses[value];
    if (address.buffer < 0) continue;
    lines[address.buffer] += fmt::format(" {}%{}", path, value);
    if (address.byte_offset != 0) {
      lines[address.buffer] += fmt::format("@({})", sym::to_string(address.byte_offset));
    }
  }
}

// A line for each buffer, with the values that lie in it.
std::string buffers_text(const Bufferized& bufferized) {
  std::vector<std::string> lines;
  lines.reserve(bufferized.buffers.size());
  for (const module::Buffer& buffer : bufferized.buffers) {
    lines.push_back(module::to_string(buffer) + ":");
  }
  list_values(bufferized.placement, "", lines);
  std::string text;
  for (const std::string& line : lines) text += line + "\n";
  return text;
}

}  // namespace

std::string report(const tensor::Function& function, std::string_view options) {
  const ReportOptions request = parse_request(options);
  std::string text;
  if (request.analysis_only || request.print_conflicts) {
    text = text_of(function, analyze(function, request.options), request.print_conflicts, "");
    if (request.analysis_only) return text;
    text += "\n";
  }
  const Bufferized bufferized = bufferize(function, request.options);
  return text + tensor::to_string(bufferized.function) + "\n" + buffers_text(bufferized);
}

}  // namespace anyshape::bufferize
