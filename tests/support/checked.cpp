#include "support/checked.h"
#include "module/compute_units.h"

#include <algorithm>
#include <optional>

#include "base/error.h"
#include "base/text.h"
#include "interpreter/interpret.h"
#include "spirv/compile.h"
#include "support/on_vulkan.h"
#include "support/oracle.h"
#include "support/run_model.h"
#include "tensor/eval/evaluate.h"

namespace anyshape::testing {
namespace {

void play_call(const kernel::Kernel& kernel, const Trace::Call& call,
               std::span<kernel::DeviceBlock> blocks, int lanes) {
  kernel::Dispatch dispatch{.scalars = call.scalars,
                            .tasks = call.tasks,
                            .workgroup_bytes = call.scratch_bytes,
                            .lanes = lanes};
  for (const Trace::Address& address : call.addresses) {
    dispatch.addresses.push_back({&blocks[address.block], address.byte_offset, address.first_byte,
                                  address.end_byte, address.is_written});
  }
  const kernel::Outcome outcome = kernel::interpret(kernel, dispatch);
  if (outcome.fault.site != 0) {
    internal_error("kernel '{}' reports the bad index {}", kernel.name, outcome.fault.index);
  }
  if (outcome.iterations > call.iterations) {
    internal_error("kernel '{}' takes {} iterations, but declares {}", kernel.name,
                   outcome.iterations, call.iterations);
  }
}

std::vector<module::DeclaredTensor> declarations(const std::vector<module::Port>& ports) {
  std::vector<module::DeclaredTensor> tensors;
  tensors.reserve(ports.size());
  for (const module::Port& port : ports) {
    tensors.push_back(
        {port.name, port.type, std::vector<module::DeclaredDimension>(port.shape.size())});
  }
  return tensors;
}

/// Compiles and loads the program at its first run.
class OnVulkan {
 public:
  explicit OnVulkan(const compiler::PlannedProgram& planned) : planned_(planned) {}

  std::vector<Array> run(std::span<const Array> arrays) {
    const module::Plan& plan = planned_.program.run;
    if (!model_) {
      module::Program program = planned_.program;
      spirv::Image image = spirv::compile_kernels(planned_.kernels);
      program.kernels = std::move(image.kernels);
      program.image = std::move(image.bytes);
      const std::shared_ptr<runtime::Device> device = device_for(program);
      model_.emplace(module::Signature{declarations(plan.inputs), declarations(plan.outputs)},
                     module::StoredProgram{std::move(program)}, device);
    }
    return run_model(*model_, arrays);
  }

 private:
  const compiler::PlannedProgram& planned_;
  std::optional<runtime::Model> model_;
};

}  // namespace

void play_checked(std::span<const kernel::Kernel> kernels, Trace& trace, int lanes) {
  std::vector<kernel::DeviceBlock> blocks;
  blocks.reserve(trace.blocks.size());
  for (Trace::Block& block : trace.blocks) {
    blocks.push_back({block.bytes, std::vector<bool>(block.bytes.size(), block.is_read_only)});
  }
  for (const Trace::Call& call : trace.calls) play_call(kernels[call.kernel], call, blocks, lanes);
  for (size_t output = 0; output < trace.outputs.size(); ++output) {
    const std::vector<bool>& is_written = blocks[trace.outputs[output].block].is_written;
    const auto gap = std::find(is_written.begin(), is_written.end(), false);
    if (gap != is_written.end()) {
      internal_error("byte {} of output {} is never written", gap - is_written.begin(), output);
    }
  }
}

std::string difference_on_gpu(const compiler::PlannedProgram& planned,
                              const tensor::Function& function,
                              std::span<const std::vector<Array>> input_sets,
                              const GpuChecks& checks) {
  const bool is_flat = planned.program.run.steps.empty();
  if (!is_flat && !checks.on_vulkan) return "the interpreter cannot play a Plan with control flow";
  OnVulkan vulkan(planned);
  for (const std::vector<Array>& inputs : input_sets) {
    const std::vector<Array> expected = tensor::evaluate(function, inputs);
    std::string place;
    std::string found;
    try {
      for (const int lanes : is_flat ? checks.lanes : std::vector<int>{}) {
        place = fmt::format("with {} lanes", lanes);
        Trace trace = trace_program(planned.program, inputs, module::nominal_compute_units);
        play_checked(planned.kernels, trace, lanes);
        found = difference(trace.output_arrays(), expected, checks.tolerance);
        if (!found.empty()) break;
      }
      if (found.empty() && checks.on_vulkan) {
        place = "on Vulkan";
        found = difference(vulkan.run(inputs), expected, checks.tolerance);
      }
    } catch (const Error& error) {
      found = error.what();
    }
    if (found.empty()) continue;
    const auto shape_of = [](const Array& input) { return sizes_text(input.shape); };
    return fmt::format("at {} {}, {}", join(inputs, shape_of), place, found);
  }
  return "";
}

std::string difference_on_gpu(const tensor::Function& function,
                              std::span<const std::vector<Array>> input_sets,
                              const GpuChecks& checks) {
  tensor::Function optimized = function;
  compiler::optimize(optimized);
  return difference_on_gpu(
      compiler::plan_program(std::move(optimized), target::parse_target("spirv")), function,
      input_sets, checks);
}

std::vector<std::vector<Array>> random_input_sets(const tensor::Function& function, Random& random,
                                                  int count) {
  std::vector<sym::Values> tried;
  std::vector<std::vector<Array>> sets;
  for (int set = 0; set < count; ++set) {
    const auto sizes = random_sizes(function, random);
    if (!sizes || std::count(tried.begin(), tried.end(), *sizes) > 0) continue;
    tried.push_back(*sizes);
    sets.push_back(random_inputs(function, *sizes, random));
  }
  return sets;
}

}  // namespace anyshape::testing
