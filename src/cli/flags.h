#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "module/options.h"

namespace anyshape::cli {

/// The command line. Each command reads the members that its flags set.
struct Flags {
  std::string command;
  std::string model;
  bool trusted = false;
  bool json = false;

  /// By their keywords. Those that hold arrays are empty here, and `array_files` has their paths.
  std::map<std::string_view, module::OptionValue> compile_options;
  std::map<std::string_view, std::map<std::string, std::string>> array_files;

  std::string output_module;
  std::vector<std::string> targets;
  bool strip = false;

  std::string device = "cpu";
  int threads = 0;
  std::map<std::string, int64_t> dimensions;
  std::map<std::string, std::string> input_files;
  std::string output_folder;  ///< For `run`'s outputs, or `inspect`'s images.
  std::string data_folder;
  std::string oracle = "evaluator";
  std::optional<double> relative_tolerance;
  std::optional<double> absolute_tolerance;
  bool profile = false;

  std::string shown_target;
  std::string page_file;
  std::string profile_file;

  std::optional<uint64_t> cache_limit;
};

struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Gives nothing if it has printed the help or the version instead.
std::optional<Flags> parse_flags(int count, char** words);

}  // namespace anyshape::cli
