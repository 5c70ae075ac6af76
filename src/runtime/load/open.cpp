#include "runtime/load/open.h"

#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "base/os/files.h"
#include "base/os/memory.h"
#include "base/progress.h"
#include "base/text.h"
#include "module/manifest.h"
#include "module/verify.h"
#include "runtime/load/cache.h"
#include "runtime/load/choice.h"
#include "runtime/load/finalize.h"
#include "runtime/load/known_answer.h"
#include "runtime/load/recompilation.h"
#include "runtime/load/weights.h"

namespace anyshape::runtime {
namespace {

[[noreturn]] void refuse_to_compile(const Choice& choice, const Options& options) {
  fail(ErrorCode::unsupported, "{}, but {}; run `{}` ahead of time", choice.reason,
       options.allow_compile ? "there is no compiler" : "compiling is not allowed", choice.remedy);
}

Request request_of(const Options& options) {
  Request request = request_of_device(options.device);
  request.may_compile = options.builder != nullptr && options.allow_compile;
  return request;
}

// The module of a choice that needs no graph.
module::Module with_code(Choice choice, const target::Target& machine, const Options& options) {
  if (choice.ready) return std::move(*choice.ready);
  if (!choice.portable || options.builder == nullptr ||
      !finalize(choice.portable->programs[0].program, finalized_for(machine), *options.builder,
                options.allow_compile)) {
    refuse_to_compile(choice, options);
  }
  return std::move(*choice.portable);
}

module::Module compile(const Builder& builder, const Compilable& what,
                       std::span<const target::Target> targets, bool keep_graph) {
  module::Module module =
      builder.compile(what.onnx, what.options, targets, keep_graph, current_watcher());
  for (const module::StoredProgram& stored : module.programs) module::verify(stored.program);
  os::release_pages(what.onnx.bytes);
  os::trim_heap();
  return module;
}

// A GPU takes the weights as they are. So a stripped file with code for one holds them only in that
// form, and any other holds them packed, for processes to share.
bool packs_ahead(const Options& options) {
  return options.strip && !options.targets.empty() &&
         std::ranges::none_of(options.targets, [](const std::string& name) {
           return name != "cpu" && target::parse_target(name).is_gpu();
         });
}

// Reads a module that will be written again, and so refuses one of which any program would be lost.
module::Module read_whole_module(const Source& source) {
  if (!module::is_module(source.bytes)) {
    fail(ErrorCode::invalid_model, "only a module can be finalised; `anyshape compile` writes one");
  }
  module::Module module = module::read_module(source.bytes);
  const std::vector<std::string> offered = module::offered_targets(source.bytes);
  if (offered.size() != module.programs.size()) {
    fail(ErrorCode::unsupported,
         "the module has code for {}, not all of which this release can keep", join(offered));
  }
  module.cache_key.clear();
  return module;
}

std::optional<CacheEntry> cache_entry(const Source& source, const module::CompileOptions& options,
                                      const target::Target& target, const Builder& builder) {
  // A model that is only in memory may be a secret, which must not reach a disk.
  if (source.files == nullptr || !source.files->model().has_name()) return std::nullopt;
  const std::string compiler = builder.identity();
  const std::string folder = compiler.empty() ? "" : default_cache_folder();
  if (folder.empty()) return std::nullopt;
  // The one variable that changes what the compiler makes.
  const char* tiles = std::getenv("ANYSHAPE_GPU_TILES");
  return CacheEntry(folder, source.files, options, target,
                    compiler + (tiles == nullptr ? "" : tiles));
}

// Null if the program has matrix instructions, and the device fails their test.
std::unique_ptr<Model> load_or_compile(const Source& source, const Request& request,
                                       const std::shared_ptr<Device>& device,
                                       const Options& options) {
  const target::Target& target = request.machine;
  Choice choice = choose(source, request, options.compile);
  const bool may_separate = options.builder != nullptr && !choice.is_stripped &&
                            options.compile.separate_dimensions.empty();
  Options sharing = options;
  if (!sharing.shared_limit) {
    sharing.shared_limit = std::make_shared<MemoryLimit>(options.memory_limit);
  }
  const auto load = [&](module::Module module) -> std::unique_ptr<Model> {
    if (!passes_known_answer_test(module.programs.at(0).program, device)) return nullptr;
    auto model =
        std::make_unique<Model>(std::move(module.signature), std::move(module.programs.at(0)),
                                device, sharing.shared_limit);
    if (may_separate && !reused_names(model->signature()).empty()) {
      model->fall_back_on(std::make_unique<Recompiler>(source, sharing, model->signature()));
    }
    return model;
  };
  if (!choice.graph) return load(with_code(std::move(choice), target, options));

  Compilable& graph = *choice.graph;
  if (options.builder == nullptr) refuse_to_compile(choice, options);
  std::optional<CacheEntry> entry = cache_entry(source, graph.options, target, *options.builder);
  if (entry) {
    if (auto cached = options.allow_compile ? entry->load_or_claim() : entry->load()) {
      // On huge pages, as if just prepared, so that a warm start runs as fast as a cold one.
      auto& prepared = cached->programs[0].prepared;
      if (prepared && device->is_host() && !options.share_weights) gather(*prepared, SIZE_MAX);
      return load(std::move(*cached));
    }
  }

  if (!options.allow_compile) refuse_to_compile(choice, options);
  if (entry) graph.onnx.code_folder = entry->folder();
  module::Module compiled = compile(*options.builder, graph, {&target, 1}, false);
  if (!passes_known_answer_test(compiled.programs.at(0).program, device)) {
    // The next opening finds the verdict by this program, without compiling it again.
    source.verify();
    if (entry) entry->store(compiled);
    return nullptr;
  }
  auto model = load(std::move(compiled));
  source.verify();
  if (entry) entry->store({.signature = model->signature(), .programs = {model->stored()}});
  if (entry && options.share_weights && device->is_host()) {
    if (std::optional<module::Module> stored = entry->load()) model = load(std::move(*stored));
  }
  os::release_pages(source.bytes);
  return model;
}

std::unique_ptr<Model> load_or_compile(const Source& source, const Options& options) {
  Request request = request_of(options);
  const std::shared_ptr<Device> device = open_device(options.device, options.threads);
  if (auto model = load_or_compile(source, request, device, options)) return model;
  request.machine = without_matrices(request.machine);
  try {
    return load_or_compile(source, request, device, options);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::unsupported) throw;
    fail(error.code(), "device '{}' failed the test of its matrix instructions: {}", device->name(),
         error.what());
  }
}

}  // namespace

