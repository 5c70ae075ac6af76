#include "base/os/input_file.h"

#include <algorithm>
#include <vector>

#include "base/os/windows/system.h"
#include "base/progress.h"

namespace anyshape::os {

namespace {

std::optional<FileStatus> status_of(HANDLE file) {
  BY_HANDLE_FILE_INFORMATION facts{};
  if (GetFileInformationByHandle(file, &facts) == 0) return std::nullopt;
  const uint64_t size = uint64_t{facts.nFileSizeHigh} << 32U | facts.nFileSizeLow;
  return FileStatus{facts.dwVolumeSerialNumber,
                    uint64_t{facts.nFileIndexHigh} << 32U | facts.nFileIndexLow, size, size,
                    nanoseconds(facts.ftLastWriteTime)};
}

}  // namespace

InputFile::Descriptor::~Descriptor() {
  if (number != no_handle) CloseHandle(number);
}

// Times are not stamped at each write, so a file has no identity.
InputFile::InputFile(std::string path, ErrorCode code)
    : path_(std::move(path)), code_(code), descriptor_(no_handle) {
  const std::wstring name = long_path(path_);
  const DWORD attributes = GetFileAttributesW(name.c_str());
  if (attributes != INVALID_FILE_ATTRIBUTES && (attributes & FILE_ATTRIBUTE_DIRECTORY) != 0) {
    refuse("it is not a regular file");
  }
  descriptor_.number = or_null(CreateFileW(
      name.c_str(), GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, nullptr,
      OPEN_EXISTING, FILE_FLAG_SEQUENTIAL_SCAN, nullptr));
  if (descriptor_.number == no_handle) refuse(last_error_text().c_str());
  if (GetFileType(descriptor_.number) != FILE_TYPE_DISK) refuse("it is not a regular file");
  const std::optional<FileStatus> status = status_of(descriptor_.number);
  if (!status) refuse(last_error_text().c_str());
  status_ = *status;
}

void InputFile::flush() const { FlushFileBuffers(descriptor_.number); }

void InputFile::copy_to(const WriteAt& write_at) const {
  constexpr const char* changed = "it was being written at the same time; try again";
  std::vector<std::byte> buffer(std::min(size_t{1} << 20U, size()));
  for (uint64_t offset = 0; offset < size();) {
    stop_if_interrupted();
    OVERLAPPED place = at_offset(offset);
    DWORD count = 0;
    if (ReadFile(descriptor_.number, buffer.data(),
                 static_cast<DWORD>(std::min(buffer.size(), size() - offset)), &count,
                 &place) == 0 &&
        GetLastError() != ERROR_HANDLE_EOF) {
      refuse(last_error_text().c_str());
    }
    if (count == 0) refuse(changed);
    write_at(offset, buffer.data(), count);
    offset += count;
  }
  const std::optional<FileStatus> now = status_of(descriptor_.number);
  if (!now || status_.was_written_by(*now)) refuse(changed);
}

Bytes InputFile::map() const { return size() == 0 ? Bytes() : read(); }

// So no bytes are mapped, and none can change.
bool is_mapped(const Bytes& /*bytes*/) { return false; }
void require_unchanged(const Bytes& /*bytes*/) {}
void release_pages(const Bytes& /*bytes*/) {}

}  // namespace anyshape::os
