#pragma once

#include <array>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "module/spirv_image.h"
#include "runtime/load/open.h"
#include "runtime/tensor.h"

namespace anyshape::runtime::rtc {

struct Arguments {
  std::vector<Tensor> tensors;
  // A shader has these, and a compiled kernel has not.
  std::optional<std::array<uint32_t, 3>> grid;
  std::span<const std::byte> push_constants;
};

/// Any number of threads may launch it.
class Kernel {
 public:
  explicit Kernel(std::string name) : name_(std::move(name)) {}
  virtual ~Kernel() = default;

  const std::string& name() const { return name_; }
  /// Returns when it has finished. Arguments that do not fit are an `invalid_input` error.
  virtual void launch(Arguments arguments) const = 0;

 private:
  std::string name_;
};

/// Runs the Plan of a module file, and has the name of its graph.
std::unique_ptr<Kernel> load_compiled_kernel(const Bytes& module, const Options& options);

/// One for each compute entry point, and named by that. The symbol of `shader`, if it has one,
/// replaces the name of a lone entry point, and else comes before each with a dot.
std::vector<std::unique_ptr<Kernel>> load_shader_kernels(const module::Shader& shader,
                                                         const Options& options);

}  // namespace anyshape::runtime::rtc
