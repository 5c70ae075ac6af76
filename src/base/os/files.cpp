#include "base/os/files.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <ctime>

#include "base/os/memory.h"
#include "base/os/paths.h"

namespace anyshape::os {
namespace detail {

// The deleter of a mapped file, by which its bytes are told from others. It is outside the unnamed
// namespace so that the runtime's and the compiler's libraries agree on its type.
struct Mapping {
  size_t size = 0;
  std::optional<std::string> identity;
  void operator()(const void* start) const { munmap(const_cast<void*>(start), size); }
};

}  // namespace detail

namespace {

int64_t nanoseconds(const timespec& time) { return time.tv_sec * 1'000'000'000 + time.tv_nsec; }

std::optional<std::string> identity_of(const struct stat& status) {
  // A write within the same tick of the file system's clock would leave the timestamps alike.
  constexpr int64_t coarsest_tick = 2'000'000'000;
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  if (nanoseconds(now) - nanoseconds(status.st_ctim) <= coarsest_tick) return std::nullopt;
  // Images and package stores reset their timestamps, which then tell nothing.
  if (status.st_ctim.tv_sec <= 1) return std::nullopt;
  return fmt::format("{} {} {} {} {}", status.st_dev, status.st_ino, status.st_size,
                     nanoseconds(status.st_mtim), nanoseconds(status.st_ctim));
}

}  // namespace

Bytes map_file(const std::string& path, ErrorCode code) {
  struct Descriptor {
    int number;
    ~Descriptor() {
      if (number >= 0) close(number);
    }
  } const file{open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
  struct stat status{};
  if (file.number < 0 || fstat(file.number, &status) != 0) {
    fail(code, "cannot read '{}': {}", path, std::strerror(errno));
  }
  if (!S_ISREG(status.st_mode)) fail(code, "cannot read '{}': it is not a regular file", path);
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return {};
  const void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.number, 0);
  if (start == MAP_FAILED) {
    fail(errno == ENOMEM ? ErrorCode::out_of_memory : code, "cannot map '{}': {}", path,
         std::strerror(errno));
  }
  return {std::shared_ptr<const void>(start, detail::Mapping{size, identity_of(status)}),
          static_cast<const std::byte*>(start), size};
}

void release_pages(const Bytes& bytes) {
  if (std::get_deleter<detail::Mapping>(bytes.owner) == nullptr) return;
  const size_t lead = reinterpret_cast<uintptr_t>(bytes.data) % page_bytes();
  madvise(const_cast<std::byte*>(bytes.data - lead), bytes.size + lead, MADV_DONTNEED);
}

std::optional<std::string> file_identity(const Bytes& bytes) {
  const auto* mapping = std::get_deleter<detail::Mapping>(bytes.owner);
  if (mapping == nullptr || mapping->size != bytes.size) return std::nullopt;
  return mapping->identity;
}

AtomicFile::AtomicFile(std::string path) : path_(std::move(path)) {
  struct stat status{};
  if (stat(path_.c_str(), &status) == 0 && !S_ISREG(status.st_mode)) {
    fail(ErrorCode::invalid_input, "cannot write '{}': it is not a regular file", path_);
  }
  // A file with no name goes with its process. Only /proc can give it one.
  if (exists("/proc/self/fd")) {
    descriptor_ =
        open((folder_prefix(path_) + ".").c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666);
  }
  if (descriptor_ >= 0) return;
  take_temporary_name([&](const char* name) {
    descriptor_ = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    return descriptor_ >= 0;
  });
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

void AtomicFile::commit() {
  // A link cannot replace a file.
  if (temporary_.empty()) {
    const std::string nameless = fmt::format("/proc/self/fd/{}", descriptor_);
    take_temporary_name([&](const char* name) {
      return linkat(AT_FDCWD, nameless.c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
    });
  }
  if (close(std::exchange(descriptor_, -1)) != 0) refuse();
  if (rename(temporary_.c_str(), path_.c_str()) != 0) refuse();
  temporary_.clear();
}

void write_file(const std::string& path, std::string_view contents) {
  AtomicFile file(path);
  file.write_at(0, contents.data(), contents.size());
  file.commit();
}

std::vector<FolderEntry> list_folder(const std::string& path) {
  std::vector<FolderEntry> entries;
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir(path.c_str()), closedir);
  if (folder == nullptr) return entries;
  while (const dirent* entry = readdir(folder.get())) {
    const std::string name = entry->d_name;
    struct stat status{};
    if (name == "." || name == ".." ||
        fstatat(dirfd(folder.get()), name.c_str(), &status, 0) != 0) {
      continue;
    }
    entries.push_back({name, S_ISDIR(status.st_mode), static_cast<uint64_t>(status.st_size),
                       std::max(nanoseconds(status.st_atim), nanoseconds(status.st_mtim))});
  }
  std::ranges::sort(entries, {}, &FolderEntry::name);
  return entries;
}

void make_folder(const std::string& path) {
  for (size_t end = 1; end <= path.size(); ++end) {
    if (end < path.size() && path[end] != '/') continue;
    const std::string folder = path.substr(0, end);
    if (!exists(folder) && mkdir(folder.c_str(), 0777) != 0 && errno != EEXIST) {
      fail(ErrorCode::invalid_input, "cannot make the folder '{}': {}", path, std::strerror(errno));
    }
  }
}

bool exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

void mark_used(const std::string& path) {
  const std::array<timespec, 2> access_and_change{{{0, UTIME_NOW}, {0, UTIME_OMIT}}};
  utimensat(AT_FDCWD, path.c_str(), access_and_change.data(), 0);
}

void remove_file(const std::string& path) { unlink(path.c_str()); }

std::string user_cache_folder() {
  const char* chosen = std::getenv("XDG_CACHE_HOME");
  if (chosen != nullptr && chosen[0] == '/') return chosen;
  const char* home = std::getenv("HOME");
  return home != nullptr && home[0] != '\0' ? std::string(home) + "/.cache" : "";
}

}  // namespace anyshape::os
