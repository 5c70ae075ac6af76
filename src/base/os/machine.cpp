// What needs no call to the system.

#include "base/os/machine.h"

#include <atomic>
#include <cstdlib>

#ifdef __x86_64__
#include <cpuid.h>
#else
#include <sys/auxv.h>
#endif

namespace anyshape::os {
namespace {

#ifdef __x86_64__
struct Cpuid {
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;

  // A leaf that the processor lacks stays 0.
  explicit Cpuid(unsigned leaf, unsigned subleaf = 0) {
    __get_cpuid_count(leaf, subleaf, &eax, &ebx, &ecx, &edx);
  }
};

bool has_all(uint64_t word, uint64_t bits) { return (word & bits) == bits; }

// XCR0: the registers that the system saves when it switches threads.
[[gnu::target("xsave")]] uint64_t saved_registers() { return __builtin_ia32_xgetbv(0); }

// The levels are those of the x86-64 psABI. GCC's __builtin_cpu_supports is of no use here, as it
// finds no feature on a processor whose vendor it does not know.
int ask_x86_64_level() {
  constexpr uint64_t xmm_and_ymm = 0x06;
  constexpr uint64_t masks_and_zmm = 0xe0;
  const Cpuid basic(1);
  const Cpuid structured(7);
  const Cpuid extended(0x80000001);
  if (!has_all(basic.ecx,
               bit_SSE3 | bit_SSSE3 | bit_SSE4_1 | bit_SSE4_2 | bit_POPCNT | bit_CMPXCHG16B) ||
      !has_all(extended.ecx, bit_LAHF_LM)) {
    return 1;
  }
  if (!has_all(basic.ecx, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C | bit_MOVBE) ||
      !has_all(structured.ebx, bit_AVX2 | bit_BMI | bit_BMI2) ||
      !has_all(extended.ecx, bit_LZCNT) || !has_all(saved_registers(), xmm_and_ymm)) {
    return 2;
  }
  if (!has_all(structured.ebx,
               bit_AVX512F | bit_AVX512BW | bit_AVX512CD | bit_AVX512DQ | bit_AVX512VL) ||
      !has_all(saved_registers(), masks_and_zmm)) {
    return 3;
  }
  return 4;
}
#else
int ask_x86_64_level() { return 0; }
#endif

struct Extension {
  std::string_view name;
  bool (*is_present)();
};

// An x86 extension is of use only with the level whose registers it works on.
std::vector<Extension> known_extensions() {
  return {
#ifdef __x86_64__
      {"avx512vnni", [] { return x86_64_level() >= 4 && has_all(Cpuid(7).ecx, bit_AVX512VNNI); }},
      // On Intel's processors its dot product is slower than float32 arithmetic.
      {"avx512bf16",
       [] {
         return x86_64_level() >= 4 && has_all(Cpuid(7, 1).eax, bit_AVX512BF16) &&
                Cpuid(0).ebx != signature_INTEL_ebx;
       }},
      {"avxvnni", [] { return x86_64_level() >= 3 && has_all(Cpuid(7, 1).eax, bit_AVXVNNI); }},
#elif defined(__aarch64__)
      {"dotprod", [] { return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0; }},
      {"bf16", [] { return (getauxval(AT_HWCAP2) & HWCAP2_BF16) != 0; }},
#endif
  };
}

}  // namespace

int x86_64_level() {
  // CPUID is slow in a virtual machine, so the result is cached. An atomic is used because a fork
  // could leave the guard of a local static locked.
  static std::atomic<int> level = -1;
  if (level < 0) level = ask_x86_64_level();
  return level;
}

std::vector<std::string_view> processor_extensions() {
  const std::vector<Extension> extensions = known_extensions();
  // A bit for each extension, remembered as the level is.
  static std::atomic<int64_t> known = -1;
  if (known < 0) {
    int64_t bits = 0;
    for (size_t i = 0; i < extensions.size(); ++i) {
      if (extensions[i].is_present()) bits |= int64_t{1} << i;
    }
    known = bits;
  }
  std::vector<std::string_view> names;
  for (size_t i = 0; i < extensions.size(); ++i) {
    if ((known >> i & 1) != 0) names.push_back(extensions[i].name);
  }
  return names;
}

bool is_switched_on(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr && value[0] != '\0' && std::string_view(value) != "0";
}

}  // namespace anyshape::os
