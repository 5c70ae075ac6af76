#pragma once

#include <string>

#include "base/os/handle.h"

namespace anyshape::os {

/// Held by one object at a time, among all threads and processes that name the same file. The
/// system frees it if its process dies. The file exists only while the lock is held.
class FileLock {
 public:
  explicit FileLock(std::string path) : path_(std::move(path)) {}
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock();

  enum class Outcome { taken, busy, impossible };
  /// Does not wait.
  Outcome try_take();

 private:
  std::string path_;
  Handle descriptor_ = no_handle;
};

}  // namespace anyshape::os
