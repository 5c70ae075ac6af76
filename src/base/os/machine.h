#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace anyshape::os {

// `system_name` is as a module's manifest spells it. Of a list of libraries, the first that loads
// is taken.
#ifdef _WIN32
inline constexpr std::string_view system_name = "windows";
inline constexpr std::string_view vulkan_loader = "vulkan-1.dll";
inline constexpr std::string_view pcre2_library = "libpcre2-8-0.dll";
inline constexpr std::array<const char*, 0> cuda_drivers{};
inline constexpr std::array<const char*, 0> hip_runtimes{};
#else
inline constexpr std::string_view system_name = "linux";
inline constexpr std::string_view vulkan_loader = "libvulkan.so.1";
inline constexpr std::string_view pcre2_library = "libpcre2-8.so.0";
inline constexpr std::array cuda_drivers{"libcuda.so.1"};
inline constexpr std::array hip_runtimes{"libamdhip64.so.7", "libamdhip64.so.6",
                                         "/opt/rocm/lib/libamdhip64.so"};
#endif

/// The x86-64 level that the processor and the system support, 1 to 4; or 0 on other machines.
int x86_64_level();
/// What the processor has beyond its level, of all that a target may ask for, as LLVM spells it.
std::vector<std::string_view> processor_extensions();
std::string processor_name();
uint64_t memory_bytes();

/// Whether the environment gives `variable` a value, other than "0".
bool is_switched_on(const char* variable);

/// Loads a shared library for good and finds `name` in it. A failure is an `unsupported` error.
void* load_symbol(const std::string& library, const char* name);
/// The file of the program or library that holds `address`.
std::string file_of_code(const void* address);

}  // namespace anyshape::os
