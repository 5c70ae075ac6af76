#pragma once

#include <functional>
#include <string>

#include "base/bytes.h"
#include "base/os/input_file.h"

namespace anyshape::os {

/// Whether the disk of `folder` takes `bytes`, with enough left over for any code.
bool has_room(const std::string& folder, uint64_t bytes);

/// Smaller files are not worth mapping, and are read into memory.
inline constexpr size_t smallest_mapped_bytes = size_t{1} << 20U;

/// A copy of `file` that nobody can change. A large one is a temporary file with no name, whose
/// pages the system can evict, unless no disk takes it.
Bytes private_copy(const InputFile& file);

/// A new folder that only this user can enter, removed with its contents.
class TemporaryFolder {
 public:
  /// On a disk that has room for `bytes`.
  explicit TemporaryFolder(uint64_t bytes = 0);
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::string& path() const { return path_; }

  /// Makes a named pipe here, calls `write` with its path, and returns all that was written to it.
  Bytes collect_from_pipe(const std::function<void(const std::string&)>& write) const;

 private:
  std::string path_;
};

}  // namespace anyshape::os
