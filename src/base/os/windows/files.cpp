#include "base/os/files.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/os/entropy.h"
#include "base/os/windows/system.h"

namespace anyshape::os {

// A new file takes its readers from its folder.
AtomicFile::AtomicFile(std::string path, Readers /*readers*/) : path_(std::move(path)) {
  std::string name = fmt::format("{}.{:x}.part", path_, random_bits());
  descriptor_ = or_null(CreateFileW(long_path(name).c_str(), GENERIC_WRITE, FILE_SHARE_READ,
                                    nullptr, CREATE_NEW, FILE_ATTRIBUTE_NORMAL, nullptr));
  if (descriptor_ == no_handle) refuse();
  temporary_ = std::move(name);
}

AtomicFile::~AtomicFile() {
  if (descriptor_ != no_handle) CloseHandle(descriptor_);
  if (!temporary_.empty()) remove_file(temporary_);
}

void AtomicFile::refuse() const {
  fail(ErrorCode::invalid_input, "cannot write '{}': {}", path_, last_error_text());
}

void AtomicFile::write_at(uint64_t offset, const void* data, size_t size) {
  constexpr size_t most_at_once = size_t{16} << 20U;
  for (size_t done = 0; done < size;) {
    OVERLAPPED place = at_offset(offset + done);
    DWORD written = 0;
    if (WriteFile(descriptor_, static_cast<const char*>(data) + done,
                  static_cast<DWORD>(std::min(size - done, most_at_once)), &written, &place) == 0) {
      refuse();
    }
    done += written;
  }
}

void AtomicFile::copy_from(const InputFile& file) {
  file.copy_to(std::bind_front(&AtomicFile::write_at, this));
}

Bytes AtomicFile::map() const { return map_file(temporary_, ErrorCode::invalid_input); }

void AtomicFile::set_modification_seconds(int64_t seconds) {
  const auto time = std::bit_cast<FILETIME>(seconds * 10'000'000 + ticks_before_1970);
  if (SetFileTime(descriptor_, nullptr, nullptr, &time) == 0) refuse();
}

void AtomicFile::commit() {
  if (CloseHandle(std::exchange(descriptor_, no_handle)) == 0 ||
      MoveFileExW(long_path(temporary_).c_str(), long_path(path_).c_str(),
                  MOVEFILE_REPLACE_EXISTING) == 0) {
    refuse();
  }
  temporary_.clear();
}

std::vector<FolderEntry> list_folder(const std::string& path) {
  std::vector<FolderEntry> entries;
  WIN32_FIND_DATAW found{};
  const std::unique_ptr<void, decltype(&FindClose)> search(
      or_null(FindFirstFileW(long_path(path_in(path, "*")).c_str(), &found)), FindClose);
  for (bool has_more = search != nullptr; has_more;
       has_more = FindNextFileW(search.get(), &found) != 0) {
    std::string name = narrow(found.cFileName);
    if (name == "." || name == "..") continue;
    entries.push_back(
        {std::move(name), (found.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0,
         uint64_t{found.nFileSizeHigh} << 32U | found.nFileSizeLow,
         std::max(nanoseconds(found.ftLastAccessTime), nanoseconds(found.ftLastWriteTime))});
  }
  std::ranges::sort(entries, {}, &FolderEntry::name);
  return entries;
}

void remove_file(const std::string& path) { DeleteFileW(long_path(path).c_str()); }

}  // namespace anyshape::os
