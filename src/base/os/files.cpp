// What is the same on every system.

#include "base/os/files.h"

#include <filesystem>

namespace anyshape::os {

namespace fs = std::filesystem;

std::string path_in(const std::string& folder, const std::string& name) {
  return (fs::path(folder) / name).string();
}

void write_file(const std::string& path, std::string_view contents, Readers readers) {
  AtomicFile file(path, readers);
  file.write_at(0, contents.data(), contents.size());
  file.commit();
}

void make_folder(const std::string& path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (error) {
    fail(ErrorCode::invalid_input, "cannot make the folder '{}': {}", path, error.message());
  }
}

bool exists(const std::string& path) {
  std::error_code unreachable;
  return fs::exists(path, unreachable);
}

}  // namespace anyshape::os
