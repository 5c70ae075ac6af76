#include "runtime/devices/devices.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/os/machine.h"
#include "base/os/threads.h"
#include "base/text.h"
#include "runtime/devices/cpu/device.h"
#include "runtime/devices/cpu/pool.h"
#include "runtime/devices/cuda_hip/device.h"
#include "runtime/devices/vulkan/device.h"
#include "target/target.h"

namespace anyshape::runtime {
namespace {

using cuda_hip::Vendor;

struct DeviceName {
  std::string_view kind;
  std::optional<int> index;

  Vendor vendor() const { return kind == "cuda" ? Vendor::cuda : Vendor::hip; }
};

DeviceName parse_device(std::string_view name) {
  if (name == "cpu") return {name};
  const std::string_view kind = name.substr(0, name.find(':'));
  if (kind == "vulkan" || kind == "cuda" || kind == "hip") {
    if (kind == name) return {kind};
    int index = -1;
    const char* end = name.data() + name.size();
    if (std::from_chars(name.data() + kind.size() + 1, end, index).ptr == end && index >= 0) {
      return {kind, index};
    }
  }
  fail(ErrorCode::device_unavailable,
       "device '{}' is not available; the devices are 'cpu', 'vulkan[:N]', 'cuda[:N]' and "
       "'hip[:N]'",
       name);
}

}  // namespace

std::vector<target::Target> targets_of_device(std::string_view name) {
  const DeviceName parsed = parse_device(name);
  if (parsed.kind == "cpu") {
    const target::Target host = target::host_target();
    std::vector<target::Target> targets = target::host_architecture_targets();
    std::erase_if(targets, [&](const target::Target& code) { return !runs_on(code, host); });
    return targets;
  }
  if (parsed.kind == "vulkan") return {target::parse_target("spirv")};
  return {cuda_hip::target_of(parsed.vendor(), parsed.index.value_or(0))};
}

target::Target best_target_of_device(std::string_view name) {
  const DeviceName parsed = parse_device(name);
  if (parsed.kind == "cpu") return target::host_target();
  return parsed.kind == "vulkan" ? vulkan::best_target(parsed.index)
                                 : targets_of_device(name).front();
}

std::string what_runs_on(const target::Target& machine) {
  if (machine.matrices) return machine.name + " or spirv";
  if (machine.is_portable()) return machine.name;
  if (machine.architecture == target::Architecture::nvptx) {
    return machine.name + ", an older sm_NN or spirv";
  }
  if (!machine.is_cpu()) return machine.name + " or spirv";
  return join(cpu_targets_for(machine), [](const auto& level) { return level.name; }) + " or spirv";
}

std::vector<DeviceInfo> list_devices() {
  std::vector<DeviceInfo> devices{{"cpu", "cpu", os::processor_name(), os::memory_bytes()}};
  for (const target::Target& target : cpu_targets_for(target::host_target())) {
    devices[0].capabilities.push_back(target.name);
  }
  for (const auto& more : {vulkan::list_devices(), cuda_hip::list_devices(Vendor::cuda),
                           cuda_hip::list_devices(Vendor::hip)}) {
    devices.insert(devices.end(), more.begin(), more.end());
  }
  return devices;
}

std::shared_ptr<Device> open_device(std::string_view name, int threads) {
  const DeviceName parsed = parse_device(name);
  threads = thread_count(threads);
  if (parsed.kind == "cpu") return std::make_shared<cpu::Host>(threads);
  if (parsed.kind == "vulkan") return vulkan::open_device(parsed.index);
  return cuda_hip::open_device(parsed.vendor(), parsed.index.value_or(0));
}

int thread_count(int wanted) {
  if (wanted < 0 || wanted > cpu::most_threads) {
    fail(ErrorCode::invalid_input, "the number of threads is {}, but must be from 0 to {}", wanted,
         cpu::most_threads);
  }
  return wanted == 0 ? std::min(os::available_cpus(), cpu::most_threads) : wanted;
}

}  // namespace anyshape::runtime
