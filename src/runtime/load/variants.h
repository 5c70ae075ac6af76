#pragma once

#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "runtime/load/compile_mutex.h"
#include "runtime/load/open.h"

namespace anyshape::runtime {

/// What a run has shown of a model's structure. Each member adds to the compile option of its name.
struct Structure {
  module::NamedSizes input_ranks;
  module::NamedArrays constants;
  module::NamedSizes choices;
};

/// What came of compiling for a Structure: a model, or else an error.
struct Variant {
  std::shared_ptr<Model> model;
  std::optional<Error> error;
  std::vector<std::string> needed_constants;  ///< With values for these, it may get further.
};

/// The latest variants of a model. Any number of threads may use it at once.
class Variants {
 public:
  Variants(Source source, Options options);

  const Source& source() const { return source_; }
  const Options& options() const { return options_; }

  /// Null unless it is at hand.
  std::shared_ptr<const Variant> find(const Structure& structure);
  std::shared_ptr<const Variant> find_or_compile(const Structure& structure);
  void clear();

 private:
  Variant compile(const Structure& structure) const;

  Source source_;
  Options options_;
  CompileMutex compiling_;
  /// The most recently used first.
  std::list<std::pair<Structure, std::shared_ptr<const Variant>>> recent_;
};

}  // namespace anyshape::runtime
