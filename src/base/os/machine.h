#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace anyshape::os {

/// As a module's manifest names it.
inline constexpr std::string_view system_name = "linux";
inline constexpr std::string_view vulkan_loader = "libvulkan.so.1";

/// The x86-64 level that the processor and the system support, 1 to 4, or 0 on other machines.
int x86_64_level();
std::string processor_name();
uint64_t memory_bytes();

/// Loads a shared library for good and finds `name` in it. A failure is an `unsupported` error.
void* load_symbol(const std::string& library, const char* name);
/// The file of the program or library that holds `address`.
std::string file_of_code(const void* address);

}  // namespace anyshape::os
