#include "runtime/executor.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/align.h"
#include "base/error.h"
#include "base/os/threads.h"
#include "module/run_symbol.h"
#include "runtime/cpu/device.h"
#include "runtime/player.h"
#include "runtime/recent.h"
#include "runtime/tensor_placer.h"

namespace anyshape::runtime {

using module::BufferKind;

// All that one run in flight writes, other than its outputs.
struct Executor::Workspace {
  std::vector<const Input*> inputs;
  std::vector<uint64_t> input_addresses;
  std::vector<uint64_t> starts;  // Of each buffer.
  std::vector<int64_t> symbol_values;
  Recent<SizedPlan> shapes;
  SizedPlan final_sizes;         // Of the outputs of a Plan with steps,
  std::optional<Player> player;  // which has its arena here.
  // The arena; then, unless the device is the host, its copies of the inputs and outputs.
  DeviceMemory memory;
  DeviceMemory row_major_inputs;        // On the host.
  std::optional<TensorPlacer> tensors;  // During a run that has any.
  std::unique_ptr<Queue> queue;         // Last, so that its commands end before the memory goes.
};

namespace {

bool needs_copy(const Input& input, std::span<const Destination> destinations) {
  if (!is_row_major(input)) return true;
  return std::ranges::any_of(destinations, [&](const Destination& destination) {
    const auto first = reinterpret_cast<uintptr_t>(input.data);
    const auto other = reinterpret_cast<uintptr_t>(destination.data);
    const Tensor* tensor = destination.tensor;
    const bool is_on_host = tensor != nullptr && tensor->device && tensor->device->is_host();
    const Access place =
        is_on_host ? tensor->extent() : Access{other, other + destination.capacity};
    return first < place.end && place.begin < first + byte_count(input.type, input.shape);
  });
}

size_t padded(int64_t bytes) { return align_up<size_t>(bytes, cache_line_bytes); }

bool is_tensor(const RunOptions& options, size_t output) {
  return !options.destinations.empty() && options.destinations[output].tensor != nullptr;
}

bool has_tensors(std::span<const Input> inputs, const RunOptions& options) {
  const auto is_one = [](const auto& port) { return port.tensor != nullptr; };
  return std::ranges::any_of(inputs, is_one) || std::ranges::any_of(options.destinations, is_one);
}

bool stays_on_device(const RunOptions& options, size_t output) {
  return is_tensor(options, output) ||
         (!options.destinations.empty() && options.destinations[output].device_address != 0);
}

bool has_destination(const RunOptions& options, size_t output) {
  return stays_on_device(options, output) ||
         (!options.destinations.empty() && options.destinations[output].data != nullptr);
}

}  // namespace

Executor::Executor(const module::Plan& plan, const module::Signature& signature,
                   const Resources& resources, uint64_t memory_limit)
    : plan_(plan),
      resources_(resources),
      on_host_(resources.device.is_host()),
      memory_limit_(memory_limit),
      sizer_(plan, resources.entries, signature, resources.device.threads()),
      script_(compile_steps(plan, resources.entries, sizer_.symbols())),
      output_buffers_(plan.outputs.size()) {
  for (int buffer = 0; buffer < std::ssize(plan.buffers); ++buffer) {
    const BufferKind kind = plan.buffers[buffer].kind;
    if (kind == BufferKind::input) input_buffers_.push_back(buffer);
    if (kind == BufferKind::output) output_buffers_[plan.buffers[buffer].index] = buffer;
  }
}

Executor::~Executor() = default;

std::vector<Array> Executor::run(std::span<const Input> inputs, const RunOptions& options) {
  // If the run fails, its workspace is dropped.
  std::unique_ptr<Workspace> workspace;
  if (const std::lock_guard lock(os::fork_safe_mutex()); !idle_.empty()) {
    workspace = std::move(idle_.back());
    idle_.pop_back();
  }
  if (workspace == nullptr) workspace = make_workspace();
  std::vector<Array> outputs = run_in(*workspace, inputs, options);
  const std::lock_guard lock(os::fork_safe_mutex());
  idle_.push_back(std::move(workspace));
  return outputs;
}

void Executor::release_memory() {
  output_pool_->keep_at_most(0);
  std::vector<std::unique_ptr<Workspace>> freed_after_unlocking;
  const std::lock_guard lock(os::fork_safe_mutex());
  freed_after_unlocking.swap(idle_);
}

std::unique_ptr<Executor::Workspace> Executor::make_workspace() const {
  auto workspace = std::make_unique<Workspace>();
  workspace->queue = resources_.code.make_queue();
  if (!plan_.steps.empty()) workspace->player.emplace(plan_, script_, resources_.device);
  for (const module::Buffer& buffer : plan_.buffers) {
    uint64_t& start = workspace->starts.emplace_back();
    if (buffer.kind == BufferKind::weight) start = resources_.weights[buffer.index].address;
    if (buffer.kind == BufferKind::prepared) start = resources_.prepared[buffer.index].address;
  }
  return workspace;
}

void Executor::reserve_memory(Workspace& workspace, const SizedPlan& sized,
                              const RunOptions& options, Budget& budget) const {
  size_t device_bytes = sized.arena_bytes;
  size_t copied_bytes = 0;
  size_t other_bytes = on_host_ ? resources_.device.threads() * sized.scratch_bytes : 0;
  for (const Input* input : workspace.inputs) {
    if (input->tensor != nullptr) continue;
    const size_t bytes = padded(byte_count(input->type, input->shape));
    if (needs_copy(*input, options.destinations)) copied_bytes += bytes;
    if (!on_host_) device_bytes += bytes;
  }
  for (size_t i = 0; i < sized.output_bytes.size(); ++i) {
    other_bytes += sized.output_bytes[i];
    if (!on_host_ && !stays_on_device(options, i)) device_bytes += padded(sized.output_bytes[i]);
  }
  budget.charge(device_bytes + copied_bytes + other_bytes);
  reserve(resources_.device, workspace.memory, device_bytes);
  cpu::Host host;
  if (copied_bytes > 0) reserve(host, workspace.row_major_inputs, copied_bytes);
}

// Also queues the uploads, to the device's memory from `next` on. Gives where they end.
uint64_t Executor::place_inputs(Workspace& workspace, uint64_t next, const RunOptions& options,
                                Budget& budget) const {
  std::byte* next_copy = host_pointer(workspace.row_major_inputs.address);
  workspace.input_addresses.clear();
  for (const Input* input : workspace.inputs) {
    const int64_t bytes = byte_count(input->type, input->shape);
    if (bytes == 0) {
      // A kernel that clamps an index into an empty table still reads its first row.
      workspace.input_addresses.push_back(workspace.memory.address);
      continue;
    }
    if (input->tensor != nullptr) {
      workspace.input_addresses.push_back(workspace.tensors->place_input(
          workspace.input_addresses.size(), *workspace.queue, budget));
      continue;
    }
    const auto* data = static_cast<const std::byte*>(input->data);
    if (needs_copy(*input, options.destinations)) {
      copy_row_major(*input, next_copy);
      data = std::exchange(next_copy, next_copy + padded(bytes));
    }
    const uint64_t address =
        on_host_ ? host_address(data) : std::exchange(next, next + padded(bytes));
    if (!on_host_) workspace.queue->upload(address, data, bytes);
    workspace.input_addresses.push_back(address);
  }
  for (const int buffer : input_buffers_) {
    workspace.starts[buffer] = workspace.input_addresses[plan_.buffers[buffer].index];
  }
  return next;
}

// Gives the address at which kernels can write `bytes`, or 0 if they must be downloaded.
uint64_t Executor::place_output(Workspace& workspace, size_t output, size_t size,
                                const RunOptions& options, Bytes& bytes) {
  if (is_tensor(options, output))
    return workspace.tensors->place_output(output, size, *output_pool_);
  bytes.size = size;
  if (has_destination(options, output)) {
    const Destination& destination = options.destinations[output];
    if (destination.capacity < size) {
      fail(ErrorCode::invalid_input, "output '{}' needs {} bytes, but its buffer has {}",
           plan_.outputs[output].name, size, destination.capacity);
    }
    bytes.data = destination.data;
    if (destination.device_address != 0) return destination.device_address;
  } else {
    std::shared_ptr<std::byte> memory = output_pool_->take(size);
    bytes.data = memory.get();
    bytes.owner = std::move(memory);
  }
  return on_host_ ? host_address(bytes.data) : 0;
}

void Executor::run_flat(Workspace& workspace, SizedPlan& sized, uint64_t next,
                        const Setting& setting, std::span<Array> outputs) {
  for (size_t i = 0; i < outputs.size(); ++i) {
    outputs[i].shape = sized.output_shapes[i];
    uint64_t address =
        place_output(workspace, i, sized.output_bytes[i], setting.options, outputs[i].bytes);
    if (address == 0) address = std::exchange(next, next + padded(sized.output_bytes[i]));
    workspace.starts[output_buffers_[i]] = address;
  }
  sizer_.segment().launch(sized, workspace.memory.address, setting);
}

void Executor::run_steps(Workspace& workspace, Budget& budget, const Setting& setting,
                         std::span<Array> outputs) {
  const auto place = [&](const module::Buffer& buffer, size_t size) {
    Bytes& bytes = outputs[buffer.index].bytes;
    const uint64_t address = place_output(workspace, buffer.index, size, setting.options, bytes);
    if (on_host_ || buffer.space != MemorySpace::host) return address;
    if (address == 0) return host_address(bytes.data);
    fail(ErrorCode::invalid_input, "output '{}' is in host memory, and cannot stay on the device",
         plan_.outputs[buffer.index].name);
  };
  workspace.symbol_values.resize(sizer_.symbols().count());
  workspace.symbol_values[sizer_.symbols().position_of(std::string(module::run_symbol))] =
      runs_++ % module::run_period;
  workspace.player->play(setting, workspace.symbol_values, budget, std::cref(place));
  SizedPlan& sized = workspace.final_sizes;
  sizer_.size_outputs(workspace.symbol_values, sized);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!is_tensor(setting.options, i) &&
        std::cmp_not_equal(outputs[i].bytes.size, sized.output_bytes[i])) {
      internal_error("output '{}' does not fill its buffer", plan_.outputs[i].name);
    }
    outputs[i].shape = sized.output_shapes[i];
  }
}

