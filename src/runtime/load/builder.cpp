#include "runtime/load/builder.h"

#include <map>

#include "base/error.h"
#include "base/hash.h"
#include "base/os/files.h"
#include "base/os/machine.h"
#include "base/os/threads.h"
#include "base/version.h"
#include "module/elf.h"

namespace anyshape::runtime {
namespace {

class LibraryBuilder final : public Builder {
 public:
  explicit LibraryBuilder(std::string path) : path_(std::move(path)), identity_(build_id(path_)) {}

  const char* release() const override { return version(); }
  std::string identity() const override { return identity_; }

  module::Module compile(const Source& onnx, const module::CompileOptions& options,
                         std::span<const target::Target> targets, bool keep_graph,
                         Watcher* watcher) const override {
    return loaded().compile(onnx, options, targets, keep_graph, watcher);
  }

  module::Plan requirements(const Source& onnx, const module::CompileOptions& options,
                            Watcher* watcher) const override {
    return loaded().requirements(onnx, options, watcher);
  }

  Bytes finalize(const module::Program& portable, const target::Target& target,
                 Watcher* watcher) const override {
    return loaded().finalize(portable, target, watcher);
  }

  const rtc::Compiler& kernel_compiler() const override { return loaded().kernel_compiler(); }

 private:
  const Builder& loaded() const {
    using Entry = const Builder* (*)();
    const auto entry = reinterpret_cast<Entry>(os::load_symbol(path_, "anyshape_compiler"));
    const os::ForkDelay while_initialising;
    const Builder& builder = *entry();
    if (std::string_view(builder.release()) != release() || builder.identity() != identity_) {
      fail(ErrorCode::unsupported, "'{}' was replaced after this process started; start it again",
           path_);
    }
    return builder;
  }

  std::string path_;
  std::string identity_;
};

}  // namespace

module::Plan Builder::requirements(const Source& /*onnx*/,
                                   const module::CompileOptions& /*options*/,
                                   Watcher* /*watcher*/) const {
  fail(ErrorCode::unsupported, "this builder cannot tell what a model requires");
}

const rtc::Compiler& Builder::kernel_compiler() const {
  fail(ErrorCode::unsupported, "this builder does not compile kernels");
}

std::string build_id(const std::string& file) {
  try {
    const auto note =
        module::elf::find_section(os::map_file(file, ErrorCode::unsupported), ".note.gnu.build-id");
    return note ? hash_text(note->text()).text() : "";
  } catch (const Error&) {
    return "";
  }
}

const Builder* builder_in_library(const std::string& path) {
  if (!os::exists(path)) return nullptr;
  // Never destroyed, since a thread may still be compiling when the process exits.
  static auto& builders = *new std::map<std::string, LibraryBuilder>;
  LibraryBuilder builder(path);
  const std::lock_guard lock(os::fork_safe_mutex());
  return &builders.try_emplace(path, std::move(builder)).first->second;
}

}  // namespace anyshape::runtime
