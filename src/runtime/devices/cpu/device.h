#pragma once

#include <memory>
#include <vector>

#include "runtime/devices/cpu/image.h"
#include "runtime/devices/device.h"

namespace anyshape::runtime::cpu {

/// The processor. Its queues run all that comes before a `finish` in one parallel region.
class Host final : public Device {
 public:
  explicit Host(int threads = 1) : threads_(threads) {}

  std::string name() const override { return "cpu"; }
  bool is_host() const override { return true; }
  int threads() const override { return threads_; }
  DeviceMemory allocate(size_t bytes) override;
  std::unique_ptr<Code> load(const module::Program& program) override;
  std::unique_ptr<Code> load(Image image) const;

 private:
  int threads_;
};

}  // namespace anyshape::runtime::cpu
