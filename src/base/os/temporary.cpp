#include "base/os/temporary.h"

#include <sys/statvfs.h>
#include <unistd.h>

#include <cstdlib>

#include "base/error.h"
#include "base/os/files.h"

namespace anyshape::os {
namespace {

bool has_room(const char* folder) {
  constexpr uint64_t enough_for_any_code = uint64_t{16} << 20U;
  struct statvfs disk{};
  // One that has no size has no limit.
  return statvfs(folder, &disk) == 0 &&
         (disk.f_blocks == 0 || disk.f_bavail * disk.f_frsize >= enough_for_any_code);
}

}  // namespace

TemporaryFolder::TemporaryFolder() {
  const char* chosen = std::getenv("TMPDIR");
  for (const char* parent : {chosen, "/tmp", "/dev/shm"}) {
    if (parent == nullptr || *parent == '\0') continue;
    if (!has_room(parent)) continue;
    path_ = std::string(parent) + "/anyshape-XXXXXX";
    if (mkdtemp(path_.data()) != nullptr) return;
  }
  fail(ErrorCode::unsupported,
       "compiling needs a temporary folder; set TMPDIR to a writable one with room");
}

TemporaryFolder::~TemporaryFolder() {
  for (const FolderEntry& entry : list_folder(path_)) remove_file(path_ + "/" + entry.name);
  rmdir(path_.c_str());
}

}  // namespace anyshape::os
