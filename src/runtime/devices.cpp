#include "runtime/devices.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/os/machine.h"
#include "base/os/threads.h"
#include "runtime/cpu/device.h"
#include "runtime/cpu/pool.h"
#include "runtime/vulkan/device.h"

namespace anyshape::runtime {
namespace {

struct DeviceName {
  bool is_vulkan = false;
  std::optional<int> index;
};

DeviceName parse_device(std::string_view name) {
  if (name == "cpu") return {};
  if (name == "vulkan") return {true};
  if (constexpr std::string_view prefix = "vulkan:"; name.starts_with(prefix)) {
    int index = -1;
    const char* end = name.data() + name.size();
    if (std::from_chars(name.data() + prefix.size(), end, index).ptr == end && index >= 0) {
      return {true, index};
    }
  }
  fail(ErrorCode::device_unavailable,
       "device '{}' is not available; the devices are 'cpu', 'vulkan' and 'vulkan:N'", name);
}

}  // namespace

std::vector<module::Target> targets_of_device(std::string_view name) {
  if (parse_device(name).is_vulkan) return {module::parse_target("spirv")};
  const module::Target best = module::host_target();
  std::vector<module::Target> targets = module::host_architecture_targets();
  while (targets.front().name != best.name) targets.erase(targets.begin());
  return targets;
}

std::vector<DeviceInfo> list_devices() {
  DeviceInfo cpu{"cpu", "cpu", os::processor_name(), os::memory_bytes()};
  for (const module::Target& target : targets_of_device(cpu.name)) {
    cpu.capabilities.push_back(target.name);
  }
  std::vector<DeviceInfo> devices = vulkan::list_devices();
  devices.insert(devices.begin(), std::move(cpu));
  return devices;
}

std::shared_ptr<Device> open_device(std::string_view name, int threads) {
  const DeviceName parsed = parse_device(name);
  threads = thread_count(threads);
  if (parsed.is_vulkan) return vulkan::open_device(parsed.index);
  return std::make_shared<cpu::Host>(threads);
}

int thread_count(int wanted) {
  if (wanted < 0 || wanted > cpu::most_threads) {
    fail(ErrorCode::invalid_input, "the number of threads is {}, but must be from 0 to {}", wanted,
         cpu::most_threads);
  }
  return wanted == 0 ? std::min(os::available_cpus(), cpu::most_threads) : wanted;
}

}  // namespace anyshape::runtime
