#include "base/os/temporary.h"

#include <unistd.h>

#include <cstdlib>

#include "base/error.h"
#include "base/os/files.h"

namespace anyshape::os {

TemporaryFolder::TemporaryFolder() {
  const char* chosen = std::getenv("TMPDIR");
  for (const char* parent : {chosen, "/tmp", "/dev/shm"}) {
    if (parent == nullptr || *parent == '\0') continue;
    path_ = std::string(parent) + "/anyshape-XXXXXX";
    if (mkdtemp(path_.data()) != nullptr) return;
  }
  fail(ErrorCode::unsupported, "compiling needs a temporary folder; set TMPDIR to a writable one");
}

TemporaryFolder::~TemporaryFolder() {
  for (const FolderEntry& entry : list_folder(path_)) remove_file(path_ + "/" + entry.name);
  rmdir(path_.c_str());
}

}  // namespace anyshape::os
