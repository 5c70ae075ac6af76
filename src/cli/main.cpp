// The only file that includes CLI11, which is slow to compile.

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <charconv>
#include <cstdio>

#include "base/failure.h"
#include "base/version.h"
#include "cli/commands.h"
#include "cli/linked_compiler.h"
#include "cli/tensor_file.h"

namespace anyshape::cli {
namespace {

constexpr int exit_failure = 1;
constexpr int exit_usage = 2;

using Assign = std::function<void(const std::string& name, const std::string& value)>;

// A repeatable flag whose values have the form NAME=VALUE.
void add_assignments(CLI::App& command, const std::string& flag, const std::string& form,
                     const std::string& help, const Assign& assign) {
  const auto assign_all = [=](const std::vector<std::string>& texts) {
    for (const std::string& text : texts) {
      // A path may hold a "=", and so may a dimension's name.
      const size_t equals = form == "NAME=N" ? text.rfind('=') : text.find('=');
      if (equals == std::string::npos || equals == 0) {
        throw CLI::ValidationError(flag, "'" + text + "' does not have the form " + form);
      }
      assign(text.substr(0, equals), text.substr(equals + 1));
    }
  };
  command.add_option_function<std::vector<std::string>>(flag, assign_all, help)
      ->type_name(form)
      ->allow_extra_args(false);
}

void add_sizes(CLI::App& command, const std::string& flag, const std::string& help,
               std::map<std::string, int64_t>& sizes) {
  add_assignments(command, flag, "NAME=N", help,
                  [flag, &sizes](const std::string& name, const std::string& text) {
                    int64_t size = -1;
                    const char* end = text.data() + text.size();
                    if (std::from_chars(text.data(), end, size).ptr != end || size < 0) {
                      throw CLI::ValidationError(flag, "'" + text + "' is not a size");
                    }
                    sizes[name] = size;
                  });
}

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", std::string("anyshape ") + version());
    app_.require_subcommand(1);

    CLI::App* command = add_model_command("compile", "Write a module", compile);
    command->add_option("-o,--output", arguments_.output, "The module to write")->required();
    command
        ->add_option("--target", arguments_.options.targets,
                     "Repeatable; the default is cpu and spirv")
        ->allow_extra_args(false);
    command->add_flag("--strip", arguments_.options.strip,
                      "Store no graph, and a CPU's weights packed");

    command = add_command("finalize", "Do ahead of time what loading a module would do", finalize);
    command->add_option("MODULE", arguments_.model, "The module to read")->required();
    command->add_option("-o,--output", arguments_.output, "The module to write")->required();
    command->add_option("--target", arguments_.options.targets, "What to add code for; repeatable")
        ->required()
        ->allow_extra_args(false);

    command = add_running_command("run", "Run a model once", run);
    command->add_option("--output-dir", arguments_.output, "Write each output here as NAME.npy");

    command = add_running_command("verify", "Compare with the evaluator or stored outputs", verify);
    command->add_option("--data", arguments_.data_folder,
                        "A folder of input_N.pb and output_N.pb, or of such folders");

    command = add_running_command("bench", "Measure a model's latency", bench);
    command->add_flag("--profile", arguments_.profile, "Measure each dispatch too");

    command = add_model_command("inspect", "Show a model's signature and plan", inspect);
    command->add_option("--target", arguments_.target, "The default is this CPU's");
    add_sizes(*command, "--dim", "The size of a dimension", arguments_.dimensions);
    command->add_flag("--json", arguments_.json, "Print JSON");
    command->add_option("--extract", arguments_.output, "Write the code images into this folder");

    add_command("devices", "List the devices", devices);
  }

  int execute(int count, char** words) {
    try {
      app_.parse(count, words);
    } catch (const CLI::ParseError& error) {
      if (error.get_exit_code() == 0) return app_.exit(error);
      std::fprintf(stderr, "error: %s\nRun with --help for the usage.\n", error.what());
      return exit_usage;
    }
    runtime::Options& options = arguments_.options;
    options.builder = &linked_compiler();
    options.compile.fast_math = !no_fast_math_;
    options.compile.precision = module::parse_precision(precision_);
    for (const auto& [name, path] : constant_files_) {
      options.compile.constants[name] = read_tensor_file(path);
    }
    action_(arguments_);
    return 0;
  }

 private:
  using Action = void (*)(const Arguments&);

  CLI::App* add_command(const char* name, const char* help, Action action) {
    return app_.add_subcommand(name, help)->callback([this, action] { action_ = action; });
  }

  CLI::App* add_model_command(const char* name, const char* help, Action action) {
    CLI::App* command = add_command(name, help, action);
    command->add_option("MODEL", arguments_.model, "An ONNX file or a module")->required();
    add_sizes(*command, "--fix-dim", "Compile for one size of a dimension",
              arguments_.options.compile.fixed_dimensions);
    add_assignments(*command, "--const", "NAME=FILE", "Compile for one value of an input",
                    [this](const auto& input, const auto& path) { constant_files_[input] = path; });
    command->add_option("--precision", precision_,
                        "fp32, or fp16 to round the operands of products");
    command->add_flag("--no-fast-math", no_fast_math_, "Use no algorithm that loosens rounding");
    return command;
  }

  CLI::App* add_running_command(const char* name, const char* help, Action action) {
    CLI::App* command = add_model_command(name, help, action);
    command->add_option("--device", arguments_.options.device,
                        "cpu (the default), vulkan[:N], cuda[:N] or hip[:N]");
    command->add_option("--threads", arguments_.options.threads, "The default is every CPU")
        ->check(CLI::NonNegativeNumber);
    add_assignments(
        *command, "--input", "NAME=FILE", "An input, as a .npy or .pb file",
        [this](const auto& input, const auto& path) { arguments_.input_files[input] = path; });
    add_sizes(*command, "--dim", "The size of a dimension of made-up inputs",
              arguments_.dimensions);
    return command;
  }

  CLI::App app_{"Compiles an ONNX model once, and runs it at any shape.", "anyshape"};
  Arguments arguments_;
  std::map<std::string, std::string> constant_files_;
  std::string precision_ = "fp32";
  bool no_fast_math_ = false;
  Action action_ = nullptr;
};

}  // namespace
}  // namespace anyshape::cli

int main(int count, char** words) {
  try {
    return anyshape::cli::CommandLine().execute(count, words);
  } catch (...) {
    std::fflush(stdout);
    std::fprintf(stderr, "error: %s\n", anyshape::current_failure().what());
    return anyshape::cli::exit_failure;
  }
}
