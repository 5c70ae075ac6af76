// Windows has no disk cache. Its main use is for what the compiler makes, and the compiler does not
// run here. So no folder is chosen, and none that the environment names is trusted with code.

#include "base/error.h"
#include "base/os/files.h"
#include "base/os/private_folder.h"
#include "base/os/temporary.h"

namespace anyshape::os {

std::string user_cache_folder() { return ""; }

std::string open_own_folder(const std::string& /*path*/) {
  fail(ErrorCode::invalid_input, "there is no disk cache on Windows");
}

bool is_ours(const std::string& /*path*/) { return false; }
bool is_exposed(const std::string& /*path*/) { return false; }
void make_private(const std::string& /*path*/) {}
void mark_used(const std::string& /*path*/) {}
bool has_room(const std::string& /*folder*/, uint64_t /*bytes*/) { return false; }

Bytes private_copy(const InputFile& file) { return file.read(); }

}  // namespace anyshape::os