std::vector<Array> Executor::run_in(Workspace& workspace, std::span<const Input> inputs,
                                    const RunOptions& options) {
  sizer_.binder().bind(inputs, workspace.inputs, workspace.symbol_values);
  std::optional<TensorPlacer>& tensors = workspace.tensors;
  if (has_tensors(inputs, options)) {
    tensors.emplace(plan_, resources_.shared_device, workspace.inputs, options.destinations);
    tensors->bind_growths(workspace.symbol_values);
  }
  workspace.symbol_values.resize(sizer_.symbols().given_count());
  SizedPlan& sized = workspace.shapes.find(workspace.symbol_values,
                                           [&](SizedPlan& entry, const SizedPlan* latest) {
                                             sizer_.size(workspace.symbol_values, entry, latest);
                                           });
  if (tensors) tensors->require_shapes(sized);
  Budget budget(memory_limit_);
  reserve_memory(workspace, sized, options, budget);

  const Setting setting{resources_.device, *workspace.queue, options, workspace.starts};
  setting.queue.begin(options);
  const uint64_t next =
      place_inputs(workspace, workspace.memory.address + sized.arena_bytes, options, budget);
  std::vector<Array> outputs(plan_.outputs.size());
  if (workspace.player) {
    run_steps(workspace, budget, setting, outputs);
  } else {
    run_flat(workspace, sized, next, setting, outputs);
  }
  size_t allocated = 0;
  for (size_t i = 0; i < outputs.size(); ++i) {
    outputs[i].type = plan_.outputs[i].type;
    const Bytes& bytes = outputs[i].bytes;
    if (!has_destination(options, i)) allocated += bytes.size;
    const int buffer = output_buffers_[i];
    const bool is_on_host =
        on_host_ || (workspace.player && plan_.buffers[buffer].space == MemorySpace::host);
    if (is_on_host || stays_on_device(options, i)) continue;
    setting.queue.download(const_cast<std::byte*>(bytes.data), workspace.starts[buffer],
                           bytes.size);
  }
  finish(setting.queue, plan_);
  if (tensors) allocated += tensors->deliver(outputs, setting.queue);
  tensors.reset();
  output_pool_->keep_at_most(2 * allocated);
  return outputs;
}

}  // namespace anyshape::runtime
