#include "runtime/source.h"

#include <algorithm>
#include <charconv>
#include <map>

#include "base/error.h"
#include "base/os/files.h"
#include "base/os/paths.h"
#include "base/os/threads.h"

namespace anyshape::runtime {
namespace {

/// The files of one model. Several threads may compile from them.
class Files {
 public:
  explicit Files(const std::string& model) : model_(os::absolute_path(model)) {
    watches_.emplace_back(model_);
  }

  Bytes open_external(const std::string& location) {
    {
      const std::lock_guard lock(os::fork_safe_mutex());
      if (const auto found = opened_.find(location); found != opened_.end()) return found->second;
    }
    const std::string path = os::find_beside(model_, location);
    os::FileWatch watch(path);
    const Bytes bytes = os::map_file(path, ErrorCode::invalid_model);
    const std::lock_guard lock(os::fork_safe_mutex());
    watches_.push_back(std::move(watch));
    return opened_.emplace(location, bytes).first->second;
  }

  bool is_overwritten() const {
    std::unique_lock lock(os::fork_safe_mutex());
    const std::vector<os::FileWatch> watches = watches_;
    lock.unlock();
    return std::ranges::any_of(watches, &os::FileWatch::is_overwritten);
  }

 private:
  std::string model_;
  std::map<std::string, Bytes> opened_;
  std::vector<os::FileWatch> watches_;
};

}  // namespace

Source open_source(const std::string& path) {
  const auto files = std::make_shared<Files>(path);
  return {os::map_file(path, ErrorCode::invalid_model),
          [files](const std::string& location) { return files->open_external(location); },
          [files] { return files->is_overwritten(); }};
}

Source source_of(const module::Graph& graph) {
  return {graph.model, [weights = graph.weights](const std::string& location) {
            size_t position = weights.size();
            std::from_chars(location.data(), location.data() + location.size(), position);
            if (position >= weights.size()) {
              fail(ErrorCode::invalid_model, "the module is damaged: it has no weight '{}'",
                   location);
            }
            return weights[position];
          }};
}

}  // namespace anyshape::runtime
