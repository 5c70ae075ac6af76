#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "base/bytes.h"
#include "base/error.h"

namespace anyshape::os {

inline int64_t nanoseconds(const timespec& time) {
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

using WriteAt = std::function<void(uint64_t offset, const void* data, size_t size)>;

/// A regular file that is open for reading. What it tells of the file is as of the opening.
class InputFile {
 public:
  /// Every failure is reported with `code`.
  InputFile(std::string path, ErrorCode code);

  size_t size() const { return status_.st_size; }
  /// Less than the size if it has holes.
  uint64_t bytes_on_disk() const { return status_.st_blocks * uint64_t{512}; }
  int64_t modification_seconds() const { return status_.st_mtim.tv_sec; }
  /// False for a file in memory, which a path such as /proc/self/fd/3 can reach.
  bool has_name() const { return status_.st_nlink > 0; }

  /// Text that is the same only for the same file with the same contents, if it has been unchanged
  /// for long enough that its timestamps can be trusted.
  const std::optional<std::string>& identity() const { return identity_; }
  /// Makes the next write through anybody's mapping change the identity. Until the file is flushed,
  /// only the first write to each page does.
  void flush() const;

  /// Passes on all but the holes. Fails if the file has been written into meanwhile.
  void copy_to(const WriteAt& write_at) const;
  /// A copy in memory.
  Bytes read() const;
  /// No copy: these bytes change with the file, and reading those that it has lost is a SIGBUS.
  Bytes map() const;

 private:
  struct Descriptor {
    explicit Descriptor(int opened) : number(opened) {}
    Descriptor(const Descriptor&) = delete;
    Descriptor& operator=(const Descriptor&) = delete;
    ~Descriptor();
    int number;
  };

  [[noreturn]] void refuse(const char* reason) const;

  std::string path_;
  ErrorCode code_;
  Descriptor descriptor_;
  struct stat status_{};
  std::optional<std::string> identity_;
};

/// The whole of a regular file that nobody writes into, mapped.
Bytes map_file(const std::string& path, ErrorCode code);

bool is_mapped(const Bytes& bytes);

/// Fails with `invalid_model` if `bytes` are mapped from a file that has been written into since. A
/// file that is removed, or replaced by renaming another, keeps its contents.
void require_unchanged(const Bytes& bytes);

/// Drops the pages of a mapped file from this process; reading them again brings them back. Does
/// nothing to other bytes.
void release_pages(const Bytes& bytes);

}  // namespace anyshape::os