void require_trust(const Source& source, const Options& options) {
  if (options.builder == nullptr || options.trusted || !module::is_module(source.bytes)) return;
  const std::string path = source.files == nullptr ? "" : source.files->model().path();
  if (path.ends_with(".anyshape")) return;
  fail(ErrorCode::invalid_model,
       "{} no ONNX model but native code, such as a module. If you trust it, {}, or pass "
       "trusted=True (--trusted; in C, anyshape_options_set_trusted)",
       path.empty() ? "these bytes are" : "'" + path + "' is",
       path.empty() ? "open it from a file NAME.anyshape" : "rename it to NAME.anyshape");
}

std::vector<target::Target> targets_of_file(const Options& options) {
  const bool packs = packs_ahead(options);
  std::vector<target::Target> targets;
  const auto add = [&](const target::Target& target) {
    if (std::ranges::count(targets, target.name, &target::Target::name) > 0) return;
    if (packs && !target::runs_on_host(target)) {
      fail(ErrorCode::unsupported,
           "cannot strip for {}: its weights are packed by its own code, which this machine cannot "
           "run; strip on a machine that can, or do not strip",
           target.name);
    }
    targets.push_back(target);
  };
  const std::vector<std::string> fallback{"cpu", "spirv"};
  for (const std::string& name : options.targets.empty() ? fallback : options.targets) {
    if (name != "cpu") {
      add(target::parse_target(name));
      continue;
    }
    std::ranges::for_each(packs ? targets_of_device("cpu") : target::host_architecture_targets(),
                          add);
  }
  return targets;
}

Compilable compilable(const Source& source, const module::CompileOptions& options) {
  if (!module::is_module(source.bytes)) return {source, options};
  const module::Module module = module::read_module(source.bytes);
  if (!module.graph) {
    fail(ErrorCode::unsupported, "the module is stripped, so it has no graph; give the ONNX model");
  }
  return graph_of(*module.graph, options);
}

module::Module program_for(const Source& source, const std::optional<target::Target>& target,
                           const Options& options) {
  require_trust(source, options);
  const Request request = target ? Request{*target, true} : request_of(options);
  Choice choice = choose(source, request, options.compile);
  if (!choice.graph) return with_code(std::move(choice), request.machine, options);
  if (options.builder == nullptr) refuse_to_compile(choice, options);
  return compile(*options.builder, *choice.graph, {&request.machine, 1}, false);
}

std::unique_ptr<Model> open_model(const Source& source, const Options& options) {
  source.require_unchanged();
  require_trust(source, options);
  try {
    return load_or_compile(source, options);
  } catch (const Error& error) {
    // The damage may be in the cache's copy, and not in the caller's file.
    if (error.code() == ErrorCode::invalid_model) source.verify();
    throw;
  }
}

std::vector<target::Target> compile_to_file(const Source& source, const std::string& path,
                                            const Options& options) {
  require_trust(source, options);
  source.refuse_to_replace(path);
  std::vector<target::Target> targets = targets_of_file(options);
  if (options.builder == nullptr) fail(ErrorCode::unsupported, "there is no compiler");
  module::Module module =
      compile(*options.builder, compilable(source, options.compile), targets, !options.strip);
  source.refuse_to_replace(path);  // Compiling has opened the external data.
  if (packs_ahead(options)) {
    const std::shared_ptr<Device> host = open_device("cpu", options.threads);
    for (module::StoredProgram& stored : module.programs) {
      prepare(stored, *host, *host->load(stored.program));
    }
  }
  module::write_module(module, path);
  return targets;
}

std::vector<target::Target> finalize_to_file(const Source& source, const std::string& path,
                                             const Options& options) {
  require_trust(source, options);
  module::Module module = read_whole_module(source);
  if (options.builder == nullptr) fail(ErrorCode::unsupported, "there is no compiler");
  for (target::Target target : targets_of_file(options)) {
    const auto has = [&](const auto& is_wanted) {
      return std::ranges::any_of(module.programs, [&](const module::StoredProgram& stored) {
        return is_wanted(stored.program.target);
      });
    };
    if (target.is_cpu() && is_spirv_forced()) target = finalized_for(target);
    if (!target.is_gpu() && !module.graph) {
      if (has([&](const auto& code) { return !code.is_gpu() && runs_on(code, target); })) continue;
      target = finalized_for(target);
    }
    if (has([&](const auto& code) { return code.name == target.name; })) continue;
    Choice choice = choose(source, {target, true}, {});
    const module::Module made = choice.graph
                                    ? compile(*options.builder, *choice.graph, {&target, 1}, false)
                                    : with_code(std::move(choice), target, options);
    module.programs.push_back(made.programs.at(0));
  }
  module::write_module(module, path);
  std::vector<target::Target> targets;
  targets.reserve(module.programs.size());
  for (const auto& stored : module.programs) targets.push_back(stored.program.target);
  return targets;
}

}  // namespace anyshape::runtime
