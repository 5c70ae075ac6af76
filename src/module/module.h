#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "module/options.h"
#include "module/program.h"
#include "module/signature.h"

namespace anyshape::module {

/// Raised whenever an older reader would misread a file.
inline constexpr int format_version = 3;
/// That of the first release.
inline constexpr int oldest_format_version = 2;

/// What a module was compiled from, so that it can be compiled again for another target.
struct Graph {
  /// An ONNX model whose external data locations are positions in `weights`, in decimal.
  Bytes model;
  std::vector<Bytes> weights;
  CompileOptions options;
};

struct StoredProgram {
  Program program;
  /// The outputs of the prepare Plan, if it has been run ahead of time. That Plan then has no
  /// dispatches, and the weights that only it read are empty.
  std::optional<std::vector<Bytes>> prepared;
};

/// The contents of a module file.
struct Module {
  Signature signature;
  std::optional<Graph> graph;  ///< Absent when stripped.
  std::vector<StoredProgram> programs;
  std::string cache_key;  ///< Only in the disk cache: what the entry was stored under.
};

/// Whether `file` begins as a module does, and so is not an ONNX model.
bool is_module(const Bytes& file);

/// Checks every checksum. The result points into `file`. A damaged file is an `invalid_model`
/// error, and one of a newer format an `unsupported` one.
Module read_module(const Bytes& file);

/// Stores equal weights once. The file appears whole or not at all.
void write_module(const Module& module, const std::string& path);

}  // namespace anyshape::module
