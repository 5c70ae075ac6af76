#pragma once

#include <map>
#include <string>
#include <vector>

#include "cli/subject.h"

namespace anyshape::cli {

/// A file that `anyshape bench --profile --json` wrote. Failures are `invalid_input` errors.
class SavedProfile {
 public:
  explicit SavedProfile(std::string path);

  const std::string& target() const { return target_; }
  int threads() const { return threads_; }
  /// The sizes that were measured. Fails unless they were measured on the plan of `subject`.
  Sizes sizes_for(const Subject& subject) const;
  /// The part of the file that the page shows.
  const Json& json() const { return json_; }

 private:
  void read(const Json& file);

  struct Timed {
    size_t dispatch;
    int64_t kernel;
    std::vector<std::string> nodes;
  };
  std::string path_;
  std::string target_;
  int threads_ = 0;
  std::map<std::string, int64_t> dimensions_;
  std::vector<Timed> timed_;
  Json json_;
};

}  // namespace anyshape::cli
