#include "runtime/load/choice.h"

#include <algorithm>
#include <tuple>

#include "base/error.h"
#include "base/os/machine.h"
#include "base/text.h"
#include "module/manifest.h"
#include "target/target.h"

namespace anyshape::runtime {
namespace {

bool is_taken(const target::Target& code, const Request& request) {
  const target::Target& machine = request.machine;
  if (request.is_exact) return code.name == machine.name;
  if (!runs_on(code, machine)) return false;
  if (!is_spirv_forced() || code.is_portable()) return true;
  return code.is_cpu() && code.is_finalized;
}

// Ranks the programs that a machine can take. A GPU's first are those with matrices. A CPU's are
// those with CPU schedules, by vector width.
std::tuple<bool, bool, int, size_t> merit(const target::Target& code) {
  return {code.matrices.has_value(), !code.is_finalized, code.machine.vector_bytes,
          code.features.size()};
}

bool can_be_finalized(const target::Target& code, const target::Target& machine) {
  return code.is_portable() && (!code.matrices || code.matrices == machine.matrices);
}

template <typename Accepts>
std::optional<module::Module> best_of(const module::Module& module, const Accepts& accepts) {
  const module::StoredProgram* best = nullptr;
  for (const module::StoredProgram& stored : module.programs) {
    const target::Target& code = stored.program.target;
    if (accepts(code) && (best == nullptr || merit(code) > merit(best->program.target))) {
      best = &stored;
    }
  }
  if (best == nullptr) return std::nullopt;
  return module::Module{.signature = module.signature, .programs = {*best}};
}

// Whether compiling `graph` for `machine` may give better products than the portable `program` has.
// Only those of 16-bit floats are scheduled for a GPU's own matrices and Machine.
bool gains_by_compiling(const module::Graph& graph, const module::Program& program,
                        const target::Target& machine) {
  const auto has_halves = [](const std::vector<module::Port>& ports) {
    return std::ranges::any_of(ports, is_16_bit_float, &module::Port::type);
  };
  return machine.matrices && program.target.is_portable() && program.target.name != machine.name &&
         (graph.options.precision != module::Precision::fp32 ||
          has_halves(program.prepare.outputs) || has_halves(program.run.inputs));
}

std::string what_is_needed(const Request& request) {
  const target::Target& machine = request.machine;
  if (request.is_exact) return machine.name + " is needed";
  if (is_spirv_forced()) return "ANYSHAPE_FORCE_SPIRV asks for spirv";
  return "the device needs " + what_runs_on(machine);
}

}  // namespace

bool is_spirv_forced() { return os::is_switched_on("ANYSHAPE_FORCE_SPIRV"); }

Request request_of_device(std::string_view device) {
  if (!is_spirv_forced()) return {best_target_of_device(device)};
  const target::Target machine = targets_of_device(device).front();
  return {machine.is_cpu() ? finalized_for(target::host_target()) : without_matrices(machine)};
}

Compilable graph_of(const module::Graph& graph, const module::CompileOptions& added) {
  return {source_of(graph), merge(graph.options, added)};
}

Choice choose(const Source& source, const Request& request, const module::CompileOptions& options) {
  const target::Target& machine = request.machine;
  Choice choice{.remedy = "anyshape compile MODEL -o OUT --target " + machine.name};
  if (!module::is_module(source.bytes)) {
    choice.graph = {source, options};
    choice.reason = "an ONNX model has to be compiled";
    return choice;
  }
  const module::Module module = module::read_module(source.bytes);
  choice.is_stripped = !module.graph;
  const auto gains = [&](const module::Module& chosen) {
    return module.graph && gains_by_compiling(*module.graph, chosen.programs[0].program, machine);
  };
  if (needs_recompilation(module.graph ? module.graph->options : module::CompileOptions(),
                          options)) {
    choice.reason = "compile options cannot be applied to compiled code";
  } else {
    choice.ready = best_of(module, [&](const auto& code) { return is_taken(code, request); });
    if (choice.ready && request.may_compile && gains(*choice.ready)) {
      return {.graph = graph_of(*module.graph, options)};
    }
    if (choice.ready) return choice;
    if (machine.is_finalized || (machine.is_cpu() && !request.is_exact)) {
      choice.portable =
          best_of(module, [&](const auto& code) { return can_be_finalized(code, machine); });
    }
    const std::string offered = join(module::offered_targets(source.bytes));
    choice.reason =
        choice.portable
            ? fmt::format("the module has code for {}, and none yet for {}", offered, machine.name)
            : fmt::format("the module has code for {}, but {}", offered, what_is_needed(request));
    if (choice.portable) choice.remedy = "anyshape finalize MODULE -o OUT --target " + machine.name;
  }
  if (module.graph && (!choice.portable || !machine.is_finalized || gains(*choice.portable))) {
    choice.graph = graph_of(*module.graph, options);
    choice.portable.reset();
  }
  if (!choice.graph && !choice.portable) {
    fail(ErrorCode::unsupported,
         "{}, and the module is stripped; run `anyshape compile --target {}` on the ONNX model",
         choice.reason, machine.name);
  }
  return choice;
}

}  // namespace anyshape::runtime
