#include "runtime/devices/vulkan/device.h"

#include <map>
#include <tuple>

#include "base/error.h"
#include "base/os/machine.h"
#include "runtime/devices/vulkan/bound_shader.h"
#include "runtime/devices/vulkan/compute_units.h"
#include "runtime/devices/vulkan/queue.h"
#include "runtime/devices/vulkan/shader.h"

namespace anyshape::runtime::vulkan {
namespace {

class VulkanDevice final : public Device, public std::enable_shared_from_this<VulkanDevice> {
 public:
  VulkanDevice(Instance& instance, const Adapter& adapter, const Settings& settings)
      : settings(settings),
        context(std::make_shared<Context>(instance, adapter)),
        allocator(std::make_shared<Allocator>(
            context, settings.staging ? Placement::device_unmapped : Placement::device)),
        compute_units_(count_compute_units(instance, adapter)) {}

  std::string name() const override { return fmt::format("vulkan:{}", context->adapter.index); }
  std::string identity() const override { return name() + " " + context->adapter.identity(); }
  bool is_host() const override { return false; }
  int threads() const override { return compute_units_; }
  DeviceMemory allocate(size_t bytes) override { return allocator->allocate(bytes); }
  std::unique_ptr<Code> load(const module::Program& program) override;

  const Settings settings;
  const std::shared_ptr<Context> context;
  const std::shared_ptr<Allocator> allocator;

 private:
  int compute_units_;
};

class VulkanCode final : public Code {
 public:
  VulkanCode(std::shared_ptr<VulkanDevice> device, const module::Program& program)
      : device_(std::move(device)), pipelines_(*device_->context, program) {}

  std::unique_ptr<Queue> make_queue() override {
    return vulkan::make_queue(*device_->context, *device_->allocator, pipelines_,
                              device_->settings);
  }

 private:
  std::shared_ptr<VulkanDevice> device_;
  Pipelines pipelines_;
};

std::unique_ptr<Code> VulkanDevice::load(const module::Program& program) {
  return std::make_unique<VulkanCode>(shared_from_this(), program);
}

}  // namespace

std::vector<DeviceInfo> list_devices() {
  std::vector<Adapter> adapters;
  try {
    adapters = list_adapters(Instance::get(false));
  } catch (const Error& error) {
    if (error.code() != ErrorCode::device_unavailable) throw;
  }
  std::vector<DeviceInfo> devices;
  for (const Adapter& adapter : adapters) {
    if (!adapter.shortcoming().empty()) continue;
    std::vector<std::string> capabilities = feature_names(adapter);
    capabilities.insert(capabilities.begin(), "spirv");
    if (adapter.matrices) {
      capabilities.insert(capabilities.begin(), matrix_target(*adapter.matrices).name);
    }
    devices.push_back({fmt::format("vulkan:{}", adapter.index), std::string(adapter.kind()),
                       adapter.properties.deviceName, adapter.memory_bytes(),
                       std::move(capabilities)});
  }
  return devices;
}

target::Target best_target(std::optional<int> index) {
  const auto adapters = list_adapters(Instance::get(os::is_switched_on("ANYSHAPE_VULKAN_CHECK")));
  const auto& matrices = choose_adapter(adapters, index).matrices;
  return matrices ? matrix_target(*matrices) : target::parse_target("spirv");
}

std::shared_ptr<Device> open_device(std::optional<int> index) {
  const Settings settings{os::is_switched_on("ANYSHAPE_VULKAN_CHECK"),
                          os::is_switched_on("ANYSHAPE_VULKAN_STAGING")};
  Instance& instance = Instance::get(settings.check);
  const std::vector<Adapter> adapters = list_adapters(instance);
  const Adapter& adapter = choose_adapter(adapters, index);

  static std::mutex mutex;
  static std::map<std::tuple<int, bool, bool>, std::weak_ptr<VulkanDevice>> opened;
  const std::lock_guard lock(mutex);
  std::weak_ptr<VulkanDevice>& known = opened[{adapter.index, settings.check, settings.staging}];
  std::shared_ptr<VulkanDevice> device = known.lock();
  if (device == nullptr || device->context->is_lost()) {
    known = device = std::make_shared<VulkanDevice>(instance, adapter, settings);
  }
  return device;
}

std::shared_ptr<Device> open_device(std::optional<int> index, const Settings& settings) {
  Instance& instance = Instance::get(settings.check);
  return std::make_shared<VulkanDevice>(instance, choose_adapter(list_adapters(instance), index),
                                        settings);
}

std::unique_ptr<LoadedShader> load_shader(Device& device, std::span<const uint32_t> words,
                                          const ShaderInterface& interface) {
  const auto& own = dynamic_cast<VulkanDevice&>(device);
  return make_bound_shader(own.context, own.allocator, words, interface);
}

}  // namespace anyshape::runtime::vulkan
