#include "runtime/devices/cuda_hip/device.h"

#include <array>
#include <map>
#include <mutex>

#include "base/os/threads.h"
#include "runtime/devices/cuda_hip/queue.h"

namespace anyshape::runtime::cuda_hip {
namespace {

class DriverCode final : public Code {
 public:
  DriverCode(std::shared_ptr<OpenGpu> gpu, const module::Program& program) : gpu_(std::move(gpu)) {
    if (program.kernels.empty()) return;
    Context& context = *gpu_->context;
    if (!runs_on(program.target, context.gpu.target)) {
      internal_error("code for {} was given to '{}'", program.target.name, context.gpu.name);
    }
    image_ = program.image.text();
    const std::vector<WorkgroupKernel> described = workgroup_kernels(program);
    const Driver& driver = context.driver;
    context.with_current([&] {
      module_ = context.own(driver.load_module(image_), driver.api.unload_module);
      for (const WorkgroupKernel& kernel : described) {
        Function& loaded = functions_.emplace_back(Function{kernel});
        driver.call(driver.api.get_function, &loaded.handle, module_.get(), kernel.symbol.c_str());
        if (kernel.least_sized_bytes == 0) continue;
        driver.allow_shared_bytes(loaded.handle, context.gpu.most_shared_bytes);
      }
    });
  }

  std::unique_ptr<Queue> make_queue() override { return cuda_hip::make_queue(*gpu_, functions_); }

 private:
  std::shared_ptr<OpenGpu> gpu_;
  std::string image_;  // A driver that loads kernels lazily may read it later.
  std::shared_ptr<void> module_;
  std::vector<Function> functions_;
};

class DriverDevice final : public Device {
 public:
  explicit DriverDevice(const std::shared_ptr<Context>& context)
      : gpu_(new OpenGpu{context}), context_(*context) {}

  std::string name() const override { return context_.gpu.name; }
  std::string identity() const override {
    int version = 0;
    context_.driver.call(context_.driver.api.get_version, &version);
    return fmt::format("{} {} {}", name(), context_.gpu.description, version);
  }
  bool is_host() const override { return false; }
  int threads() const override { return context_.gpu.compute_units; }
  DeviceMemory allocate(size_t bytes) override { return gpu_->memory->allocate(bytes); }
  DeviceMemory allocate_tensor(size_t bytes, bool is_pooled) override {
    return gpu_->memory->take(bytes, is_pooled);
  }
  void release_memory() override {
    gpu_->memory->release();
    gpu_->streams.release();
  }

  DeviceMemory borrow(DeviceMemory memory) override {
    if (memory.size > 0) {
      context_.with_current([&] {
        require_own(memory.address);
        require_own(memory.address + memory.size - 1);
      });
    }
    struct Borrowed {
      std::shared_ptr<const void> owner;
      std::atomic<Sharing> sharing = Sharing::default_stream;
    };
    const auto borrowed = std::make_shared<Borrowed>();
    borrowed->owner = std::move(memory.owner);
    return {borrowed, memory.address, memory.size, &borrowed->sharing};
  }

  std::unique_ptr<Code> load(const module::Program& program) override {
    return std::make_unique<DriverCode>(gpu_, program);
  }

 private:
  // A kernel that used a stray address would lose the GPU for the whole process.
  void require_own(Address address) const {
    const Driver& driver = context_.driver;
    const auto& ask = driver.api.get_pointer_attribute;
    int device = -1;
    const Result result = ask.function(&device, device_of_pointer_attribute, address);
    if (result != invalid_value) driver.check(result, ask.symbol);
    if (result == 0 && device == context_.gpu.device) return;
    fail(ErrorCode::invalid_input, "the address {:#x} is not in the memory of '{}'", address,
         name());
  }

  std::shared_ptr<OpenGpu> gpu_;
  Context& context_;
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

std::string name_of(Vendor vendor, int index) {
  return fmt::format("{}:{}", vendor == Vendor::cuda ? "cuda" : "hip", index);
}

Gpu find_gpu(Vendor vendor, int index) {
  Gpu gpu{.name = name_of(vendor, index)};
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
  struct Opened {
    std::weak_ptr<Device> device;
    int fork_generation = 0;
  };
  static std::mutex mutex;
  static std::map<std::string, Opened> opened;
  const os::ForkDelay until_unlocked;
  const std::lock_guard lock(mutex);
  Opened& known = opened[name_of(vendor, index)];
  std::shared_ptr<Device> device = known.device.lock();
  if (device == nullptr || known.fork_generation != os::fork_generation()) {
    Gpu gpu = find_gpu(vendor, index);
    device = std::make_shared<DriverDevice>(
        std::make_shared<Context>(Driver::get(vendor), std::move(gpu)));
    known = {device, os::fork_generation()};
  }
  return device;
}

}  // namespace anyshape::runtime::cuda_hip
