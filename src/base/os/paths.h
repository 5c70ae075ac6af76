#pragma once

#include <cstdint>
#include <string>

namespace anyshape::os {

/// `path` up to and with its last slash; empty if it has none.
std::string folder_prefix(const std::string& path);

/// `path` from the root, so that it outlasts a change of the working folder. Links stay in it.
std::string absolute_path(const std::string& path);

/// The real path of the file at `location`, relative to the folder of the file `model`, or else to
/// the folder that `model` is a link into. With all links followed it must lie within one of the
/// two, as in a Hugging Face cache, where both files are links into one folder. A failure is an
/// `invalid_model` error.
std::string find_beside(const std::string& model, const std::string& location);

/// Notices when a file is written into, which changes what is mapped from it, or takes that away.
class FileWatch {
 public:
  explicit FileWatch(std::string path);

  /// A file that is removed, or replaced by renaming another, keeps its contents.
  bool is_overwritten() const;

 private:
  struct Stamp {
    uint64_t device = 0;
    uint64_t inode = 0;
    int64_t size = 0;
    int64_t written = 0;
  };
  Stamp stamp() const;

  std::string path_;
  Stamp first_;
};

}  // namespace anyshape::os
