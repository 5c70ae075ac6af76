// anyshape-opt: runs passes by hand, and prints what they leave.

#include <algorithm>
#include <cstdio>

#include "base/error.h"
#include "base/os/files.h"
#include "ir_text/parse_function.h"
#include "ir_text/parse_kernel.h"
#include "kernel/text.h"
#include "kernel/verify.h"
#include "onnx/import/import.h"
#include "operator_table.h"
#include "passes.h"
#include "runtime/load/source.h"
#include "sym/lexer.h"
#include "tensor/text/text.h"
#include "tensor/verify.h"

namespace anyshape::opt {
namespace {

struct PassCall {
  const Pass* pass = nullptr;
  std::string_view options;
};

struct Arguments {
  std::string file;
  std::vector<PassCall> calls;
};

void print_help() {
  fmt::print(
      "usage: anyshape-opt FILE [--pass NAME[=OPTIONS]]...\n"
      "       anyshape-opt --operators    prints the table of docs/operators.md\n\n"
      "FILE is a model ending in .onnx, Tensor IR text or Kernel IR text; - is standard input.\n"
      "The IR is verified after each pass. TARGET is x86-64-v3 by default.\n\n"
      "The passes, in the order of the pipeline:\n");
  for (const Pass& pass : passes()) {
    const std::string options = pass.options.empty() ? "" : fmt::format("[={}]", pass.options);
    fmt::print("  {:25} {}\n", std::string(pass.name) + options, pass.summary);
  }
}

PassCall parse_pass_call(std::string_view text) {
  const std::string_view name = text.substr(0, text.find('='));
  const std::string_view options = text.substr(std::min(name.size() + 1, text.size()));
  for (const Pass& pass : passes()) {
    if (pass.name != name) continue;
    if (pass.options.empty() && !options.empty()) {
      fail(ErrorCode::invalid_input, "pass '{}' takes no options", name);
    }
    return {&pass, options};
  }
  fail(ErrorCode::invalid_input, "unknown pass '{}'", name);
}

Arguments parse_arguments(std::span<const std::string_view> words) {
  Arguments arguments;
  for (size_t i = 0; i < words.size(); ++i) {
    if (words[i] == "--pass") {
      if (++i == words.size()) fail(ErrorCode::invalid_input, "--pass needs a name");
      arguments.calls.push_back(parse_pass_call(words[i]));
    } else if (words[i].starts_with("--") || !arguments.file.empty()) {
      fail(ErrorCode::invalid_input, "unexpected argument '{}'", words[i]);
    } else {
      arguments.file = words[i];
    }
  }
  if (arguments.file.empty()) fail(ErrorCode::invalid_input, "a file is needed");
  return arguments;
}

Bytes read_file(const std::string& path) {
  if (path != "-") return os::map_file(path, ErrorCode::invalid_input);
  std::vector<std::byte> contents;
  for (int letter = std::getchar(); letter != EOF; letter = std::getchar()) {
    contents.push_back(static_cast<std::byte>(letter));
  }
  return Bytes::own(std::move(contents));
}

Ir read(const std::string& path) {
  if (path.ends_with(".onnx")) {
    const runtime::Source source = runtime::open_source(path);
    return onnx::import_model({source.bytes, source.open_external}).function;
  }
  const Bytes bytes = read_file(path);
  if (sym::Lexer(bytes.text()).at("kernel")) return Kernels{kernel::parse_kernel(bytes.text())};
  return tensor::parse_function(bytes.text());
}

void verify(const Ir& ir) {
  if (const auto* function = std::get_if<tensor::Function>(&ir)) tensor::verify(*function);
  if (const auto* kernels = std::get_if<Kernels>(&ir)) {
    for (const kernel::Kernel& kernel : *kernels) kernel::verify(kernel);
  }
}

std::string to_string(const Ir& ir) {
  if (const auto* function = std::get_if<tensor::Function>(&ir))
    return tensor::to_string(*function);
  if (const auto* report = std::get_if<Report>(&ir)) return *report;
  std::string text;
  for (const kernel::Kernel& kernel : std::get<Kernels>(ir)) {
    text += (text.empty() ? "" : "\n") + kernel::to_string(kernel);
  }
  return text;
}

int run(const Arguments& arguments) {
  std::string stage = arguments.file;
  try {
    Ir ir = read(arguments.file);
    verify(ir);
    for (const auto& [pass, options] : arguments.calls) {
      stage = fmt::format("pass '{}'", pass->name);
      pass->run(ir, options);
      stage = "after " + stage;
      verify(ir);
    }
    fmt::print("{}", to_string(ir));
    return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "error: {}: {}\n", stage, error.what());
    return 1;
  }
}

}  // namespace
}  // namespace anyshape::opt

int main(int count, char** words) try {
  const std::vector<std::string_view> arguments(words + 1, words + count);
  if (std::count(arguments.begin(), arguments.end(), "--help") > 0) {
    anyshape::opt::print_help();
    return 0;
  }
  if (arguments.size() == 1 && arguments[0] == "--operators") {
    fmt::print("{}", anyshape::opt::operator_table());
    return 0;
  }
  return anyshape::opt::run(anyshape::opt::parse_arguments(arguments));
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s; see anyshape-opt --help\n", error.what());
  return 2;
}
