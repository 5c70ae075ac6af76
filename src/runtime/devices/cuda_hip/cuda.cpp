#include <array>

#include "base/error.h"
#include "base/os/machine.h"
#include "runtime/devices/cuda_hip/driver.h"
#include "runtime/devices/device.h"

namespace anyshape::runtime::cuda_hip {
namespace {

class Cuda final : public Driver {
 public:
  Cuda() : Driver("CUDA", cuda_numbers, os::cuda_drivers, "cuInit", "install NVIDIA's driver") {
#define ANYSHAPE_FIND(member, cuda, hip, parameters) find(api.member, #cuda);
    ANYSHAPE_DRIVER_FUNCTIONS(ANYSHAPE_FIND)
#undef ANYSHAPE_FIND
#define ANYSHAPE_FIND(member, symbol, type) find(member##_, #symbol);
    ANYSHAPE_CUDA_FUNCTIONS(ANYSHAPE_FIND)
#undef ANYSHAPE_FIND
    GraphApi& graphs = graph_api.emplace();
#define ANYSHAPE_FIND(member, symbol, type) find(graphs.member, #symbol);
    ANYSHAPE_GRAPH_FUNCTIONS(ANYSHAPE_FIND)
#undef ANYSHAPE_FIND
  }

  std::string architecture(int device) const override {
    const int major = attribute(cuda_major_attribute, device);
    return fmt::format("sm_{}{}", major, attribute(cuda_minor_attribute, device));
  }

  std::shared_ptr<void> retain(int device) const override {
    Handle context = nullptr;
    call(retain_context_, &context, device);
    return {context, [this, device](Handle /*context*/) {
              if (!is_inherited()) release_context_.function(device);
            }};
  }

  int enter(int /*device*/, Handle context) const override {
    call(push_context_, context);
    return 0;
  }

  void leave(int /*previous*/) const noexcept override {
    Handle context = nullptr;
    pop_context_.function(&context);
  }

  // The driver compiles the PTX, which must end with a zero.
  Handle load_module(const std::string& image) const override {
    std::array<char, 1024> log{};
    std::array options{cuda_error_log_option, cuda_error_log_bytes_option};
    std::array<void*, 2> values{log.data(), host_pointer(log.size() - 1)};
    Handle module = nullptr;
    const Result result = api.load_module.function(&module, image.c_str(), options.size(),
                                                   options.data(), values.data());
    check(result, api.load_module.symbol, log.data());
    return module;
  }

  // Without this a launch gets at most 48 KiB.
  void allow_shared_bytes(Handle function, int bytes) const override {
    int fixed = 0;
    call(get_function_attribute_, &fixed, cuda_static_shared_bytes_attribute, function);
    call(set_function_attribute_, function, cuda_most_dynamic_shared_bytes_attribute,
         bytes - fixed);
  }

  std::string error_name(Result result) const override {
    const char* name = nullptr;
    const bool is_known = get_error_name_.function(result, &name) == 0 && name != nullptr;
    return is_known ? name : fmt::format("error {}", result);
  }

 private:
#define ANYSHAPE_DECLARE(member, symbol, type) Entry<type> member##_;
  ANYSHAPE_CUDA_FUNCTIONS(ANYSHAPE_DECLARE)
#undef ANYSHAPE_DECLARE
};

}  // namespace

std::unique_ptr<Driver> load_cuda() { return std::make_unique<Cuda>(); }

}  // namespace anyshape::runtime::cuda_hip
