#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/progress.h"
#include "module/module.h"

namespace anyshape::runtime::rtc {

struct Compilation {
  std::string_view source;
  std::string_view name;
  std::vector<target::Target> targets;
  bool fast_math = true;
  bool must_infer_memory_space = false;  ///< There is no default space.
  Watcher* watcher = nullptr;            ///< The calling thread's.
};

struct Compiled {
  std::vector<module::Module> kernels;
  std::string loops;
  std::string warnings;
};

/// The symbol of a shader that has been finalised.
inline constexpr const char* shader_symbol = "shader";

/// What run-time compilation asks of a Builder.
class Compiler {
 public:
  virtual ~Compiler() = default;

  /// The message of an `invalid_model` error is the whole log.
  virtual Compiled compile(const Compilation& compilation) const = 0;

  /// Throws an `invalid_model` error unless `words` are valid for Vulkan.
  virtual void validate(std::span<const uint32_t> words) const = 0;

  /// Validates too. Gives the image of module/finalized.h.
  virtual Bytes finalize(std::span<const uint32_t> words, const std::string& entry_point,
                         const target::Target& target) const = 0;
};

}  // namespace anyshape::runtime::rtc
