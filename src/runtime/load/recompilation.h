#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>

#include "base/error.h"
#include "runtime/load/compile_mutex.h"
#include "runtime/load/open.h"

namespace anyshape::runtime {

using DimensionNames = std::set<std::string>;

/// The names that more than one dimension of the inputs has.
DimensionNames reused_names(const module::Signature& signature);
/// Those to which `inputs` give more than one size.
DimensionNames contradicted_names(const module::Signature& signature,
                                  std::span<const Input> inputs);

/// Exporters sometimes give one name to dimensions whose sizes may differ. When a run's inputs show
/// that, this recompiles the model with a separate symbol for each such dimension. Any number of
/// threads may use it at once.
///
/// More often such a run is the caller's mistake. So the inputs are first checked against what the
/// operators require, which takes one import for all runs, and neither code nor a second copy of
/// the weights.
class Recompiler {
 public:
  /// `options` must have a Builder, and `signature` must outlive this.
  Recompiler(Source source, Options options, const module::Signature& signature);

  /// The model for `inputs`, which the first model has refused with `refusal`. Null if they
  /// contradict no name, or if there is no way to compile. Throws if the operators refuse them too.
  std::shared_ptr<Model> model_for(std::span<const Input> inputs, const Error& refusal);

  void release_memory();

 private:
  /// Copy-on-write, so that runs need not wait for a compilation, and a fork never sees a
  /// half-updated state.
  struct State {
    bool is_imported = false;
    /// The inputs and checks with every name separated. Null if the Builder cannot give them.
    std::shared_ptr<const module::Plan> requirements;
    std::shared_ptr<Model> model;
    DimensionNames names;  ///< Those that `model` separates.
    std::map<DimensionNames, Error> failures;
  };

  std::shared_ptr<const State> state() const;
  void publish(State state);
  void check_requirements(std::span<const Input> inputs);
  std::shared_ptr<Model> compile(DimensionNames names);

  Source source_;
  Options options_;
  const module::Signature& signature_;
  std::shared_ptr<const State> state_ = std::make_shared<State>();
  CompileMutex compiling_;
};

}  // namespace anyshape::runtime
