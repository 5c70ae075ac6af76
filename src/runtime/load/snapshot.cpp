#include "runtime/load/snapshot.h"

#include <filesystem>

#include "base/fingerprint.h"
#include "base/os/files.h"
#include "base/os/private_folder.h"
#include "base/os/temporary.h"
#include "base/os/threads.h"
#include "runtime/load/cache_folder.h"

namespace anyshape::runtime {
namespace {

namespace fs = std::filesystem;

// So that it outlasts a change of the working folder. If that folder is gone, `path` stays as it
// is.
std::string from_root(const std::string& path) {
  std::error_code error;
  const fs::path absolute = fs::absolute(path, error);
  return error ? path : absolute.string();
}

// A copy's modification time is derived from its fingerprint. That seal shows, without reading the
// copy, that it has not been written to or replaced. It is an even second between 1980 and 1998,
// which any file system can store.
int64_t seal_of(const std::string& fingerprint) {
  constexpr int64_t second_day_of_1980 = 315'619'200;
  return second_day_of_1980 + 2 * std::stoll(fingerprint.substr(0, 7), nullptr, 16);
}

std::string record_path(const std::string& folder, const std::string& identity) {
  return os::path_in(folder, fingerprint_list({identity}) + ".digest");
}

// The record includes a hash of the file's identity, so that one file's record cannot pass for
// another's.
std::string record_of(const std::string& fingerprint, const std::string& identity) {
  return fingerprint + fingerprint_list({fingerprint, identity});
}

// Empty if there is none.
std::string remembered_fingerprint(const std::string& folder, const os::InputFile& file) {
  if (!file.identity()) return "";
  const std::string record = read_cached(record_path(folder, *file.identity()));
  const std::string fingerprint = record.substr(0, fingerprint_length);
  return record == record_of(fingerprint, *file.identity()) ? fingerprint : "";
}

}  // namespace

Snapshot::Snapshot(const std::string& path, Copies copies) : path_(from_root(path)) {
  const os::InputFile file(path, ErrorCode::invalid_model);
  has_name_ = file.has_name();
  if (copies == Copies::cached && has_name_ && file.size() >= os::smallest_mapped_bytes) {
    try {
      const std::string folder = open_cache_folder();
      if (!folder.empty()) take_through_cache(file, folder);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a cache that fails is no error.
    }
  }
  if (bytes_.owner == nullptr) bytes_ = os::private_copy(file);
}

void Snapshot::take_through_cache(const os::InputFile& file, const std::string& folder) {
  const std::string remembered = remembered_fingerprint(folder, file);
  if (!remembered.empty() && adopt_copy(folder, remembered, file.size())) {
    is_verified_ = false;
    return;
  }
  if (!os::has_room(folder, file.bytes_on_disk())) return;

  // The copy is what is hashed, since the file may change at any time.
  os::AtomicFile copy(copy_path(folder, fingerprint_list({path_})), os::Readers::owner);
  if (file.identity()) file.flush();
  copy.copy_from(file);
  bytes_ = copy.map();
  const std::string found = fingerprint();
  if (adopt_copy(folder, found, file.size())) {
    is_verified_ = false;
  } else {
    copy.set_path(copy_path(folder, found));
    copy.set_modification_seconds(seal_of(found));
    copy.commit();
    adopt_copy(folder, found, file.size());  // By its name, so that a write into it is noticed.
    trim_cache(folder);
  }
  if (const auto& identity = file.identity()) {
    os::write_file(record_path(folder, *identity), record_of(found, *identity), os::Readers::owner);
  }
}

bool Snapshot::adopt_copy(const std::string& folder, const std::string& fingerprint, size_t size) {
  const std::string path = copy_path(folder, fingerprint);
  if (!os::is_ours(path)) return false;
  const os::InputFile copy = open_cached(path);
  if (copy.size() != size || copy.modification_seconds() != seal_of(fingerprint)) return false;
  bytes_ = copy.map();
  fingerprint_ = fingerprint;
  copy_ = path;
  return true;
}

std::string Snapshot::copy_path(const std::string& folder, const std::string& fingerprint) const {
  const char* extension = path_.ends_with(".anyshape") ? ".copy.anyshape" : ".copy";
  return os::path_in(folder, fingerprint + extension);
}

std::string Snapshot::fingerprint() const {
  std::unique_lock lock(os::fork_safe_mutex());
  if (fingerprint_.empty()) {
    lock.unlock();
    std::string found = anyshape::fingerprint(bytes_);
    lock.lock();
    fingerprint_ = std::move(found);
  }
  return fingerprint_;
}

void Snapshot::verify() const {
  os::require_unchanged(bytes_);
  if (is_verified_) return;
  if (anyshape::fingerprint(bytes_) != fingerprint()) {
    os::remove_file(copy_);
    fail(ErrorCode::invalid_model,
         "the cache's copy of '{}' was damaged, and has been removed; open the model again", path_);
  }
  is_verified_ = true;
}

}  // namespace anyshape::runtime
