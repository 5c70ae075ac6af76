#include "base/os/machine.h"

#include "base/error.h"
#include "base/os/windows/system.h"

namespace anyshape::os {

std::string processor_name() {
  std::array<wchar_t, 128> name{};
  DWORD bytes = sizeof name;
  const LSTATUS status =
      RegGetValueW(HKEY_LOCAL_MACHINE, LR"(HARDWARE\DESCRIPTION\System\CentralProcessor\0)",
                   L"ProcessorNameString", RRF_RT_REG_SZ, nullptr, name.data(), &bytes);
  return status == ERROR_SUCCESS ? narrow(name.data()) : "unknown processor";
}

uint64_t memory_bytes() {
  MEMORYSTATUSEX status{.dwLength = sizeof status};
  GlobalMemoryStatusEx(&status);
  return status.ullTotalPhys;
}

void* load_symbol(const std::string& library, const char* name) {
  // Neither the working folder nor PATH is searched, since others may be able to write there.
  HMODULE handle = LoadLibraryExW(wide(library).c_str(), nullptr, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
  FARPROC symbol = handle == nullptr ? nullptr : GetProcAddress(handle, name);
  if (symbol == nullptr)
    fail(ErrorCode::unsupported, "cannot load '{}': {}", library, last_error_text());
  return reinterpret_cast<void*>(symbol);
}

}  // namespace anyshape::os
