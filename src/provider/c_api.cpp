// The plug-in's two entry points, and the tables of functions that ONNX Runtime gets from them.

#include <fmt/format.h>

#include <algorithm>
#include <memory>

#include "base/failure.h"
#include "base/os/stack.h"

#include "base/version.h"
#include "provider/compiled_part.h"
#include "provider/partition.h"
#include "provider/settings.h"

namespace anyshape::provider {
namespace {

constexpr const char* name = "AnyshapeExecutionProvider";

// No exception may reach ONNX Runtime.
template <typename Work>
ort::Status* guarded(const Work& work) noexcept {
  try {
    os::with_ample_stack(work);
    return nullptr;
  } catch (...) {
    const Error error = current_failure();
    const bool is_callers = error.code() == ErrorCode::invalid_input;
    return ort::create_status(is_callers ? ort::Code::invalid_argument : ort::Code::fail,
                              fmt::format("Anyshape: {}", error.what()).c_str());
  }
}

std::unique_ptr<CompiledPart> kernel_for(const ort::Graph* graph, const ort::Node* fused,
                                         const runtime::Options& options) {
  auto kernel = std::make_unique<CompiledPart>(graph, fused, options);
  kernel->create_state = [](ort::Kernel*, void*, void** state) -> ort::Status* {
    *state = nullptr;
    return nullptr;
  };
  kernel->compute = [](ort::Kernel* self, void*, ort::KernelContext* context) {
    return guarded([&] { static_cast<CompiledPart*>(self)->run(context); });
  };
  kernel->release_state = [](ort::Kernel*, void*) {};
  return kernel;
}

/// One session's.
class Provider : public ort::Provider {
 public:
  Provider(runtime::Options options, const ort::Logger* logger)
      : ort::Provider{}, options_(std::move(options)), logger_(logger) {
    get_name = [](const ort::Provider*) { return name; };
    get_capability = [](ort::Provider* self, const ort::Graph* graph, ort::SupportInfo* claims) {
      return guarded([&] { static_cast<Provider*>(self)->claim(graph, claims); });
    };
    compile = [](ort::Provider* self, const ort::Graph** graphs, const ort::Node** fused,
                 size_t count, ort::Kernel** kernels, ort::Node**) {
      return guarded([&] {
        std::vector<std::unique_ptr<CompiledPart>> made(count);
        for (size_t i = 0; i < count; ++i) {
          made[i] = kernel_for(graphs[i], fused[i], static_cast<Provider*>(self)->options_);
        }
        for (size_t i = 0; i < count; ++i) kernels[i] = made[i].release();
      });
    };
    release_kernels = [](ort::Provider*, ort::Kernel** kernels, size_t count) {
      for (size_t i = 0; i < count; ++i) delete static_cast<CompiledPart*>(kernels[i]);
    };
  }

 private:
  // The body of an If or a Loop is claimed with its node, or not at all.
  void claim(const ort::Graph* graph, ort::SupportInfo* claims) const {
    if (ort::parent_node(graph) != nullptr) return;
    const Partition found = partition(graph);
    size_t nodes = 0;
    for (const Part& part : found.parts) {
      constexpr ort::FusionOptions fusion;
      ort::check(ort::fuse_nodes(claims, part.nodes.data(), part.nodes.size(), &fusion));
      nodes += part.nodes.size();
    }
    const std::string message = fmt::format(
        "Anyshape runs {} of {} nodes, in {} part{}{}{}", nodes, ort::graph_nodes(graph).size(),
        found.parts.size(), found.parts.size() == 1 ? "" : "s", found.reasons.empty() ? "" : ": ",
        fmt::join(found.reasons, "; "));
    ort::check(ort::log(logger_,
                        found.reasons.empty() ? ort::Severity::info : ort::Severity::warning,
                        message.c_str(), "anyshape", 0, name));
  }

  runtime::Options options_;
  const ort::Logger* logger_;
};

// Tensors arrive in the CPU's memory, whichever device computes.
ort::Status* get_devices(ort::Factory* factory, const ort::HardwareDevice* const* hardware,
                         size_t hardware_count, ort::Device** devices, size_t room, size_t* count) {
  *count = 0;
  for (size_t i = 0; i < hardware_count && room > 0; ++i) {
    if (ort::hardware_kind(hardware[i]) != ort::HardwareKind::cpu) continue;
    ort::Status* status = ort::create_device(factory, hardware[i], nullptr, nullptr, devices);
    *count = status == nullptr ? 1 : 0;
    return status;
  }
  return nullptr;
}

ort::Factory make_factory() {
  return {
      .get_name = [](const ort::Factory*) { return name; },
      .get_vendor = [](const ort::Factory*) { return "Anyshape"; },
      .get_devices = get_devices,
      .create_provider =
          [](ort::Factory*, const ort::HardwareDevice* const*, const ort::Pairs* const*, size_t,
             const ort::SessionOptions* session, const ort::Logger* logger, ort::Provider** made) {
            return guarded([&] { *made = new Provider(options_of(session), logger); });
          },
      .release_provider = [](ort::Factory*,
                             ort::Provider* self) { delete static_cast<Provider*>(self); },
      .get_vendor_id = [](const ort::Factory*) { return 0U; },
      .get_version = [](const ort::Factory*) { return version(); },
      .create_allocator = [](ort::Factory*, const void*, const ort::Pairs*,
                             void** allocator) -> ort::Status* {
        *allocator = nullptr;
        return nullptr;
      },
      .release_allocator = [](ort::Factory*, void*) {},
      .create_data_transfer = [](ort::Factory*, void** transfer) -> ort::Status* {
        *transfer = nullptr;
        return nullptr;
      },
      .is_stream_aware = [](const ort::Factory*) { return false; }};
}

}  // namespace
}  // namespace anyshape::provider

namespace ort = anyshape::provider::ort;

// NOLINTBEGIN(readability-identifier-naming): ONNX Runtime looks for these names.

extern "C" [[gnu::visibility("default")]] ort::Status* CreateEpFactories(
    const char* /*registered_name*/, const ort::ApiBase* base, const ort::Logger* /*logger*/,
    ort::Factory** factories, size_t room, size_t* count) {
  ort::api = base->get_api(ort::api_version);
  if (ort::api == nullptr) {
    ort::api = base->get_api(1);
    return ort::create_status(ort::Code::not_implemented,
                              "Anyshape needs ONNX Runtime 1.23 or later");
  }
  ort::provider_api = ort::get_provider_api();
  *count = std::min<size_t>(room, 1);
  // It is never freed, since a session that outlives the registration still calls it.
  static ort::Factory factory = anyshape::provider::make_factory();
  if (room > 0) factories[0] = &factory;
  return nullptr;
}

extern "C" [[gnu::visibility("default")]] ort::Status* ReleaseEpFactory(ort::Factory* /*factory*/) {
  return nullptr;
}

// NOLINTEND(readability-identifier-naming)
