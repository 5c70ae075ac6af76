#include "runtime/load/source.h"

#include <charconv>

#include "base/error.h"
#include "base/os/paths.h"
#include "base/os/threads.h"

namespace anyshape::runtime {
namespace {

template <typename Visit>
void for_each_file(const Source& source, const Visit& visit) {
  if (source.files == nullptr) return;
  for (const auto& [location, file] : source.files->opened()) visit(*file);
}

}  // namespace

ModelFiles::ModelFiles(const std::string& path, Copies copies)
    : copies_(copies), model_(std::make_shared<Snapshot>(path, copies)), opened_{{"", model_}} {}

const Snapshot& ModelFiles::open(const std::string& location) {
  {
    const std::lock_guard lock(os::fork_safe_mutex());
    if (const auto found = opened_.find(location); found != opened_.end()) return *found->second;
  }
  const auto file = std::make_shared<Snapshot>(os::find_beside(model_->path(), location), copies_);
  const std::lock_guard lock(os::fork_safe_mutex());
  return *opened_.try_emplace(location, file).first->second;
}

std::map<std::string, std::shared_ptr<const Snapshot>> ModelFiles::opened() const {
  const std::lock_guard lock(os::fork_safe_mutex());
  return opened_;
}

void Source::require_unchanged() const {
  for_each_file(*this, [](const Snapshot& file) { os::require_unchanged(file.bytes()); });
}

void Source::verify() const {
  for_each_file(*this, [](const Snapshot& file) { file.verify(); });
}

void Source::refuse_to_replace(const std::string& output) const {
  for_each_file(*this, [&](const Snapshot& file) { os::refuse_to_replace(file.path(), output); });
}

Source open_source(const std::string& path, Copies copies) {
  const auto files = std::make_shared<ModelFiles>(path, copies);
  return {files->model().bytes(),
          [files](const std::string& location) { return files->open(location).bytes(); }, files};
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
