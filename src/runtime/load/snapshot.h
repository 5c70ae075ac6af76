#pragma once

#include <atomic>
#include <string>

#include "base/bytes.h"
#include "base/os/input_file.h"

namespace anyshape::runtime {

/// Where the copy of a large file lies.
enum class Copies {
  temporary,
  /// In the disk cache if it can, so that processes share the copy, and opening the same file again
  /// reads none of it.
  cached,
};

/// A copy of a file as it was when it was opened, which later writes to the file do not reach. Any
/// number of threads may use it.
class Snapshot {
 public:
  /// A failure to read is an `invalid_model` error.
  Snapshot(const std::string& path, Copies copies);

  /// From the root.
  const std::string& path() const { return path_; }
  const Bytes& bytes() const { return bytes_; }
  /// Whether it lay on a disk, and not only in memory.
  bool has_name() const { return has_name_; }

  /// Of `bytes`. The first call may have to read them.
  std::string fingerprint() const;

  /// Fails with `invalid_model` unless `bytes` have that fingerprint. A copy that was found in the
  /// cache is read for this, once, and removed if it is damaged.
  void verify() const;

 private:
  void take_through_cache(const os::InputFile& file, const std::string& folder);
  bool adopt_copy(const std::string& folder, const std::string& fingerprint, size_t size);
  std::string copy_path(const std::string& folder, const std::string& fingerprint) const;

  std::string path_;
  Bytes bytes_;
  bool has_name_ = false;
  std::string copy_;  ///< Its path in the cache, if it has one.
  mutable std::string fingerprint_;
  mutable std::atomic<bool> is_verified_ = true;
};

}  // namespace anyshape::runtime
