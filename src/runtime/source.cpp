#include "runtime/source.h"

#include <charconv>
#include <map>

#include "base/error.h"
#include "base/os/files.h"

namespace anyshape::runtime {

Source open_source(const std::string& path) {
  auto opened = std::make_shared<std::map<std::string, Bytes>>();
  return {os::map_file(path, ErrorCode::invalid_model),
          [folder = os::folder_prefix(path), opened](const std::string& location) {
            if (!os::stays_in_folder(location)) {
              fail(ErrorCode::invalid_model, "external data '{}' is outside the model's folder",
                   location);
            }
            if (!opened->contains(location)) {
              try {
                opened->emplace(location,
                                os::map_file(folder + location, ErrorCode::invalid_model));
              } catch (const Error& error) {
                fail(error.code(), "external data is missing: {}", error.what());
              }
            }
            return opened->at(location);
          }};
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
