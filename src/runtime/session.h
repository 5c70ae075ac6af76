#pragma once

#include <atomic>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "runtime/load/variants.h"

namespace anyshape::runtime {

struct NamedDestination {
  std::string_view output;
  Destination destination;
};

struct Results {
  std::shared_ptr<Model> model;  ///< The one that ran, whose signature the outputs follow.
  std::vector<Array> outputs;
};

/// An open model, as C and Python have it. One program serves every size, but only one rank of each
/// tensor. So where a run's inputs decide a rank, or break another guess of import's, this compiles
/// a variant for each structure that occurs. Any number of threads may run it at once.
class Session {
 public:
  Session(Source source, Options options);

  /// Its `inputs` lack the open ones.
  const module::Signature& signature() const { return first_ ? first_->signature() : declared_; }
  /// The one that was compiled without a run. Throws why if there is none.
  const Model& model() const;
  /// As the model declares them, without initializers.
  const std::vector<module::DeclaredTensor>& inputs() const { return inputs_; }

  // These throw an `invalid_input` error that lists the names if there is no such port.
  DType input_type(std::string_view name) const;
  void require_output(std::string_view name) const;

  Results run(std::span<const Input> inputs, std::span<const NamedDestination> destinations = {},
              const std::atomic<bool>* cancel = nullptr);

  /// The inputs whose values or forms a variant has been compiled for, or the first will be.
  std::set<std::string> specialised_inputs() const;
  /// Frees the memory that is kept between runs, and drops the variants.
  void release_memory();

 private:
  const module::DeclaredTensor* open_input_of(std::string_view name) const;
  module::NamedSizes ranks_of(std::span<const Input> inputs) const;
  std::shared_ptr<Model> model_for(Structure& structure, std::span<const Input> inputs);
  module::NamedSizes likely_choices(Structure structure);
  void remember(const module::NamedSizes& choices);

  Variants variants_;
  /// Compiled without a run, with every optional empty. Null if that is not possible.
  std::shared_ptr<Model> first_;
  /// Without a first model: what the file declares, and why there is none.
  module::Signature declared_;
  Variant unspecialised_;
  std::vector<module::DeclaredTensor> inputs_;

  // Under os::fork_safe_mutex.
  module::NamedSizes latest_choices_;
  std::set<std::string> specialised_;
  std::atomic<bool> has_latest_choices_ = false;
};

}  // namespace anyshape::runtime
