#include "runtime/device.h"

#include "base/error.h"
#include "base/os/machine.h"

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

std::vector<Device> list_devices() {
  Device cpu{"cpu", "cpu", os::processor_name(), os::memory_bytes()};
  for (const module::Target& target : targets_of_device(cpu.name)) {
    cpu.capabilities.push_back(target.name);
  }
  return {cpu};
}

}  // namespace anyshape::runtime
