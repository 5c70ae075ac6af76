#include "base/os/private_folder.h"

#include <grp.h>
#include <pwd.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <filesystem>

#include "base/error.h"
#include "base/os/files.h"

namespace anyshape::os {
namespace {

namespace fs = std::filesystem;

constexpr ErrorCode invalid = ErrorCode::invalid_input;

// Many systems give each user a group of the same name, and a umask that lets it write.
bool is_personal_group(gid_t id) {
  std::array<char, 4096> user_text{};
  std::array<char, 4096> group_text{};
  passwd user{};
  group its_group{};
  passwd* found_user = nullptr;
  group* found_group = nullptr;
  getpwuid_r(geteuid(), &user, user_text.data(), user_text.size(), &found_user);
  getgrgid_r(id, &its_group, group_text.data(), group_text.size(), &found_group);
  // Group 0 is never personal, since containers run arbitrary users in it.
  return id != 0 && found_user != nullptr && found_group != nullptr && user.pw_gid == id &&
         std::strcmp(user.pw_name, its_group.gr_name) == 0 && its_group.gr_mem[0] == nullptr;
}

bool has_safe_owner(const struct stat& status) {
  return status.st_uid == geteuid() || status.st_uid == 0;
}

bool others_may_write(const std::string& path, const struct stat& status) {
  if ((status.st_mode & S_IWOTH) != 0) return true;
  // With an access control list, the group's bits stand for everybody on it.
  return (status.st_mode & S_IWGRP) != 0 &&
         (!is_personal_group(status.st_gid) ||
          getxattr(path.c_str(), "system.posix_acl_access", nullptr, 0) >= 0);
}

// Follows a path one name at a time, as the system does, and checks all that it passes. Once a
// folder has passed, nobody else can change what its names lead to.
class Walk {
 public:
  /// The real path of `path` from the real folder `folder`.
  fs::path follow(fs::path folder, const fs::path& path) {
    if (path.is_absolute()) folder = "/";
    for (const fs::path& name : path.relative_path()) {
      if (name == "..") {
        folder = folder.parent_path();
      } else if (!name.empty() && name != ".") {
        folder = enter(folder, name);
      }
    }
    return folder;
  }

  /// In a sticky folder others can add names, but cannot remove or rename ours.
  static struct stat check(const std::string& path, bool may_be_sticky) {
    struct stat status{};
    if (lstat(path.c_str(), &status) != 0) refuse(path, errno);
    if (!S_ISLNK(status.st_mode) && !S_ISDIR(status.st_mode)) refuse(path, ENOTDIR);
    if (!has_safe_owner(status)) {
      fail(invalid, "'{}' belongs to another user", path);
    }
    const bool is_excused =
        S_ISLNK(status.st_mode) || (may_be_sticky && (status.st_mode & S_ISVTX) != 0);
    if (!is_excused && others_may_write(path, status)) {
      fail(invalid, "other users can write into '{}'", path);
    }
    return status;
  }

 private:
  [[noreturn]] static void refuse(const std::string& path, int error) {
    fail(invalid, "cannot use the folder '{}': {}", path, std::strerror(error));
  }

  static void make(const std::string& path) {
    if (mkdir(path.c_str(), S_IRWXU) == 0) {
      chmod(path.c_str(), S_IRWXU);  // Whatever the umask.
    } else if (errno != EEXIST) {
      refuse(path, errno);
    }
  }

  fs::path enter(const fs::path& folder, const fs::path& name) {
    constexpr int most_links = 40;
    fs::path path = folder / name;
    if (!os::exists(path)) make(path);
    if (!S_ISLNK(check(path, true).st_mode)) return path;
    if (++links_ > most_links) refuse(path, ELOOP);
    std::error_code error;
    const fs::path target = fs::read_symlink(path, error);
    if (error) refuse(path, error.value());
    return follow(folder, target);
  }

  int links_ = 0;
};

}  // namespace

std::string open_own_folder(const std::string& path) {
  Walk::check("/", true);
  std::error_code error;
  const fs::path from_root = fs::absolute(path, error);
  if (error) fail(invalid, "'{}' is relative to a folder that is gone", path);
  std::string real = Walk().follow("/", from_root);
  Walk::check(real, false);
  return real;
}

bool is_ours(const std::string& path) {
  struct stat status{};
  return lstat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) && has_safe_owner(status) &&
         !others_may_write(path, status);
}

bool is_exposed(const std::string& path) {
  struct stat status{};
  return lstat(path.c_str(), &status) == 0 && !S_ISLNK(status.st_mode) &&
         status.st_uid == geteuid() && (status.st_mode & S_IWUSR) != 0 &&
         (status.st_mode & (S_IRWXG | S_IRWXO)) != 0;
}

void make_private(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) == 0) chmod(path.c_str(), status.st_mode & S_IRWXU);
}

}  // namespace anyshape::os
