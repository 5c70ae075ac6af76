#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "base/bytes.h"
#include "base/error.h"
#include "base/os/handle.h"

namespace anyshape::os {

struct FileStatus {
  uint64_t device = 0;  ///< With `number`, it tells the file from all others.
  uint64_t number = 0;
  uint64_t size = 0;
  uint64_t bytes_on_disk = 0;
  int64_t written = 0;  ///< In nanoseconds since 1970.
  bool has_name = true;

  /// Whether `later` is the same file, and has been written into since.
  bool was_written_by(const FileStatus& later) const {
    return device == later.device && number == later.number &&
           (size != later.size || written != later.written);
  }
};

using WriteAt = std::function<void(uint64_t offset, const void* data, size_t size)>;

/// A regular file that is open for reading. What it tells of the file is as of the opening.
class InputFile {
 public:
  /// Every failure is reported with `code`.
  InputFile(std::string path, ErrorCode code);

  size_t size() const { return status_.size; }
  /// Less than the size if it has holes.
  uint64_t bytes_on_disk() const { return status_.bytes_on_disk; }
  int64_t modification_seconds() const { return status_.written / 1'000'000'000; }
  /// False for a file in memory, which a path such as /proc/self/fd/3 can reach.
  bool has_name() const { return status_.has_name; }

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
  /// Windows would keep others from replacing a mapped file, so there it is `read`.
  Bytes map() const;

 private:
  struct Descriptor {
    explicit Descriptor(Handle opened) : number(opened) {}
    Descriptor(const Descriptor&) = delete;
    Descriptor& operator=(const Descriptor&) = delete;
    ~Descriptor();
    Handle number;
  };

  [[noreturn]] void refuse(const char* reason) const;

  std::string path_;
  ErrorCode code_;
  Descriptor descriptor_;
  FileStatus status_;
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
