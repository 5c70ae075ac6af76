#include "base/failure.h"
#include "base/os/stack.h"
#include "cli/commands/commands.h"
#include "cli/linked_compiler.h"
#include "cli/tensor_file.h"

namespace anyshape::cli {
namespace {

constexpr int exit_failure = 1;
constexpr int exit_usage = 2;

module::CompileOptions compile_options_of(const Flags& flags) {
  module::CompileOptions options;
  for (const auto& [keyword, value] : flags.compile_options) {
    module::option_with_keyword(keyword).set(options, value);
  }
  for (const auto& [keyword, files] : flags.array_files) {
    module::NamedArrays arrays;
    for (const auto& [name, path] : files) arrays[name] = read_tensor_file(path);
    module::option_with_keyword(keyword).set(options, std::move(arrays));
  }
  return options;
}

runtime::Options options_of(const Flags& flags) {
  return {.builder = &linked_compiler(),
          .compile = compile_options_of(flags),
          .trusted = flags.trusted,
          .device = flags.device,
          .threads = flags.threads,
          .targets = flags.targets,
          .strip = flags.strip};
}

void execute(const Flags& flags) {
  const std::map<std::string_view, void (*)(const Arguments&, Report&)> commands{
      {"compile", compile}, {"finalize", finalize}, {"run", run},         {"verify", verify},
      {"bench", bench},     {"inspect", inspect},   {"devices", devices}, {"cache", cache}};
  Report report(flags.json);
  try {
    commands.at(flags.command)({flags, options_of(flags)}, report);
  } catch (...) {
    report.finish(current_failure());
    throw;
  }
  report.finish(std::nullopt);
}

}  // namespace
}  // namespace anyshape::cli

int main(int count, char** words) {
  using namespace anyshape::cli;
  try {
    if (const std::optional<Flags> flags = parse_flags(count, words)) {
      anyshape::os::with_ample_stack([&] { execute(*flags); });
    }
    return 0;
  } catch (const UsageError& error) {
    print_error(error.what());
    return exit_usage;
  } catch (...) {
    print_error(anyshape::current_failure().what());
    return exit_failure;
  }
}
