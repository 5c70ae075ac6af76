#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "cli/json.h"
#include "cli/sizes.h"
#include "runtime/load/open.h"

namespace anyshape::cli {

Json ports_json(const std::vector<module::DeclaredTensor>& ports);

/// What `inspect` shows: one program of a model, which needs no device.
class Subject {
 public:
  /// An empty `target`, or "cpu", takes what this CPU would run. `threads` of 0 takes its threads,
  /// or for a GPU's program a nominal card's compute units.
  Subject(const std::string& path, const std::string& target, int threads,
          const runtime::Options& options);

  const runtime::Source& source() const { return source_; }
  const module::Signature& signature() const { return shown_.signature; }
  const module::Program& program() const { return shown_.programs[0].program; }
  /// For an ONNX file, the one that is shown.
  const std::vector<module::StoredProgram>& programs_in_file() const { return in_file_; }
  bool is_stripped() const { return is_stripped_; }
  int threads() const { return threads_; }
  const runtime::Sizer& sizer() const { return *sizer_; }

  struct Figures {
    /// A figure is absent while a size that it may depend on is unknown.
    std::vector<std::pair<std::string, std::optional<int64_t>>> numbers;
    std::vector<size_t> copies;  ///< The dispatches that only move data.
  };
  Figures measure(const Sizes& sizes) const;

  /// The members of `inspect --json`.
  std::vector<std::pair<std::string, Json>> summary(const Figures& figures) const;

 private:
  runtime::Source source_;
  module::Module shown_;
  std::vector<module::StoredProgram> in_file_;
  bool is_stripped_ = false;
  int threads_ = 1;
  std::optional<runtime::Sizer> sizer_;
};

}  // namespace anyshape::cli
