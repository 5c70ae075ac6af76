#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/error.h"

namespace anyshape::os {

/// The whole of a regular file, mapped. A failure is reported with `code`.
Bytes map_file(const std::string& path, ErrorCode code);

/// Drops the pages of a mapped file from this process; reading them again brings them back. Does
/// nothing to other bytes.
void release_pages(const Bytes& bytes);

/// Text that is the same only for the same file with the same contents, if `bytes` are a whole
/// mapped file that has been unchanged for long enough that its timestamps can be trusted.
std::optional<std::string> file_identity(const Bytes& bytes);

/// A file that appears whole on `commit`, or not at all. Failures are `invalid_input` errors. Where
/// the file system has no nameless files, a process that is killed leaves PATH.*.part behind.
class AtomicFile {
 public:
  explicit AtomicFile(std::string path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  /// Gaps read as zeros.
  void write_at(uint64_t offset, const void* data, size_t size);
  void commit();

 private:
  template <typename Create>
  void take_temporary_name(const Create& create);
  [[noreturn]] void refuse() const;

  std::string path_;
  std::string temporary_;
  int descriptor_ = -1;
};

void write_file(const std::string& path, std::string_view contents);

struct FolderEntry {
  std::string name;
  bool is_folder = false;
  uint64_t bytes = 0;
  int64_t last_used = 0;  ///< In nanoseconds.
};

/// Sorted by name. Empty if the folder cannot be read.
std::vector<FolderEntry> list_folder(const std::string& path);
/// Makes the missing parents too. A failure is an `invalid_input` error.
void make_folder(const std::string& path);
bool exists(const std::string& path);

// These ignore failures.
void mark_used(const std::string& path);
void remove_file(const std::string& path);

/// Where this user's caches belong. Empty if there is no such place.
std::string user_cache_folder();

}  // namespace anyshape::os
