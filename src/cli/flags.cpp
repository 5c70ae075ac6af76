// The only file that includes CLI11, which is slow to compile. So it includes little else.

#include "cli/flags.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <charconv>

#include "base/text.h"
#include "base/version.h"
#include "cli/help.h"

namespace anyshape::cli {
namespace {

// A flag, or a positional argument, with one value. The help calls that `form`.
CLI::Option* add_text(CLI::App& command, const char* flag, const char* form, const char* help,
                      std::string& value) {
  return command.add_option(flag, value, help)->type_name(form);
}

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
    app_.set_version_flag("--version", std::string("anyshape ") + version(), "Print the version");
    app_.require_subcommand(1);
    app_.footer(help::all);
    app_.get_formatter()->label("SUBCOMMAND", "COMMAND");
    app_.get_formatter()->label("REQUIRED", "(required)");
    app_.get_formatter()->column_width(34);

    CLI::App* command = add_model_command("compile", "Write a module", help::compile);
    add_module_flags(*command, "A target; repeatable. The default is cpu and spirv");
    command->add_flag("--strip", flags_.strip, "Store no graph");

    command =
        add_command("finalize", "Do ahead of time what loading a module would do", help::finalize);
    add_model(*command, "MODULE", "The module to read");
    add_module_flags(*command, "What to add code for; repeatable")->required();

    command = add_running_command("run", "Run a model once", help::run);
    add_text(*command, "--output-dir", "DIR", "Write each output here as NAME.npy",
             flags_.output_folder);

    add_verify_flags(*add_running_command("verify", "Check a model's outputs", help::verify));

    command = add_running_command("bench", "Measure a model's latency", help::bench);
    command->add_flag("--profile", flags_.profile, "Measure each dispatch too");

    add_inspect_flags(
        *add_model_command("inspect", "Show a model's signature and plan", help::inspect));
    add_command("devices", "List the devices", help::devices);

    command = add_command("cache", "Show, trim or clear the disk cache", help::cache);
    command->add_flag_callback("--clear", [this] { flags_.cache_limit = 0; }, "Remove everything");
    command
        ->add_option("--trim", flags_.cache_limit, "Keep this much of what was used last, as 2GB")
        ->transform(CLI::AsSizeValue(true).description(""))
        ->type_name("SIZE")
        ->excludes("--clear");
  }

  std::optional<Flags> parse(int count, char** words) {
    try {
      app_.parse(count, words);
    } catch (const CLI::ParseError& error) {
      if (error.get_exit_code() != 0) throw UsageError(usage_message(error));
      app_.exit(error);
      return std::nullopt;
    }
    flags_.command = app_.get_subcommands()[0]->get_name();
    return flags_;
  }

 private:
  CLI::App* add_command(const char* name, const char* summary, const char* examples) {
    CLI::App* command = app_.add_subcommand(name, summary)->group("Commands")->footer(examples);
    command->add_flag("--json", flags_.json, "Print one JSON object in place of text");
    return command;
  }

  void add_model(CLI::App& command, const char* name, const char* help) {
    add_text(command, name, "", help, flags_.model)->required();
    command.add_flag("--trusted", flags_.trusted, "Take a module that is not NAME.anyshape");
  }

  CLI::App* add_model_command(const char* name, const char* summary, const char* examples) {
    CLI::App* command = add_command(name, summary, examples);
    add_model(*command, "MODEL", "An ONNX file or a module");
    for (const module::Option& option : module::option_table) {
      if (option.is_public()) add_compile_option(*command, option);
    }
    return command;
  }

