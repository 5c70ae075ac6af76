#include "base/os/temporary.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <future>
#include <vector>

#include "base/error.h"
#include "base/os/files.h"

namespace anyshape::os {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void refuse_pipe(const std::string& path) {
  fail(ErrorCode::unsupported, "compiling needs the named pipe '{}': {}", path,
       std::strerror(errno));
}

class PipeEnd {
 public:
  PipeEnd(const std::string& path, int flags) : descriptor_(open(path.c_str(), flags | O_CLOEXEC)) {
    if (descriptor_ < 0) refuse_pipe(path);
  }
  PipeEnd(const PipeEnd&) = delete;
  PipeEnd& operator=(const PipeEnd&) = delete;
  ~PipeEnd() { close(descriptor_); }

  // Reads to the end even if memory runs out, or the writer would wait for ever.
  std::vector<std::byte> drain() const {
    fcntl(descriptor_, F_SETFL, 0);
    std::vector<std::byte> all;
    std::array<std::byte, 1U << 14U> block{};
    bool fits = true;
    while (const ssize_t size = read(descriptor_, block.data(), block.size())) {
      if (size < 0 && errno != EINTR) internal_error("reading a pipe: {}", std::strerror(errno));
      try {
        if (size > 0 && fits) all.insert(all.end(), block.begin(), block.begin() + size);
      } catch (const std::bad_alloc&) {
        fits = false;
      }
    }
    if (!fits) throw std::bad_alloc();
    return all;
  }

 private:
  int descriptor_;
};

}  // namespace

bool has_room(const std::string& folder, uint64_t bytes) {
  constexpr uint64_t enough_for_any_code = uint64_t{16} << 20U;
  std::error_code error;
  const fs::space_info disk = fs::space(folder, error);
  // A file system that reports no capacity is taken to have no limit.
  return !error && (disk.capacity == 0 || disk.available >= bytes + enough_for_any_code);
}

Bytes private_copy(const InputFile& file) {
  if (file.size() < smallest_mapped_bytes) return file.read();
  try {
    const TemporaryFolder folder(file.bytes_on_disk());
    AtomicFile copy(fs::path(folder.path()) / "copy", Readers::owner);
    copy.copy_from(file);
    return copy.map();
  } catch (const Error&) {
    // If `file` was the cause, this fails in the same way.
    return file.read();
  }
}

TemporaryFolder::TemporaryFolder(uint64_t bytes) {
  const char* chosen = std::getenv("TMPDIR");
  for (const char* parent : {chosen, "/tmp", "/dev/shm"}) {
    if (parent == nullptr || *parent == '\0') continue;
    if (!has_room(parent, bytes)) continue;
    path_ = fs::path(parent) / "anyshape-XXXXXX";
    if (mkdtemp(path_.data()) != nullptr) return;
  }
  fail(ErrorCode::unsupported,
       "compiling needs a temporary folder; set TMPDIR to a writable one with room");
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

Bytes TemporaryFolder::collect_from_pipe(
    const std::function<void(const std::string&)>& write) const {
  const std::string pipe = fs::path(path_) / "pipe";
  if (mkfifo(pipe.c_str(), 0600) != 0) refuse_pipe(pipe);
  const PipeEnd reader(pipe, O_RDONLY | O_NONBLOCK);
  std::future<std::vector<std::byte>> contents;
  {
    // The reader sees the end when this closes, however often `write` opens the pipe.
    const PipeEnd writer(pipe, O_WRONLY);
    try {
      contents = std::async(std::launch::async, [&] { return reader.drain(); });
    } catch (const std::system_error& error) {
      fail(ErrorCode::out_of_memory, "compiling cannot start a thread: {}", error.what());
    }
    write(pipe);
  }
  return Bytes::own(contents.get());
}

}  // namespace anyshape::os
