#include "base/os/paths.h"

#include <sys/stat.h>

#include <cstdlib>
#include <memory>

#include "base/error.h"

namespace anyshape::os {
namespace {

/// Without links, "." or "..". Empty if there is no such file.
std::string real_path(const std::string& path) {
  const std::unique_ptr<char, void (*)(void*)> real(realpath(path.c_str(), nullptr), std::free);
  return real == nullptr ? "" : real.get();
}

bool is_within(const std::string& real_file, const std::string& folder) {
  const std::string real = real_path(folder + ".");
  return !real.empty() && real_file.starts_with(real == "/" ? real : real + "/");
}

}  // namespace

std::string folder_prefix(const std::string& path) { return path.substr(0, path.rfind('/') + 1); }

std::string absolute_path(const std::string& path) {
  const std::string here = path.starts_with('/') ? "" : real_path(".");
  return here.empty() ? path : here + "/" + path;
}

std::string find_beside(const std::string& model, const std::string& location) {
  constexpr ErrorCode code = ErrorCode::invalid_model;
  const std::string named_folder = folder_prefix(model);
  const std::string real_model = real_path(model);
  const std::string real_folder = real_model.empty() ? named_folder : folder_prefix(real_model);
  std::string file = real_path(named_folder + location);
  if (file.empty()) file = real_path(real_folder + location);
  if (file.empty()) {
    fail(code, "the external data '{}' is missing: it should be at '{}'", location,
         named_folder + location);
  }
  if (!is_within(file, named_folder) && !is_within(file, real_folder)) {
    fail(code, "the external data '{}' leads outside the model's folder; move or copy it there",
         location);
  }
  return file;
}

void refuse_to_replace(const std::string& input, const std::string& output) {
  struct stat read{};
  struct stat written{};
  if (stat(input.c_str(), &read) == 0 && stat(output.c_str(), &written) == 0 &&
      read.st_dev == written.st_dev && read.st_ino == written.st_ino) {
    fail(ErrorCode::invalid_input,
         "cannot write '{}': it is the same file as the input '{}'; choose another name", output,
         input);
  }
}

}  // namespace anyshape::os
