#include "runtime/devices/cuda_hip/device.h"

#include <array>
#include <map>
#include <mutex>

#include "runtime/devices/cuda_hip/queue.h"

namespace anyshape::runtime::cuda_hip {
namespace {

class DriverCode final : public Code {
 public:
  DriverCode(std::shared_ptr<Context> context, const module::Program& program)
      : context_(std::move(context)) {
    if (program.kernels.empty()) return;
    if (!runs_on(program.target, context_->gpu.target)) {
      internal_error("code for {} was given to '{}'", program.target.name, context_->gpu.name);
    }
    image_ = program.image.text();
    const std::vector<WorkgroupKernel> described = workgroup_kernels(program);
    const Driver& driver = context_->driver;
    context_->with_current([&] {
      module_ = context_->own(driver.load_module(image_), driver.api.unload_module);
      for (const WorkgroupKernel& kernel : described) {
        Function& loaded = functions_.emplace_back(Function{kernel});
        driver.call(driver.api.get_function, &loaded.handle, module_.get(), kernel.symbol.c_str());
        if (kernel.least_sized_bytes == 0) continue;
        driver.allow_shared_bytes(loaded.handle, context_->gpu.most_shared_bytes);
      }
    });
  }

  std::unique_ptr<Queue> make_queue() override {
    return cuda_hip::make_queue(*context_, functions_);
  }

 private:
  std::shared_ptr<Context> context_;
  std::string image_;  // A driver that loads kernels lazily may read it later.
  std::shared_ptr<void> module_;
  std::vector<Function> functions_;
};

class DriverDevice final : public Device {
 public:
  explicit DriverDevice(std::shared_ptr<Context> context) : context_(std::move(context)) {}

  std::string name() const override { return context_->gpu.name; }
  bool is_host() const override { return false; }
  int threads() const override { return context_->gpu.compute_units; }
  DeviceMemory allocate(size_t bytes) override { return context_->allocate(bytes); }
  std::unique_ptr<Code> load(const module::Program& program) override {
    return std::make_unique<DriverCode>(context_, program);
  }

 private:
  std::shared_ptr<Context> context_;
};

int count_gpus(const Driver& driver) {
  driver.refuse_if_inherited();
  int count = 0;
  driver.call(driver.api.count_devices, &count);
  return count;
}

void describe(const Driver& driver, int index, Gpu& gpu) {
  if (const int count = count_gpus(driver); index >= count) {
    fail(ErrorCode::device_unavailable, "the {} driver finds {} GPU{}", driver.title, count,
         count == 1 ? "" : "s");
  }
  driver.call(driver.api.get_device, &gpu.device, index);
  std::array<char, 256> text{};
  driver.call(driver.api.get_name, text.data(), static_cast<int>(text.size()) - 1, gpu.device);
  gpu.description = text.data();
  size_t bytes = 0;
  driver.call(driver.api.get_memory, &bytes, gpu.device);
  gpu.memory_bytes = bytes;
  gpu.is_integrated = driver.attribute(driver.numbers.is_integrated_attribute, gpu.device) != 0;
  gpu.most_workgroups = driver.attribute(driver.numbers.most_workgroups_attribute, gpu.device);
  gpu.most_shared_bytes = driver.attribute(driver.numbers.most_shared_bytes_attribute, gpu.device);
  gpu.compute_units = driver.attribute(driver.numbers.compute_units_attribute, gpu.device);
  gpu.target = target::parse_target(driver.architecture(gpu.device));
}

Gpu find_gpu(Vendor vendor, int index) {
  Gpu gpu{.name = fmt::format("{}:{}", vendor == Vendor::cuda ? "cuda" : "hip", index)};
  try {
    describe(Driver::get(vendor), index, gpu);
  } catch (const Error& error) {
    fail(ErrorCode::device_unavailable, "device '{}' is not available: {}", gpu.name, error.what());
  }
  return gpu;
}

}  // namespace

std::vector<DeviceInfo> list_devices(Vendor vendor) {
  std::vector<DeviceInfo> devices;
  // A device that fails is left out of the list. Opening it by name gives the error.
  for (int index = 0, count = 1; index < count; ++index) {
    try {
      count = count_gpus(Driver::get(vendor));
      const Gpu gpu = find_gpu(vendor, index);
      devices.push_back({gpu.name,
                         gpu.is_integrated ? "integrated" : "discrete",
                         gpu.description,
                         gpu.memory_bytes,
                         {gpu.target.name}});
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    }
  }
  return devices;
}

target::Target target_of(Vendor vendor, int index) { return find_gpu(vendor, index).target; }

std::shared_ptr<Device> open_device(Vendor vendor, int index) {
  Gpu gpu = find_gpu(vendor, index);
  static std::mutex mutex;
  static std::map<std::string, std::weak_ptr<Device>> opened;
  const std::lock_guard lock(mutex);
  std::weak_ptr<Device>& known = opened[gpu.name];
  std::shared_ptr<Device> device = known.lock();
  if (device == nullptr) {
    known = device = std::make_shared<DriverDevice>(
        std::make_shared<Context>(Driver::get(vendor), std::move(gpu)));
  }
  return device;
}

}  // namespace anyshape::runtime::cuda_hip
