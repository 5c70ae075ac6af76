#include "support/on_vulkan.h"

#include "base/os/machine.h"
#include "ir_text/parse_kernel.h"
#include "kernel/text.h"
#include "kernel/workgroup.h"
#include "native/finalize/finalize.h"
#include "runtime/devices/devices.h"
#include "runtime/devices/vulkan/device.h"
#include "runtime/devices/vulkan/settings.h"
#include "runtime/model.h"
#include "spirv/compile.h"

namespace anyshape::testing {
namespace {

using kernel::Kernel;
using kernel::Statement;
using module::BufferKind;

// A Plan cannot write its inputs, so an argument that is written starts as a copy of one.
constexpr std::string_view copy_text =
    R"(kernel copy_bytes(from: device u8, to: device u8; n in [0, 2000000000]) threads 128 {
  for block in (n + 127)/128 task {
    for t in 128 thread {
      to[128*block + t] = from[128*block + t if 128*block + t < n] if 128*block + t < n
    }
  }
})";

class PlanMaker {
 public:
  void add(const KernelCall& call) {
    kernels_.push_back(call.kernel);
    kernels_.back().name += std::to_string(kernels_.size());
    std::vector<bool> is_written(call.kernel.buffers.size());
    kernel::visit(call.kernel.body, [&](const Statement& statement) {
      if (statement.kind == kernel::StatementKind::store) is_written[statement.buffer] = true;
    });
    std::vector<module::Address> addresses;
    for (const Array& argument : call.arguments) {
      module::Address address = add_port(BufferKind::input, argument);
      if (is_written[addresses.size()]) {
        const module::Address source = address;
        address = add_port(BufferKind::output, argument);
        add_dispatch(0, {source, address}, {static_cast<int64_t>(argument.bytes.size)});
      }
      addresses.push_back(address);
    }
    waiting_.push_back({addresses, call.scalars});
  }

  /// The arguments of all calls, in order.
  std::vector<Array> run() {
    for (int call = 0; call < std::ssize(waiting_); ++call) {
      add_dispatch(call + 1, waiting_[call].addresses, waiting_[call].scalars);
    }
    spirv::Image image = spirv::compile_kernels(kernels_);
    module::Program program{.target = target::parse_target("spirv"),
                            .run = plan_,
                            .kernels = std::move(image.kernels),
                            .image = image.bytes};
    const std::shared_ptr<runtime::Device> device = device_for(program);
    std::vector<runtime::Input> inputs;
    inputs.reserve(arrays_.size());
    for (size_t i = 0; i < arrays_.size(); ++i) {
      inputs.push_back(runtime::Input::of(plan_.inputs[i].name, arrays_[i]));
    }
    const std::vector<Array> outputs = runtime::Model(signature_, {program}, device).run(inputs);
    std::vector<Array> arguments;
    for (const Waiting& call : waiting_) {
      for (const module::Address& address : call.addresses) {
        const int position = plan_.buffers[address.buffer].index;
        arguments.push_back(address.is_written ? outputs[position] : arrays_[position]);
      }
    }
    return arguments;
  }

 private:
  struct Waiting {
    std::vector<module::Address> addresses;
    std::vector<int64_t> scalars;
  };

  module::Address add_port(BufferKind kind, const Array& array) {
    const bool is_input = kind == BufferKind::input;
    std::vector<module::Port>& ports = is_input ? plan_.inputs : plan_.outputs;
    const auto buffer = static_cast<int>(plan_.buffers.size());
    const auto bytes = static_cast<int64_t>(array.bytes.size);
    const std::string name = "port" + std::to_string(buffer);
    plan_.buffers.push_back({kind, static_cast<int>(ports.size()), bytes, MemorySpace::device});
    ports.push_back({name, array.type, {array.shape.begin(), array.shape.end()}});
    module::DeclaredTensor declared{name, array.type};
    for (const int64_t extent : array.shape) declared.shape.push_back({extent});
    (is_input ? signature_.inputs : signature_.outputs).push_back(declared);
    if (is_input) arrays_.push_back(array);
    return {.buffer = buffer, .end_byte = bytes, .is_written = !is_input};
  }

  void add_dispatch(int number, std::vector<module::Address> addresses,
                    const std::vector<int64_t>& scalars) {
    const Kernel& kernel = kernels_[number];
    sym::Values values;
    for (size_t i = 0; i < scalars.size(); ++i) values[kernel.scalars.at(i).name()] = scalars[i];
    const bool has_tasks = !kernel.body.empty() && kernel.body[0].loop == kernel::LoopKind::task;
    module::Dispatch dispatch{
        .kernel = number,
        .addresses = std::move(addresses),
        .scalars = {scalars.begin(), scalars.end()},
        .tasks = has_tasks ? sym::evaluate(kernel.body[0].value, values) : 1,
        .scratch_bytes = 4 * sym::evaluate(kernel::lay_out_workgroup(kernel).words, values),
        .iterations = sym::evaluate(kernel::most_iterations(kernel), values),
        .origins = {kernel.name}};
    constexpr int most_sites = 16;
    for (int site = 0; site < most_sites; ++site) {
      dispatch.index_origins.push_back("site " + std::to_string(site));
    }
    plan_.dispatches.push_back(std::move(dispatch));
  }

  std::vector<Kernel> kernels_{kernel::parse_kernel(copy_text)};
  std::vector<Waiting> waiting_;
  std::vector<Array> arrays_;
  module::Signature signature_;
  module::Plan plan_;
};

}  // namespace

std::shared_ptr<runtime::Device> device_for(module::Program& program) {
  if (os::is_switched_on("ANYSHAPE_FORCE_SPIRV")) {
    program.image = native::finalize(program, target::host_target());
    program.target = target::finalized_for(target::host_target());
    return runtime::open_device("cpu");
  }
  static const auto device = runtime::vulkan::open_device(std::nullopt, {.check = true});
  return device;
}

std::vector<std::vector<Array>> run_together_on_vulkan(std::span<const KernelCall> calls) {
  PlanMaker maker;
  for (const KernelCall& call : calls) maker.add(call);
  const std::vector<Array> all = maker.run();
  std::vector<std::vector<Array>> results;
  auto next = all.begin();
  for (const KernelCall& call : calls) {
    results.emplace_back(next, next + std::ssize(call.arguments));
    next += std::ssize(call.arguments);
  }
  return results;
}

std::vector<Array> run_on_vulkan(const KernelCall& call) {
  return run_together_on_vulkan({&call, 1})[0];
}

}  // namespace anyshape::testing
