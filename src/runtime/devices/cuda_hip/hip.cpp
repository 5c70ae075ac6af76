#include <array>

#include "base/error.h"
#include "base/os/machine.h"
#include "runtime/devices/cuda_hip/driver.h"

namespace anyshape::runtime::cuda_hip {
namespace {

class Hip final : public Driver {
 public:
  Hip() : Driver("HIP", hip_numbers, os::hip_runtimes, "hipInit", "install ROCm 6 or later") {
#define ANYSHAPE_FIND(member, cuda, hip, parameters) find(api.member, #hip);
    ANYSHAPE_DRIVER_FUNCTIONS(ANYSHAPE_FIND)
#undef ANYSHAPE_FIND
#define ANYSHAPE_FIND(member, symbol, type) find(member##_, #symbol);
    ANYSHAPE_HIP_FUNCTIONS(ANYSHAPE_FIND)
#undef ANYSHAPE_FIND
  }

  // Of "gfx90a:sramecc+:xnack-" only the processor counts: the code suits either setting of each.
  std::string architecture(int device) const override {
    alignas(std::max_align_t) std::array<char, hip_properties_bytes + 1> properties{};
    call(get_properties_, properties.data(), device);
    const std::string name(&properties[hip_architecture_offset]);
    return name.substr(0, name.find(':'));
  }

  std::shared_ptr<void> retain(int /*device*/) const override { return nullptr; }

  int enter(int device, Handle /*context*/) const override {
    int previous = 0;
    call(get_current_, &previous);
    call(set_current_, device);
    return previous;
  }

  void leave(int previous) const noexcept override { set_current_.function(previous); }

  Handle load_module(const std::string& image) const override {
    Handle module = nullptr;
    call(api.load_module, &module, image.data(), 0U, nullptr, nullptr);
    return module;
  }

  // Every kernel may have all of it.
  void allow_shared_bytes(Handle /*function*/, int /*bytes*/) const override {}

  std::string error_name(Result result) const override {
    const char* name = get_error_name_.function(result);
    return name != nullptr ? name : fmt::format("error {}", result);
  }

 private:
#define ANYSHAPE_DECLARE(member, symbol, type) Entry<type> member##_;
  ANYSHAPE_HIP_FUNCTIONS(ANYSHAPE_DECLARE)
#undef ANYSHAPE_DECLARE
};

}  // namespace

std::unique_ptr<Driver> load_hip() { return std::make_unique<Hip>(); }

}  // namespace anyshape::runtime::cuda_hip
