#pragma once

#include <sys/stat.h>

#include "base/os/input_file.h"

namespace anyshape::os {

inline int64_t nanoseconds(const timespec& time) {
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

inline FileStatus status_of(const struct stat& status) {
  return {status.st_dev,
          status.st_ino,
          static_cast<uint64_t>(status.st_size),
          status.st_blocks * uint64_t{512},
          nanoseconds(status.st_mtim),
          status.st_nlink > 0};
}

}  // namespace anyshape::os
