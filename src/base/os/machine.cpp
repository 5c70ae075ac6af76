#include "base/os/machine.h"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <fstream>

#include "base/error.h"
#include "base/os/memory.h"

#ifdef __x86_64__
#include <cpuid.h>
#include "base/os/threads.h"
#endif

namespace anyshape::os {
namespace {

int ask_x86_64_level() {
#ifdef __x86_64__
  __builtin_cpu_init();
  const auto features_have = [](unsigned leaf, unsigned bits) {
    unsigned other = 0;
    unsigned features = 0;
    return __get_cpuid(leaf, &other, &other, &features, &other) != 0 && (features & bits) == bits;
  };
  if (!__builtin_cpu_supports("sse4.2") || !__builtin_cpu_supports("popcnt")) return 1;
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
      !__builtin_cpu_supports("bmi") || !__builtin_cpu_supports("bmi2") ||
      !features_have(1, bit_F16C | bit_MOVBE) || !features_have(0x80000001, bit_LZCNT)) {
    return 2;
  }
  const bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                          __builtin_cpu_supports("avx512cd") &&
                          __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  if (!has_avx512) return 3;
  return __builtin_cpu_supports("avx512vnni") ? 5 : 4;
#else
  return 0;
#endif
}

}  // namespace

int x86_64_level() {
  // Asking is slow in a virtual machine. A guarded static could be left locked by a fork.
  static std::atomic<int> level = -1;
  if (level < 0) level = ask_x86_64_level();
  return level;
}

std::string processor_name() {
  std::ifstream facts("/proc/cpuinfo");
  for (std::string line; std::getline(facts, line);) {
    const size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "unknown processor";
}

uint64_t memory_bytes() { return static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * page_bytes(); }

bool is_switched_on(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr && value[0] != '\0' && std::string_view(value) != "0";
}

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
