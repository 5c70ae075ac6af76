#include "bufferize/report.h"

#include <algorithm>

#include "base/error.h"
#include "bufferize/analysis.h"
#include "bufferize/bufferize.h"
#include "tensor/spaces.h"
#include "tensor/text/text.h"

namespace anyshape::bufferize {
namespace {

struct Request {
  bool analysis_only = false;
  bool print_conflicts = false;
  Options options;
};

MemorySpace parse_space(std::string_view name) {
  if (const std::optional<MemorySpace> space = tensor::space_named(name)) return *space;
  fail(ErrorCode::invalid_input, "'{}' is not host, device, workgroup or private", name);
}

Request parse_request(std::string_view text) {
  constexpr std::string_view default_space = "default-memory-space=";
  Request request;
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

}  // namespace

std::string report(const tensor::Function& function, std::string_view options) {
  const Request request = parse_request(options);
  std::string text;
  if (request.analysis_only || request.print_conflicts) {
    text = to_string(function, analyze(function, request.options), request.print_conflicts);
    if (request.analysis_only) return text;
    text += "\n";
  }
  const Bufferized bufferized = bufferize(function, request.options);
  return text + tensor::to_string(bufferized.function) + "\n" + to_string(bufferized);
}

}  // namespace anyshape::bufferize
