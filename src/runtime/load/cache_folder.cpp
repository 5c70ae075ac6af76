#include "runtime/load/cache_folder.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>

#include "base/os/files.h"
#include "base/os/machine.h"
#include "base/os/private_folder.h"

namespace anyshape::runtime {
namespace {

// The folder may hold other things. Files left half-written by a killed process count as ours.
bool is_ours(const os::FolderEntry& file) {
  constexpr size_t shortest_key = 32;
  constexpr std::array kinds{".anyshape",  ".links",   ".copy",    ".digest", ".pipelines",
                             ".finalized", ".kernels", ".verdict", ".lock"};
  const std::string_view name = file.name;
  const size_t key_length = name.find_first_not_of("0123456789abcdef");
  if (key_length == name.npos || key_length < shortest_key) return false;
  return std::ranges::any_of(
      kinds, [&](const char* kind) { return name.substr(key_length).starts_with(kind); });
}

// Whether `file` is a partial file whose writer was killed. A live writer touches it far more
// often.
bool is_abandoned(const os::FolderEntry& file) {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return file.name.ends_with(".part") &&
         now - std::chrono::nanoseconds(file.last_used) > std::chrono::minutes(10);
}

// If the folder also holds other files, other users may need it, so then only our own files are
// made private.
void close_to_others(const std::string& folder) {
  const std::vector<os::FolderEntry> files = os::list_folder(folder);
  for (const os::FolderEntry& file : files) {
    const std::string path = os::path_in(folder, file.name);
    if (!is_ours(file) || !os::is_exposed(path)) continue;
    // A file that others could have written is removed, since making it private would make it look
    // safe.
    if (os::is_ours(path)) {
      os::make_private(path);
    } else {
      os::remove_file(path);
    }
  }
  if (std::ranges::all_of(files, is_ours)) os::make_private(folder);
}

std::string chosen_folder() {
  if (os::is_switched_on("ANYSHAPE_NO_CACHE")) return "";
  const char* chosen = std::getenv("ANYSHAPE_CACHE_DIR");
  if (chosen != nullptr && chosen[0] != '\0') return chosen;
  const std::string caches = os::user_cache_folder();
  return caches.empty() ? "" : os::path_in(caches, "anyshape");
}

}  // namespace

std::string open_cache_folder() {
  const std::string chosen = chosen_folder();
  if (chosen.empty()) return "";
  std::string folder = os::open_own_folder(chosen);
  if (os::is_exposed(folder)) close_to_others(folder);
  return folder;
}

std::string default_cache_folder() {
  try {
    return open_cache_folder();
  } catch (const Error& error) {
    warn_of_cache(error);
    return "";
  }
}

void warn_of_cache(const Error& problem) {
  static std::atomic<bool> warned;
  if (warned.exchange(true)) return;
  std::fprintf(stderr,
               "anyshape: warning: compiled models are not being cached: %s; set "
               "ANYSHAPE_CACHE_DIR to a folder that only you can write, or ANYSHAPE_NO_CACHE=1\n",
               problem.what());
}

os::InputFile open_cached(const std::string& path) {
  if (!os::is_ours(path)) fail(ErrorCode::invalid_model, "the cache has no usable '{}'", path);
  os::mark_used(path);
  return {path, ErrorCode::invalid_model};
}

std::string read_cached(const std::string& path) {
  try {
    return std::string(open_cached(path).read().text());
  } catch (const Error&) {
    return "";
  }
}

std::vector<os::FolderEntry> cache_files(const std::string& folder) {
  std::vector<os::FolderEntry> files = os::list_folder(folder);
  std::erase_if(files,
                [](const auto& file) { return !is_ours(file) || file.name.ends_with(".lock"); });
  std::ranges::sort(files, std::greater(), &os::FolderEntry::last_used);
  return files;
}

bool is_copy(const std::string& name) { return name.find(".copy") != name.npos; }

void shrink_cache(const std::string& folder, uint64_t bytes) {
  uint64_t total = 0;
  for (const os::FolderEntry& file : cache_files(folder)) {
    total += file.bytes;
    const bool is_being_written = file.name.ends_with(".part") && !is_abandoned(file);
    if (total > bytes && !is_being_written) os::remove_file(os::path_in(folder, file.name));
  }
}

void trim_cache(const std::string& folder, uint64_t capacity) {
  uint64_t copies = 0;
  uint64_t others = 0;
  const auto fits = [&](const os::FolderEntry& file) {
    if (!is_copy(file.name)) return (others += file.bytes) <= capacity;
    const bool is_latest = copies == 0;
    return (copies += file.bytes) <= capacity || is_latest;
  };
  for (const os::FolderEntry& file : cache_files(folder)) {
    if (is_abandoned(file) || !fits(file)) os::remove_file(os::path_in(folder, file.name));
  }
}

}  // namespace anyshape::runtime
