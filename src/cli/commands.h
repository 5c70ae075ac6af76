#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "runtime/open.h"

namespace anyshape::cli {

/// The command line. Each command reads the members that its flags set.
struct Arguments {
  std::string model;
  runtime::Options options;
  std::map<std::string, int64_t> dimensions;
  std::map<std::string, std::string> input_files;
  /// The module to write, or the folder of `run`'s outputs or of `inspect`'s images.
  std::string output;
  std::string data_folder;
  std::string target;
  bool profile = false;
  bool json = false;
};

// Each prints its results, and throws an Error if it fails.
void compile(const Arguments& arguments);
void finalize(const Arguments& arguments);
void run(const Arguments& arguments);
void verify(const Arguments& arguments);
void bench(const Arguments& arguments);
void inspect(const Arguments& arguments);
void devices(const Arguments& arguments);

}  // namespace anyshape::cli