  void add_compile_option(CLI::App& command, const module::Option& option) {
    const std::string flag(option.flag);
    const std::string help(option.help);
    module::OptionValue& value = flags_.compile_options[option.keyword] = option.default_value();
    switch (option.kind()) {
      case module::OptionKind::boolean: {
        const bool opposite = !std::get<bool>(value);
        command.add_flag_callback(flag, [&value, opposite] { value = opposite; }, help);
        break;
      }
      case module::OptionKind::text:
        command.add_option(flag, std::get<std::string>(value), help)->type_name("VALUE");
        break;
      case module::OptionKind::sizes:
        add_sizes(command, flag, help, std::get<module::NamedSizes>(value));
        break;
      case module::OptionKind::arrays:
        add_assignments(command, flag, "NAME=FILE", help,
                        [&files = flags_.array_files[option.keyword]](
                            const auto& name, const auto& path) { files[name] = path; });
        break;
      case module::OptionKind::names:
        throw std::logic_error("no flag takes a set of names");
    }
  }

  CLI::App* add_running_command(const char* name, const char* summary, const char* examples) {
    CLI::App* command = add_model_command(name, summary, examples);
    add_text(*command, "--device", "D", "cpu (the default), vulkan[:N], cuda[:N] or hip[:N]",
             flags_.device);
    command->add_option("--threads", flags_.threads, "The default is every CPU")
        ->check(CLI::Range(0, std::numeric_limits<int>::max()).description(""))
        ->type_name("N");
    add_assignments(
        *command, "--input", "NAME=FILE", "An input, as a .npy or .pb file",
        [this](const auto& input, const auto& path) { flags_.input_files[input] = path; });
    add_sizes(*command, "--dim", "The size of a dimension of made-up inputs", flags_.dimensions);
    return command;
  }

  // Gives `--target`.
  CLI::Option* add_module_flags(CLI::App& command, const char* target_help) {
    add_text(command, "-o,--output", "OUT", "The module to write", flags_.output_module)
        ->required();
    return command.add_option("--target", flags_.targets, target_help)
        ->type_name("T")
        ->allow_extra_args(false);
  }

  void add_verify_flags(CLI::App& command) {
    add_text(command, "--data", "DIR", "A folder of input_N.pb and output_N.pb, or of such folders",
             flags_.data_folder);
    add_text(command, "--against", "ORACLE", "evaluator (the default) or onnxruntime",
             flags_.oracle)
        ->check(CLI::IsMember({"evaluator", "onnxruntime"}).description(""));
    const auto add_tolerance = [&](const char* flag, std::optional<double>& value,
                                   const char* help) {
      command.add_option(flag, value, help)
          ->check(CLI::NonNegativeNumber.description(""))
          ->type_name("X");
    };
    add_tolerance("--rtol", flags_.relative_tolerance,
                  "The share of its value that a float may be off");
    add_tolerance("--atol", flags_.absolute_tolerance, "What it may be off beyond that");
  }

  void add_inspect_flags(CLI::App& command) {
    add_text(command, "--target", "T", "The default is this CPU's", flags_.shown_target);
    add_sizes(command, "--dim", "The size of a dimension", flags_.dimensions);
    add_text(command, "--extract", "DIR", "Write the code images into this folder",
             flags_.output_folder);
    add_text(command, "--html", "FILE", "Write a page that needs no other file", flags_.page_file);
    add_text(command, "--profile", "FILE", "What `bench --profile --json` printed",
             flags_.profile_file)
        ->needs("--html")
        ->excludes("--target", "--dim");
  }

  std::string usage_message(const CLI::ParseError& error) const {
    if (const auto chosen = app_.get_subcommands(); !chosen.empty()) {
      return error.what() + ("; see `anyshape " + chosen[0]->get_name() + " --help`");
    }
    const std::vector<std::string> words = app_.remaining();
    const auto name_of = [](const CLI::App* command) { return command->get_name(); };
    return (words.empty() ? "a command is needed" : "'" + words[0] + "' is not a command") +
           "; the commands are " + join(app_.get_subcommands({}), name_of) +
           "; see `anyshape --help`";
  }

  CLI::App app_{"Compiles an ONNX model once, and runs it at any shape.", "anyshape"};
  Flags flags_;
};

}  // namespace

std::optional<Flags> parse_flags(int count, char** words) {
  return CommandLine().parse(count, words);
}

}  // namespace anyshape::cli
