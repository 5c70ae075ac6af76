#include "runtime/devices/devices.h"

#include "base/text.h"
#include "cli/commands/commands.h"

namespace anyshape::cli {

void devices(const Arguments& /*arguments*/, Report& report) {
  Json list = Json::array();
  for (const runtime::DeviceInfo& device : runtime::list_devices()) {
    report.print("{}: {} ({}), {} MiB; {}", device.name, device.description, device.kind,
                 device.memory_bytes >> 20U, join(device.capabilities));
    list.append(Json::object({{"name", device.name},
                              {"kind", device.kind},
                              {"description", device.description},
                              {"memory", device.memory_bytes},
                              {"capabilities", Json::array(device.capabilities)}}));
  }
  report.set("devices", std::move(list));
}

}  // namespace anyshape::cli
