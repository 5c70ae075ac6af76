#include "runtime/devices.h"

#include <algorithm>

#include "base/error.h"
#include "base/os/machine.h"
#include "base/os/threads.h"
#include "runtime/cpu/device.h"
#include "runtime/cpu/pool.h"

namespace anyshape::runtime {

std::vector<module::Target> targets_of_device(std::string_view name) {
  if (name != "cpu") {
    fail(ErrorCode::device_unavailable,
         "device '{}' is not available; this build runs on 'cpu' only", name);
  }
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
  return {cpu};
}

std::shared_ptr<Device> open_device(std::string_view name, int threads) {
  targets_of_device(name);
  return std::make_shared<cpu::Host>(thread_count(threads));
}

int thread_count(int wanted) {
  if (wanted < 0 || wanted > cpu::most_threads) {
    fail(ErrorCode::invalid_input, "the number of threads is {}, but must be from 0 to {}", wanted,
         cpu::most_threads);
  }
  return wanted == 0 ? std::min(os::available_cpus(), cpu::most_threads) : wanted;
}

}  // namespace anyshape::runtime
