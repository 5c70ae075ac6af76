#include "base/os/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "base/os/linux/status.h"

namespace anyshape::os {

namespace fs = std::filesystem;

AtomicFile::AtomicFile(std::string path, Readers readers) : path_(std::move(path)) {
  const mode_t mode = readers == Readers::owner ? 0600 : 0666;
  struct stat status{};
  if (stat(path_.c_str(), &status) == 0 && !S_ISREG(status.st_mode)) {
    fail(ErrorCode::invalid_input, "cannot write '{}': it is not a regular file", path_);
  }
  // A nameless file (O_TMPFILE) disappears if its process dies. Linking it to a name later needs
  // /proc.
  if (exists("/proc/self/fd")) {
    const fs::path folder = fs::path(path_).replace_filename(".");
    descriptor_ = open(folder.c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, mode);
  }
  if (descriptor_ < 0) {
    take_temporary_name([&](const char* name) {
      descriptor_ = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
      return descriptor_ >= 0;
    });
  }
  if (readers == Readers::owner) fchmod(descriptor_, mode);  // Whatever the umask.
}

template <typename Create>
void AtomicFile::take_temporary_name(const Create& create) {
  static std::atomic<unsigned> serial;
  for (;;) {
    std::string name = fmt::format("{}.{}-{}.part", path_, getpid(), serial++);
    if (create(name.c_str())) {
      temporary_ = std::move(name);
      return;
    }
    if (errno != EEXIST) refuse();
  }
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void AtomicFile::refuse() const {
  fail(ErrorCode::invalid_input, "cannot write '{}': {}", path_, std::strerror(errno));
}

void AtomicFile::write_at(uint64_t offset, const void* data, size_t size) {
  for (size_t done = 0; done < size;) {
    const ssize_t written = pwrite(descriptor_, static_cast<const char*>(data) + done, size - done,
                                   static_cast<off_t>(offset + done));
    if (written < 0 && errno != EINTR) refuse();
    if (written > 0) done += written;
  }
}

void AtomicFile::copy_from(const InputFile& file) {
  file.copy_to(std::bind_front(&AtomicFile::write_at, this));
  if (ftruncate(descriptor_, static_cast<off_t>(file.size())) != 0) refuse();
}

Bytes AtomicFile::map() const {
  return map_file(temporary_.empty() ? nameless_path() : temporary_, ErrorCode::invalid_input);
}

std::string AtomicFile::nameless_path() const {
  return fmt::format("/proc/self/fd/{}", descriptor_);
}

void AtomicFile::set_modification_seconds(int64_t seconds) {
  const std::array<timespec, 2> access_and_change{{{0, UTIME_NOW}, {seconds, 0}}};
  if (futimens(descriptor_, access_and_change.data()) != 0) refuse();
}

void AtomicFile::commit() {
  // `linkat` cannot replace an existing file, so link to a temporary name and rename that.
  if (temporary_.empty()) {
    const std::string nameless = nameless_path();
    take_temporary_name([&](const char* name) {
      return linkat(AT_FDCWD, nameless.c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
    });
  }
  if (close(std::exchange(descriptor_, -1)) != 0) refuse();
  if (rename(temporary_.c_str(), path_.c_str()) != 0) refuse();
  temporary_.clear();
}

std::vector<FolderEntry> list_folder(const std::string& path) {
  std::vector<FolderEntry> entries;
  std::error_code error;
  for (fs::directory_iterator entry(path, error); entry != fs::end(entry); entry.increment(error)) {
    // std::filesystem does not give the time of the last access.
    struct stat status{};
    if (stat(entry->path().c_str(), &status) != 0) continue;
    entries.push_back({entry->path().filename(), S_ISDIR(status.st_mode),
                       static_cast<uint64_t>(status.st_size),
                       std::max(nanoseconds(status.st_atim), nanoseconds(status.st_mtim))});
  }
  std::ranges::sort(entries, {}, &FolderEntry::name);
  return entries;
}

void mark_used(const std::string& path) {
  const std::array<timespec, 2> access_and_change{{{0, UTIME_NOW}, {0, UTIME_OMIT}}};
  utimensat(AT_FDCWD, path.c_str(), access_and_change.data(), 0);
}

void remove_file(const std::string& path) { unlink(path.c_str()); }

std::string user_cache_folder() {
  const char* chosen = std::getenv("XDG_CACHE_HOME");
  if (chosen != nullptr && fs::path(chosen).is_absolute()) return chosen;
  const char* home = std::getenv("HOME");
  return home != nullptr && home[0] != '\0' ? fs::path(home) / ".cache" : "";
}

}  // namespace anyshape::os
