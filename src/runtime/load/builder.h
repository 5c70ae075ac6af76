#pragma once

#include <span>
#include <string>

#include "module/module.h"
#include "runtime/load/source.h"

namespace anyshape {
class Watcher;
}

namespace anyshape::runtime {

namespace rtc {
class Compiler;
}

/// What the runtime asks of a compiler, if its caller gives it one.
class Builder {
 public:
  virtual ~Builder() = default;

  /// The release that it belongs to. This stays first, so that any release can ask it.
  virtual const char* release() const = 0;

  /// Changes whenever the compiler's code does. Empty if that is unknown, which disables the cache.
  virtual std::string identity() const = 0;

  /// One program for each of `targets`. `watcher` is the calling thread's (base/progress.h).
  virtual module::Module compile(const Source& onnx, const module::CompileOptions& options,
                                 std::span<const target::Target> targets, bool keep_graph,
                                 Watcher* watcher) const = 0;

  /// What the operators require of the inputs, as a Plan with only inputs and checks. It is far
  /// quicker than compiling. By default it throws an `unsupported` error.
  virtual module::Plan requirements(const Source& onnx, const module::CompileOptions& options,
                                    Watcher* watcher) const;

  /// The image of a `spirv` program for `target`, as module/finalized.h describes it.
  virtual Bytes finalize(const module::Program& portable, const target::Target& target,
                         Watcher* watcher) const = 0;

  /// For run-time compilation. Throws an `unsupported` error if there is none.
  virtual const rtc::Compiler& kernel_compiler() const;
};

/// The build ID that the linker gave a program or library. Empty if it has none.
std::string build_id(const std::string& file);

/// The Builder in the compiler's library at `path`, or null if there is no such file. The library,
/// and LLVM with it, is loaded only when something has to be compiled. It lasts as long as the
/// process.
const Builder* builder_in_library(const std::string& path);

}  // namespace anyshape::runtime
