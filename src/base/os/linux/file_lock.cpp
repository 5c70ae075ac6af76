#include "base/os/file_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

namespace anyshape::os {
namespace {

bool is_named(int descriptor, const std::string& path) {
  struct stat opened{};
  struct stat named{};
  return fstat(descriptor, &opened) == 0 && stat(path.c_str(), &named) == 0 &&
         opened.st_dev == named.st_dev && opened.st_ino == named.st_ino;
}

}  // namespace

FileLock::~FileLock() {
  if (descriptor_ < 0) return;
  unlink(path_.c_str());
  // Closing is not enough while a forked child has the descriptor too.
  flock(descriptor_, LOCK_UN);
  close(descriptor_);
}

FileLock::Outcome FileLock::try_take() {
  if (descriptor_ >= 0) return Outcome::taken;
  const int file = open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
  if (file < 0) return Outcome::impossible;
  Outcome outcome = Outcome::busy;
  if (flock(file, LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) outcome = Outcome::impossible;
  } else if (is_named(file, path_)) {  // Else its last holder has just removed it.
    descriptor_ = file;
    return Outcome::taken;
  }
  close(file);
  return outcome;
}

}  // namespace anyshape::os
