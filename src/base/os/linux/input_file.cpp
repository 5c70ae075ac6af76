#include "base/os/input_file.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <ctime>

#include "base/os/linux/status.h"
#include "base/os/memory.h"
#include "base/progress.h"

namespace anyshape::os {
namespace detail {

// The deleter of a mapped file, by which its bytes are told from others. It is outside the unnamed
// namespace so that the runtime's and the compiler's libraries agree on its type.
struct Mapping {
  std::string path;  // Empty if it has none, so that nobody can write into it.
  FileStatus status;
  void operator()(const void* start) const { munmap(const_cast<void*>(start), status.size); }
};

}  // namespace detail

namespace {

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

// In a file system that lies in memory, a write through a mapping can leave the timestamps alone.
bool stamps_every_write(int descriptor) {
  struct statfs system{};
  return fstatfs(descriptor, &system) == 0 && system.f_type != TMPFS_MAGIC &&
         system.f_type != RAMFS_MAGIC && system.f_type != HUGETLBFS_MAGIC;
}

}  // namespace

InputFile::Descriptor::~Descriptor() {
  if (number >= 0) close(number);
}

InputFile::InputFile(std::string path, ErrorCode code)
    : path_(std::move(path)),
      code_(code),
      descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  struct stat status{};
  if (descriptor_.number < 0 || fstat(descriptor_.number, &status) != 0) {
    refuse(std::strerror(errno));
  }
  if (!S_ISREG(status.st_mode)) refuse("it is not a regular file");
  status_ = status_of(status);
  if (stamps_every_write(descriptor_.number)) identity_ = identity_of(status);
}

void InputFile::flush() const { fdatasync(descriptor_.number); }

void InputFile::copy_to(const WriteAt& write_at) const {
  constexpr const char* changed = "it was being written at the same time; try again";
  constexpr off_t buffer_bytes = off_t{256} << 10U;
  const int file = descriptor_.number;
  const auto end = static_cast<off_t>(size());
  std::vector<std::byte> buffer(std::min(buffer_bytes, end));
  for (off_t offset = 0; offset < end;) {
    stop_if_interrupted();
    const off_t data = lseek(file, offset, SEEK_DATA);
    if (data >= end || (data < 0 && errno == ENXIO)) break;
    offset = std::max(offset, data);
    const ssize_t size = pread(file, buffer.data(), std::min(buffer_bytes, end - offset), offset);
    if (size == 0) refuse(changed);
    if (size < 0 && errno != EINTR) refuse(std::strerror(errno));
    if (size < 0) continue;
    write_at(offset, buffer.data(), size);
    offset += size;
  }
  struct stat now{};
  if (fstat(file, &now) != 0 || status_.was_written_by(status_of(now))) refuse(changed);
}

Bytes InputFile::map() const {
  if (size() == 0) return {};
  const void* start = mmap(nullptr, size(), PROT_READ, MAP_PRIVATE, descriptor_.number, 0);
  if (start == MAP_FAILED) {
    fail(errno == ENOMEM ? ErrorCode::out_of_memory : code_, "cannot map '{}': {}", path_,
         std::strerror(errno));
  }
  return {std::shared_ptr<const void>(start, detail::Mapping{has_name() ? path_ : "", status_}),
          static_cast<const std::byte*>(start), size()};
}

bool is_mapped(const Bytes& bytes) {
  return std::get_deleter<detail::Mapping>(bytes.owner) != nullptr;
}

void require_unchanged(const Bytes& bytes) {
  const auto* mapping = std::get_deleter<detail::Mapping>(bytes.owner);
  struct stat now{};
  if (mapping == nullptr || mapping->path.empty() || stat(mapping->path.c_str(), &now) != 0) return;
  if (mapping->status.was_written_by(status_of(now))) {
    fail(ErrorCode::invalid_model, "'{}' was overwritten while in use; open the model again",
         mapping->path);
  }
}

void release_pages(const Bytes& bytes) {
  if (!is_mapped(bytes)) return;
  const size_t lead = reinterpret_cast<uintptr_t>(bytes.data) % page_bytes();
  madvise(const_cast<std::byte*>(bytes.data - lead), bytes.size + lead, MADV_DONTNEED);
}

}  // namespace anyshape::os
