#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "base/bytes.h"
#include "module/module.h"
#include "runtime/load/snapshot.h"

namespace anyshape::runtime {

/// The files of one model, each as it was when it was first opened. Any number of threads may use
/// them.
class ModelFiles {
 public:
  ModelFiles(const std::string& path, Copies copies);

  /// By the location that the model gives it, which is looked for as os::find_beside does. The
  /// empty location is the model's own file.
  const Snapshot& open(const std::string& location);
  const Snapshot& model() const { return *model_; }
  /// All that have been opened, by location.
  std::map<std::string, std::shared_ptr<const Snapshot>> opened() const;

 private:
  Copies copies_;
  std::shared_ptr<const Snapshot> model_;
  std::map<std::string, std::shared_ptr<const Snapshot>> opened_;
};

/// An ONNX model or a module, as a caller names it.
struct Source {
  Bytes bytes;
  /// Gives the whole of an external data file. Empty for a model that came from memory.
  std::function<Bytes(const std::string& location)> open_external;
  /// Null for a model that came from memory.
  std::shared_ptr<ModelFiles> files;
  /// The disk cache's folder, if a compiler may keep the code of its kernels there.
  std::string code_folder;

  // These do nothing for a model that came from memory.

  /// Fails if one of its copies in the disk cache has been written into. This reads no contents.
  void require_unchanged() const;
  /// See Snapshot::verify.
  void verify() const;
  /// Fails with `invalid_input` if `output` is one of its files, by any name or link.
  void refuse_to_replace(const std::string& output) const;
};

Source open_source(const std::string& path, Copies copies = Copies::temporary);

/// The ONNX model that a module holds.
Source source_of(const module::Graph& graph);

}  // namespace anyshape::runtime
