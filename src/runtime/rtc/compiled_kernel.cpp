#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "module/manifest.h"
#include "runtime/load/choice.h"
#include "runtime/rtc/kernel.h"

namespace anyshape::runtime::rtc {
namespace {

class CompiledKernel final : public Kernel {
 public:
  explicit CompiledKernel(std::unique_ptr<Model> model)
      : Kernel(model->signature().graph_name), model_(std::move(model)) {}

  void launch(Arguments arguments) const override {
    if (arguments.grid || !arguments.push_constants.empty()) {
      fail(ErrorCode::invalid_input,
           "kernel '{}' is no shader: it takes neither a grid nor push constants", name());
    }
    const module::Plan& plan = model_->stored().program.run;
    std::vector<Tensor>& tensors = arguments.tensors;
    if (tensors.size() != plan.inputs.size() + plan.outputs.size()) {
      const auto name_of = [](const module::Port& port) { return port.name; };
      fail(ErrorCode::invalid_input, "kernel '{}' takes {} tensors, ({}) -> {}, but is given {}",
           name(), plan.inputs.size() + plan.outputs.size(), join(plan.inputs, name_of),
           join(plan.outputs, name_of), tensors.size());
    }
    std::vector<Input> inputs;
    std::vector<Destination> destinations;
    for (size_t i = 0; i < tensors.size(); ++i) {
      if (i < plan.inputs.size()) {
        inputs.push_back(input_of(plan.inputs[i].name, tensors[i]));
      } else {
        destinations.push_back({.tensor = &tensors[i]});
      }
    }
    model_->run(inputs, {.destinations = destinations});
  }

 private:
  std::unique_ptr<Model> model_;
};

}  // namespace

std::unique_ptr<Kernel> load_compiled_kernel(const Bytes& module, const Options& options) {
  // The target is checked here, because open_model's error would advise compiling an ONNX model.
  const module::Module contents = module::read_module(module);
  const target::Target machine = request_of_device(options.device).machine;
  const auto is_usable = [&](const module::StoredProgram& stored) {
    return stored.program.target.is_portable() || runs_on(stored.program.target, machine);
  };
  if (!contents.graph && std::ranges::none_of(contents.programs, is_usable)) {
    fail(ErrorCode::unsupported,
         "kernel '{}' has code for {}, but device '{}' needs {}; add one with --offload-arch",
         contents.signature.graph_name, join(module::offered_targets(module)), options.device,
         what_runs_on(machine));
  }
  Options trusting = options;
  trusting.trusted = true;  // The caller gave it as code.
  return std::make_unique<CompiledKernel>(open_model({module}, trusting));
}

}  // namespace anyshape::runtime::rtc
