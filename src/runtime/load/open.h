#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runtime/devices/devices.h"
#include "runtime/load/builder.h"
#include "runtime/model.h"

namespace anyshape::runtime {

/// Each function reads the members that concern it.
struct Options {
  const Builder* builder = nullptr;  ///< Must outlive the models that are opened with it.
  module::CompileOptions compile;
  /// Takes a module under any name, or from memory. See require_trust.
  bool trusted = false;

  std::string device = "cpu";
  int threads = 0;
  uint64_t memory_limit = 0;
  /// Another model's limit, to share in place of a new one of `memory_limit` bytes.
  std::shared_ptr<MemoryLimit> shared_limit;
  bool allow_compile = true;
  /// Leaves a cached model's weights mapped from the cache, so that processes share them. Otherwise
  /// they are copied to huge pages, where they are read faster.
  bool share_weights = false;

  /// For a module file. The default is "cpu", which stands for every level of this architecture,
  /// and "spirv".
  std::vector<std::string> targets;
  bool strip = false;
};

/// A module holds native code, and could pose as an ONNX model. So wherever there is a builder, it
/// is an `invalid_model` error unless its path ends in ".anyshape" or the options trust it. Each
/// function below that takes Options checks this.
void require_trust(const Source& source, const Options& options);

/// `options.targets`, each once.
std::vector<target::Target> targets_of_file(const Options& options);

/// Takes a module's best program for the device, as runtime/load/choice.h orders them. What has to
/// be finalised or compiled is first looked for in the disk cache, which never gets the weights of
/// a model that came from memory. A device that fails a program's known-answer test gets one
/// without matrices.
std::unique_ptr<Model> open_model(const Source& source, const Options& options);

/// Writes a module file, from an ONNX model or from a module that holds its graph, and gives its
/// targets. `path` must not be one of the source's files.
std::vector<target::Target> compile_to_file(const Source& source, const std::string& path,
                                            const Options& options);

/// Writes the module `source` with a program added for each target, made as loading would make it,
/// and gives all of its targets.
std::vector<target::Target> finalize_to_file(const Source& source, const std::string& path,
                                             const Options& options);

/// An ONNX model with the options to compile it by.
struct Compilable {
  Source onnx;
  module::CompileOptions options;
};
/// `source` itself, or the graph of a module with `options` added to those it was compiled by.
Compilable compilable(const Source& source, const module::CompileOptions& options);

/// A module of one program, for `target`, without preparing or loading it.
module::Module program_for(const Source& source, const std::optional<target::Target>& target,
                           const Options& options);

}  // namespace anyshape::runtime
