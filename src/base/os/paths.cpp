#include "base/os/paths.h"

#include <algorithm>
#include <filesystem>

#include "base/error.h"

namespace anyshape::os {
namespace {

namespace fs = std::filesystem;

/// Without links, "." or "..". Empty if there is no such file.
fs::path real_path(const fs::path& path) {
  std::error_code missing;
  return fs::canonical(path, missing);
}

bool is_within(const fs::path& real_file, const fs::path& folder) {
  const fs::path real = real_path(folder / ".");
  const auto [in_folder, in_file] =
      std::mismatch(real.begin(), real.end(), real_file.begin(), real_file.end());
  return !real.empty() && in_folder == real.end() && in_file != real_file.end();
}

}  // namespace

std::string find_beside(const std::string& model, const std::string& location) {
  constexpr ErrorCode code = ErrorCode::invalid_model;
  const fs::path named_folder = fs::path(model).parent_path();
  const fs::path real_model = real_path(model);
  const fs::path real_folder = real_model.empty() ? named_folder : real_model.parent_path();
  // Appending an absolute path would replace the folder.
  const fs::path relative = fs::path(location).relative_path();
  fs::path file = real_path(named_folder / relative);
  if (file.empty()) file = real_path(real_folder / relative);
  if (file.empty() || !relative.has_filename()) {
    fail(code, "the external data '{}' is missing: it should be at '{}'", location,
         (named_folder / relative).string());
  }
  if (!is_within(file, named_folder) && !is_within(file, real_folder)) {
    fail(code, "the external data '{}' leads outside the model's folder; move or copy it there",
         location);
  }
  return file.string();
}

void refuse_to_replace(const std::string& input, const std::string& output) {
  std::error_code missing;
  if (fs::equivalent(input, output, missing)) {
    fail(ErrorCode::invalid_input,
         "cannot write '{}': it is the same file as the input '{}'; choose another name", output,
         input);
  }
}

}  // namespace anyshape::os
