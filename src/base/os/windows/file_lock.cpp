#include "base/os/file_lock.h"

#include "base/os/windows/system.h"

namespace anyshape::os {

FileLock::~FileLock() {
  if (descriptor_ != no_handle) CloseHandle(descriptor_);
}

FileLock::Outcome FileLock::try_take() {
  if (descriptor_ != no_handle) return Outcome::taken;
  descriptor_ = or_null(CreateFileW(long_path(path_).c_str(), GENERIC_WRITE, 0, nullptr,
                                    OPEN_ALWAYS, FILE_FLAG_DELETE_ON_CLOSE, nullptr));
  if (descriptor_ != no_handle) return Outcome::taken;
  return GetLastError() == ERROR_SHARING_VIOLATION ? Outcome::busy : Outcome::impossible;
}

}  // namespace anyshape::os
