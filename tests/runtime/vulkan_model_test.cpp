#include <gtest/gtest.h>

#include <algorithm>
#include "base/temporary_folder.h"
#include "runtime/devices/vulkan/device.h"
#include "runtime/devices/vulkan/settings.h"
#include "runtime/model.h"
#include "runtime/shaders.h"

namespace anyshape::runtime::vulkan {
namespace {

using module::BufferKind;

// Remembers what it has allocated, without keeping it.
class WatchedDevice final : public Device {
 public:
  std::string name() const override { return device_->name(); }
  bool is_host() const override { return false; }
  int threads() const override { return 1; }
  DeviceMemory allocate(size_t bytes) override {
    DeviceMemory memory = device_->allocate(bytes);
    owners_.emplace_back(memory.owner);
    return memory;
  }
  std::unique_ptr<Code> load(const module::Program& program) override {
    return device_->load(program);
  }

  size_t allocated() const { return owners_.size(); }
  int64_t live() const {
    return std::ranges::count_if(owners_, [](const auto& owner) { return !owner.expired(); });
  }
  size_t copied_bytes = 0;

 private:
  void count(const std::vector<Command>& commands) {
    for (const Command& command : commands) {
      if (const auto* copy = std::get_if<Copy>(&command)) copied_bytes += copy->bytes;
    }
  }

  std::shared_ptr<Device> device_ = open_device(
      std::nullopt, {true, true, [this](const std::vector<Command>& list) { count(list); }});
  std::vector<std::weak_ptr<const void>> owners_;
};

// Adds `addend` to the one word of buffer `from`.
module::Dispatch adding(int from, int to, int64_t addend) {
  return {.kernel = add_pushed,
          .addresses = {{from, 0, 0, 4}, {to, 0, 0, 4, true}},
          .scalars = std::vector<sym::Expr>(24, addend),
          .tasks = 1};
}

module::Buffer word(BufferKind kind, int index) { return {kind, index, 4, MemorySpace::device}; }

TEST(VulkanModel, UploadsWeightsOnceAndFreesThoseThatWerePrepared) {
  const TemporaryFolder cache;
  setenv("ANYSHAPE_CACHE_DIR", cache.path().c_str(), 1);
  const std::array<uint32_t, 2> values{100, 200};
  module::Program program = adding_program();
  program.weights = {Bytes::copy(&values[0], 4), Bytes::copy(&values[1], 4)};
  program.prepare = {.outputs = {{"packed", DType::u32}},
                     .buffers = {word(BufferKind::weight, 0), word(BufferKind::output, 0)},
                     .dispatches = {adding(0, 1, 1)}};
  program.run = {.outputs = {{"a", DType::u32}, {"b", DType::u32}},
                 .buffers = {word(BufferKind::prepared, 0), word(BufferKind::weight, 1),
                             word(BufferKind::output, 0), word(BufferKind::output, 1)},
                 .dispatches = {adding(0, 2, 10), adding(1, 3, 20)}};
  const auto device = std::make_shared<WatchedDevice>();
  Model model({}, {program}, device);
  EXPECT_EQ(device->live(), 2);
  EXPECT_EQ(device->copied_bytes, 8);

  model.run({});
  const size_t allocated = device->allocated();
  const std::vector<Array> outputs = model.run({});
  EXPECT_EQ(*reinterpret_cast<const uint32_t*>(outputs[0].bytes.data), 111);
  EXPECT_EQ(*reinterpret_cast<const uint32_t*>(outputs[1].bytes.data), 220);
  EXPECT_EQ(device->allocated(), allocated);
  EXPECT_EQ(device->copied_bytes, 8 + 2 * 8);
  model.release_memory();
  EXPECT_EQ(device->live(), 2);
}

}  // namespace
}  // namespace anyshape::runtime::vulkan
