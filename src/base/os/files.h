#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/error.h"
#include "base/os/input_file.h"

namespace anyshape::os {

/// Who may read a new file.
enum class Readers { by_umask, owner };

/// A file that appears whole on `commit`, or not at all. Failures are `invalid_input` errors. Where
/// the file system has no nameless files, a process that is killed leaves PATH.*.part behind.
class AtomicFile {
 public:
  explicit AtomicFile(std::string path, Readers readers = Readers::by_umask);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  /// Gaps read as zeros.
  void write_at(uint64_t offset, const void* data, size_t size);
  /// Keeps the holes.
  void copy_from(const InputFile& file);
  /// What has been written so far. It outlasts this object, committed or not.
  Bytes map() const;

  /// After the last write.
  void set_modification_seconds(int64_t seconds);
  /// Another name for `commit` to give it, in the same folder.
  void set_path(std::string path) { path_ = std::move(path); }
  void commit();

 private:
  template <typename Create>
  void take_temporary_name(const Create& create);
  std::string nameless_path() const;
  [[noreturn]] void refuse() const;

  std::string path_;
  std::string temporary_;
  Handle descriptor_ = no_handle;
};

void write_file(const std::string& path, std::string_view contents,
                Readers readers = Readers::by_umask);

struct FolderEntry {
  std::string name;
  bool is_folder = false;
  uint64_t bytes = 0;
  int64_t last_used = 0;  ///< In nanoseconds.
};

std::string path_in(const std::string& folder, const std::string& name);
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
