#include "runtime/rtc/program.h"

#include "base/error.h"
#include "base/failure.h"
#include "module/kernel_code.h"
#include "runtime/load/open.h"
#include "runtime/rtc/compiler.h"

namespace anyshape::runtime::rtc {
namespace {

void read_options(std::span<const std::string> options, Compilation& compilation) {
  constexpr std::string_view target_prefix = "--offload-arch=";
  std::vector<std::string> targets;
  for (const std::string& option : options) {
    if (option.starts_with(target_prefix)) {
      targets.push_back(option.substr(target_prefix.size()));
    } else if (option == "--no-fast-math") {
      compilation.fast_math = false;
    } else if (option == "--must-infer-memory-space") {
      compilation.must_infer_memory_space = true;
    } else {
      fail(ErrorCode::invalid_input,
           "unknown option '{}'; the options are {}TARGET, --no-fast-math and "
           "--must-infer-memory-space",
           option, target_prefix);
    }
  }
  compilation.targets = targets_of_file({.targets = std::move(targets)});
}

}  // namespace

Program::Program(const Builder& builder, std::string source, std::string name)
    : builder_(builder),
      source_(std::move(source)),
      name_(name.empty() ? "<source>" : std::move(name)) {}

void Program::compile(std::span<const std::string> options) {
  result_.reset();
  try {
    Compilation compilation{.source = source_, .name = name_, .watcher = current_watcher()};
    read_options(options, compilation);
    Compiled compiled = builder_.kernel_compiler().compile(compilation);
    log_ = std::move(compiled.warnings);
    result_ = {module::write_kernel_code(compiled.kernels), std::move(compiled.loops)};
  } catch (...) {
    const Error error = current_failure();
    const bool has_place = error.code() == ErrorCode::invalid_model;
    log_ = fmt::format("{}{}\n", has_place ? "" : name_ + ": error: ", error.what());
    throw;
  }
}

const Program::Result& Program::result() const {
  if (!result_) fail(ErrorCode::invalid_input, "the program has not been compiled with success");
  return *result_;
}

}  // namespace anyshape::runtime::rtc
