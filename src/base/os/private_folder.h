#pragma once

#include <string>

namespace anyshape::os {

/// The real path of the folder `path`, which is made if it is missing, with its parents, for this
/// user alone. It is an `invalid_input` error if anybody but this user and root could write into
/// it, or put another in its place through a folder or a link on the way.
std::string open_own_folder(const std::string& path);

/// Whether `path` is a file, and no link, that nobody but this user and root can write.
bool is_ours(const std::string& path);

/// Whether this user owns and may write `path`, and others have some access to it.
bool is_exposed(const std::string& path);
/// Takes that access away. Ignores failures.
void make_private(const std::string& path);

}  // namespace anyshape::os
