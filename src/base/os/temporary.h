#pragma once

#include <functional>
#include <string>

#include "base/bytes.h"

namespace anyshape::os {

/// A new folder that only this user can enter, removed with its contents.
class TemporaryFolder {
 public:
  TemporaryFolder();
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
