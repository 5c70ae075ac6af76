#include "base/os/machine.h"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <fstream>

#include "base/error.h"
#include "base/os/memory.h"
#include "base/os/threads.h"

namespace anyshape::os {

std::string processor_name() {
  std::ifstream facts("/proc/cpuinfo");
  for (std::string line; std::getline(facts, line);) {
    const size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "unknown processor";
}

uint64_t memory_bytes() { return static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * page_bytes(); }

void* load_symbol(const std::string& library, const char* name) {
  const ForkDelay until_loaded;
  void* handle = dlopen(library.c_str(), RTLD_LAZY | RTLD_LOCAL);
  void* symbol = handle == nullptr ? nullptr : dlsym(handle, name);
  if (symbol == nullptr) fail(ErrorCode::unsupported, "cannot load '{}': {}", library, dlerror());
  return symbol;
}

std::string file_of_code(const void* address) {
  Dl_info info{};
  void* found = nullptr;
  if (dladdr1(address, &info, &found, RTLD_DL_LINKMAP) == 0) internal_error("code without a file");
  const char* name = static_cast<const link_map*>(found)->l_name;
  return name[0] == '\0' ? "/proc/self/exe" : name;
}

}  // namespace anyshape::os
