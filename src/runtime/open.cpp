#include "runtime/open.h"

#include <algorithm>

#include "base/error.h"
#include "base/os/files.h"
#include "base/os/memory.h"
#include "base/text.h"
#include "module/verify.h"
#include "runtime/cache.h"
#include "runtime/weights.h"

namespace anyshape::runtime {
namespace {

Compilable graph_of(const module::Graph& graph, const module::CompileOptions& added) {
  Compilable result{source_of(graph), added};
  module::CompileOptions own = graph.options;
  result.options.fixed_dimensions.merge(own.fixed_dimensions);
  result.options.constants.merge(own.constants);
  result.options.fast_math = added.fast_math && own.fast_math;
  return result;
}

bool asks_for_more(const module::CompileOptions& options, const module::Module& module) {
  const bool known_strict = module.graph && !module.graph->options.fast_math;
  return !options.fixed_dimensions.empty() || !options.constants.empty() ||
         (!options.fast_math && !known_strict);
}

// Either a module cut down to the program to use, or what to compile one from and why.
struct Choice {
  std::optional<module::Module> ready;
  Compilable compilable;
  std::string reason;
};

Choice choose(const Source& source, std::span<const module::Target> accepted,
              const module::CompileOptions& options) {
  if (!module::is_module(source.bytes)) {
    return {.compilable = {source, options}, .reason = "an ONNX model has to be compiled"};
  }
  module::Module module = module::read_module(source.bytes);
  std::string reason = "compile options cannot be applied to compiled code";
  if (!asks_for_more(options, module)) {
    for (const module::Target& target : accepted) {
      for (module::StoredProgram& stored : module.programs) {
        if (stored.program.target.name != target.name) continue;
        return {module::Module{.signature = std::move(module.signature),
                               .programs = {std::move(stored)}}};
      }
    }
    reason = fmt::format(
        "the module has code for {}, but one of {} is needed",
        join(module.programs, [](const auto& stored) { return stored.program.target.name; }),
        join(accepted, [](const module::Target& target) { return target.name; }));
  }
  if (!module.graph) {
    fail(ErrorCode::unsupported,
         "{}, and the module is stripped; run `anyshape compile --target {}` on the ONNX model",
         reason, accepted[0].name);
  }
  return {.compilable = graph_of(*module.graph, options), .reason = reason};
}

[[noreturn]] void refuse_to_compile(const Choice& choice, const Options& options,
                                    const module::Target& target) {
  fail(ErrorCode::unsupported,
       "{}, but {}; run `anyshape compile MODEL -o OUT --target {}` ahead of time", choice.reason,
       options.allow_compile ? "there is no compiler" : "compiling is not allowed", target.name);
}

module::Module compile(const Builder& builder, const Compilable& what,
                       std::span<const module::Target> targets, bool keep_graph) {
  module::Module module = builder.compile(what.onnx, what.options, targets, keep_graph);
  for (const module::StoredProgram& stored : module.programs) module::verify(stored.program);
  os::release_pages(what.onnx.bytes);
  os::trim_heap();
  return module;
}

std::vector<module::Target> targets_of_file(const Options& options) {
  std::vector<module::Target> targets;
  const auto add = [&](const module::Target& target) {
    if (std::ranges::count(targets, target.name, &module::Target::name) > 0) return;
    if (options.strip && !target.is_gpu() && !module::runs_on_host(target)) {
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
      add(module::parse_target(name));
      continue;
    }
    std::ranges::for_each(
        options.strip ? targets_of_device("cpu") : module::host_architecture_targets(), add);
  }
  return targets;
}

}  // namespace

void check_precision(std::string_view precision) {
  if (precision != "fp32") {
    fail(ErrorCode::unsupported, "precision '{}' is not supported; only 'fp32' is", precision);
  }
}

Compilable compilable(const Source& source, const module::CompileOptions& options) {
  if (!module::is_module(source.bytes)) return {source, options};
  const module::Module module = module::read_module(source.bytes);
  if (!module.graph) {
    fail(ErrorCode::unsupported, "the module is stripped, so it has no graph; give the ONNX model");
  }
  return graph_of(*module.graph, options);
}

module::Module program_for(const Source& source, const std::optional<module::Target>& target,
                           const Options& options) {
  const auto accepted = target ? std::vector{*target} : targets_of_device(options.device);
  Choice choice = choose(source, accepted, options.compile);
  if (choice.ready) return std::move(*choice.ready);
  if (options.builder == nullptr) refuse_to_compile(choice, options, accepted[0]);
  return compile(*options.builder, choice.compilable, {accepted.data(), 1}, false);
}

std::unique_ptr<Model> open_model(const Source& source, const Options& options) {
  const std::vector<module::Target> accepted = targets_of_device(options.device);
  const std::shared_ptr<Device> device = open_device(options.device, options.threads);
  const auto load = [&](module::Module module) {
    return std::make_unique<Model>(std::move(module.signature), std::move(module.programs.at(0)),
                                   device, options.memory_limit);
  };
  Choice choice = choose(source, accepted, options.compile);
  if (choice.ready) return load(std::move(*choice.ready));

  const module::Target& target = accepted[0];
  if (options.builder == nullptr) refuse_to_compile(choice, options, target);
  const std::string folder = default_cache_folder();
  const std::string compiler = options.builder->identity();
  std::optional<CacheEntry> entry;
  if (!folder.empty() && !compiler.empty()) {
    entry.emplace(folder, choice.compilable.onnx, choice.compilable.options, target, compiler);
    if (std::optional<module::Module> cached = entry->load()) {
      // On huge pages, as if just prepared, so that a warm start runs as fast as a cold one.
      auto& prepared = cached->programs[0].prepared;
      if (prepared && device->is_host()) gather(*prepared, SIZE_MAX);
      return load(std::move(*cached));
    }
    choice.compilable.onnx = entry->watched_source();
  }

  if (!options.allow_compile) refuse_to_compile(choice, options, target);
  auto model = load(compile(*options.builder, choice.compilable, {&target, 1}, false));
  if (entry) entry->store({.signature = model->signature(), .programs = {model->stored()}});
  os::release_pages(source.bytes);
  return model;
}

std::vector<module::Target> compile_to_file(const Source& source, const std::string& path,
                                            const Options& options) {
  std::vector<module::Target> targets = targets_of_file(options);
  if (options.builder == nullptr) fail(ErrorCode::unsupported, "there is no compiler");
  module::Module module =
      compile(*options.builder, compilable(source, options.compile), targets, !options.strip);
  if (options.strip) {
    const std::shared_ptr<Device> host = open_device("cpu", options.threads);
    for (module::StoredProgram& stored : module.programs) {
      // A GPU packs its weights when it loads them.
      if (!stored.program.target.is_gpu()) prepare(stored, *host, *host->load(stored.program));
    }
  }
  module::write_module(module, path);
  return targets;
}

}  // namespace anyshape::runtime
