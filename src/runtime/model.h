#pragma once

#include <span>
#include <vector>

#include "module/module.h"
#include "runtime/exec/executor.h"
#include "runtime/load/weights.h"

namespace anyshape::runtime {

class Recompiler;
class TextModel;

/// A program loaded on its device, with its weights prepared. Any number of threads may run it at
/// once, at any shapes.
class Model {
 public:
  /// For `limit` see Executor.
  Model(module::Signature signature, module::StoredProgram stored, std::shared_ptr<Device> device,
        std::shared_ptr<MemoryLimit> limit = nullptr);
  /// On the CPU. `threads` of 0 takes as many as the process may use.
  Model(module::Signature signature, module::StoredProgram stored, int threads = 0);
  ~Model();

  const module::Signature& signature() const { return signature_; }
  const module::StoredProgram& stored() const { return stored_; }
  const Sizer& sizer() const { return executor_.sizer(); }
  const std::shared_ptr<Device>& device() const { return device_; }
  /// Throws an `invalid_input` error that lists the outputs if there is none of that name.
  size_t output_position(std::string_view name) const;

  /// All outputs, in the signature's order. They are writable, and no later run touches them.
  /// Fails with `invalid_model` if a file that weights are mapped from has been written into.
  std::vector<Array> run(std::span<const Input> inputs, const RunOptions& options = {});

  /// Before the first run.
  void fall_back_on(std::unique_ptr<Recompiler> recompiler);
  /// The recompiled model to which `run` passes `inputs`, if they give one dimension name several
  /// sizes; else null. Run options that number dispatches then refer to that model.
  std::shared_ptr<Model> recompiled_for(std::span<const Input> inputs);

  /// Frees the memory that is kept between runs.
  void release_memory();

 private:
  std::vector<Array> execute(std::span<const Input> inputs, const RunOptions& options);

  module::Signature signature_;
  module::StoredProgram stored_;
  std::shared_ptr<Device> device_;
  std::unique_ptr<Code> code_;
  Weights weights_;
  Executor executor_;
  /// A block of each file that runs read where it is mapped.
  std::vector<Bytes> mapped_;
  std::unique_ptr<Recompiler> recompiler_;
  std::unique_ptr<const TextModel> text_;  ///< Null unless it has strings or host calls.
};

}  // namespace anyshape::runtime
