#include <algorithm>
#include <cstring>

#include "base/align.h"
#include "base/error.h"
#include "base/fingerprint.h"
#include "base/text.h"
#include "runtime/devices/shader.h"
#include "runtime/devices/vulkan/device.h"
#include "runtime/load/finalize.h"
#include "runtime/rtc/compiler.h"
#include "runtime/rtc/kernel.h"

namespace anyshape::runtime::rtc {
namespace {

constexpr ErrorCode invalid = ErrorCode::invalid_input;

class FinalizedShader final : public LoadedShader {
 public:
  FinalizedShader(Device& device, const target::Target& target, const Bytes& image)
      : program_{.target = target, .kernels = {{shader_symbol}}, .image = image},
        code_(device.load(program_)),
        kernel_(module::read_finalized_kernels(image).at(0)) {}

  void run(std::span<const module::BufferArgument> buffers, std::array<uint32_t, 3> grid,
           std::span<const std::byte> push_constants) override {
    if (buffers.size() != kernel_.buffers.size()) {
      internal_error("the finaliser found {} buffers, not {}", kernel_.buffers.size(),
                     buffers.size());
    }
    std::vector<std::byte> block(push_constants.begin(), push_constants.end());
    block.resize(kernel_.buffers_offset());
    std::ranges::copy(std::as_bytes(buffers), std::back_inserter(block));

    // A guess, by which a CPU decides whether to share the work.
    constexpr int64_t operations_a_thread = 100;
    const int64_t tasks = int64_t{grid[0]} * grid[1] * grid[2];
    const auto [x, y, z] = kernel_.threads;
    const RunOptions options;
    const std::unique_ptr<Queue> queue = code_->make_queue();
    queue->begin(options);
    queue->launch({.arguments = block,
                   .work = {tasks, tasks * x * y * z * operations_a_thread},
                   .origin = "the shader",
                   .grid = grid});
    queue->finish();
  }

 private:
  module::Program program_;
  std::unique_ptr<Code> code_;
  module::FinalizedKernel kernel_;
};

// Checks a launch the same way on every device, so that as far as possible all refuse the same
// arguments.
class ShaderKernel final : public Kernel {
 public:
  ShaderKernel(std::string name, ShaderInterface interface, std::shared_ptr<Device> device,
               std::unique_ptr<LoadedShader> shader)
      : Kernel(std::move(name)),
        interface_(std::move(interface)),
        device_(std::move(device)),
        shader_(std::move(shader)) {}

  void launch(Arguments arguments) const override {
    if (!arguments.grid) fail(invalid, "kernel '{}' is a shader, and needs a grid", name());
    const auto [x, y, z] = *arguments.grid;
    const bool is_empty = x == 0 || y == 0 || z == 0;
    if (!is_empty && uint64_t{x} * y > INT32_MAX / z) {
      fail(invalid, "the grid {} has more than {} workgroups", sizes_text(*arguments.grid),
           INT32_MAX);
    }
    require_push_constants(arguments.push_constants.size());
    if (arguments.tensors.size() != interface_.buffers.size()) {
      fail(invalid, "kernel '{}' takes {} buffers, but is given {}", name(),
           interface_.buffers.size(), arguments.tensors.size());
    }
    std::vector<module::BufferArgument> buffers;
    buffers.reserve(arguments.tensors.size());
    for (const Tensor& tensor : arguments.tensors) {
      buffers.push_back(argument_of(tensor, buffers.size(), is_empty));
    }
    std::ranges::for_each(arguments.tensors, await_sharers);
    if (!is_empty) shader_->run(buffers, *arguments.grid, arguments.push_constants);
  }

 private:
  // A caller's structure may end in padding.
  void require_push_constants(size_t given) const {
    constexpr uint64_t widest_alignment = 16;
    const uint64_t needed = interface_.push_constant_bytes;
    if (given >= needed && given <= align_up(needed, widest_alignment)) return;
    fail(invalid, "kernel '{}' takes {} bytes of push constants, but is given {}", name(), needed,
         given);
  }

  module::BufferArgument argument_of(const Tensor& tensor, size_t position, bool is_idle) const {
    // The most that a Vulkan device may ask for.
    constexpr uint64_t alignment = 256;
    const ShaderInterface::Buffer& buffer = interface_.buffers[position];
    const std::string what =
        fmt::format("buffer {} (set {}, binding {})", position, buffer.set, buffer.binding);
    require_on(tensor, *device_, what);
    if (!tensor.is_row_major()) {
      fail(invalid, "{} has the strides {}, but must be row-major", what,
           sizes_text(tensor.strides));
    }
    const uint64_t bytes = byte_count(tensor.type, tensor.shape);
    const uint64_t needed = std::max<uint64_t>(buffer.least_bytes, is_idle ? 0 : 1);
    if (bytes < needed) fail(invalid, "{} has {} bytes, but needs {}", what, bytes, needed);
    if (const uint64_t start = tensor.address() - tensor.memory.address; start % alignment != 0) {
      fail(invalid, "{} starts {} bytes into its memory, which is no multiple of {}", what, start,
           alignment);
    }
    return {tensor.address(), bytes};
  }

  ShaderInterface interface_;
  std::shared_ptr<Device> device_;
  std::unique_ptr<LoadedShader> shader_;
};

std::string identity_of(std::span<const uint32_t> words) {
  return fingerprint(Bytes::copy(words.data(), words.size_bytes()));
}

// A driver may do anything with invalid SPIR-V. The cache spares a later process the compiler.
void validate(std::span<const uint32_t> words, const Builder& builder) {
  cached_code(builder, "valid " + identity_of(words), target::parse_target("spirv"), [&] {
    builder.kernel_compiler().validate(words);
    return Bytes::copy("valid", std::strlen("valid"));
  });
}

Bytes finalized_image(std::span<const uint32_t> words, const std::string& entry_point,
                      const target::Target& target, const Builder& builder) {
  return *cached_code(
      builder, fmt::format("shader {} {}", identity_of(words), entry_point), target,
      [&] { return builder.kernel_compiler().finalize(words, entry_point, target); });
}

}  // namespace

std::vector<std::unique_ptr<Kernel>> load_shader_kernels(const module::Shader& shader,
                                                         const Options& options) {
  const target::Target machine = targets_of_device(options.device).front();
  const std::shared_ptr<Device> device = open_device(options.device, options.threads);
  if (options.builder != nullptr) {
    validate(shader.words, *options.builder);
  } else if (!machine.is_portable()) {
    fail(ErrorCode::unsupported, "SPIR-V has to be finalised for {}, but there is no compiler",
         machine.name);
  }
  const auto load = [&](const ShaderInterface& interface) -> std::unique_ptr<LoadedShader> {
    if (machine.is_portable()) return vulkan::load_shader(*device, shader.words, interface);
    const target::Target target = finalized_for(machine);
    return std::make_unique<FinalizedShader>(
        *device, target,
        finalized_image(shader.words, interface.entry_point, target, *options.builder));
  };
  const std::vector<ShaderInterface> interfaces = read_shader_interfaces(shader.words);
  std::vector<std::unique_ptr<Kernel>> kernels;
  for (const ShaderInterface& interface : interfaces) {
    std::string name = shader.symbol;
    if (name.empty() || interfaces.size() > 1) {
      name += (name.empty() ? "" : ".") + interface.entry_point;
    }
    kernels.push_back(
        std::make_unique<ShaderKernel>(std::move(name), interface, device, load(interface)));
  }
  return kernels;
}

}  // namespace anyshape::runtime::rtc
