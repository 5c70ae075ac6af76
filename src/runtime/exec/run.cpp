#include "runtime/exec/run.h"

#include <algorithm>
#include <utility>

#include "base/align.h"
#include "base/error.h"
#include "base/os/entropy.h"
#include "module/run_symbol.h"
#include "runtime/devices/cpu/device.h"
#include "runtime/exec/cancel.h"

namespace anyshape::runtime {
namespace {

size_t padded(int64_t bytes) { return align_up<size_t>(bytes, cache_line_bytes); }

// An input with strides of 0 may be of any size.
int64_t bytes_of(const Input& input) {
  const int64_t bytes = byte_count(input.type, input.shape);
  if (bytes > most_addressable_bytes) {
    fail(ErrorCode::out_of_memory, "input '{}' has {} bytes", input.name, bytes);
  }
  return bytes;
}

// Gathering gigabytes takes seconds, so the run may be cancelled between parts.
void copy_in_parts(const Input& input, std::byte* destination, const RunOptions& options) {
  constexpr int64_t largest_part = int64_t{4} << 20U;
  if (bytes_of(input) <= largest_part || is_row_major(input)) {
    stop_if_cancelled(options);
    return copy_row_major(input, destination);
  }
  std::vector<int64_t> shape(input.shape.begin(), input.shape.end());
  const size_t axis =
      std::ranges::find_if(shape, [](int64_t extent) { return extent > 1; }) - shape.begin();
  Input half = input;
  half.shape = shape;
  shape[axis] /= 2;
  copy_in_parts(half, destination, options);
  destination += bytes_of(half);
  half.data = static_cast<const std::byte*>(input.data) + shape[axis] * input.byte_strides[axis];
  shape[axis] = input.shape[axis] - shape[axis];
  copy_in_parts(half, destination, options);
}

class Run {
 public:
  Run(LoadedPlan& loaded, Workspace& workspace, const RunOptions& options, Budget& budget)
      : loaded_(loaded),
        plan_(loaded.plan),
        device_(loaded.resources.device),
        on_host_(device_.is_host()),
        workspace_(workspace),
        options_(options),
        budget_(budget),
        outputs_(plan_.outputs.size()) {}

  std::vector<Array> perform(std::span<const Input> inputs, bool alone) {
    SizedPlan& sized = size(inputs);
    const Footprint footprint = footprint_of(sized);
    admit(footprint, sized, alone);
    equip(footprint);

    const Setting setting{device_, *workspace_.queue, options_, workspace_.starts};
    setting.queue.begin(options_);
    if (workspace_.tensors && workspace_.tensors->has_shared())
      setting.queue.follow_default_stream();
    next_ = workspace_.memory.address + sized.arena_bytes;
    place_inputs();
    if (workspace_.interpreter) {
      run_steps(setting);
    } else {
      run_flat(sized, setting);
    }
    deliver();
    return std::move(outputs_);
  }

 private:
  const Destination& destination(size_t output) const {
    static constexpr Destination none;
    return options_.destinations.empty() ? none : options_.destinations[output];
  }
  bool is_tensor(size_t output) const { return destination(output).tensor != nullptr; }
  bool stays_on_device(size_t output) const {
    return is_tensor(output) || destination(output).device_address != 0;
  }
  bool has_destination(size_t output) const {
    return stays_on_device(output) || destination(output).data != nullptr;
  }

  bool needs_copy(const Input& input) const {
    if (!is_row_major(input)) return true;
    return std::ranges::any_of(options_.destinations, [&](const Destination& destination) {
      const uint64_t first = host_address(input.data);
      const uint64_t other = host_address(destination.data);
      const Tensor* tensor = destination.tensor;
      const bool is_on_host = tensor != nullptr && tensor->device && tensor->device->is_host();
      const Access place =
          is_on_host ? tensor->extent() : Access{other, other + destination.capacity};
      return first < place.end && place.begin < first + bytes_of(input);
    });
  }

  SizedPlan& size(std::span<const Input> inputs) {
    const Sizer& sizer = loaded_.sizer;
    std::vector<int64_t>& values = workspace_.symbol_values;
    sizer.binder().bind(inputs, workspace_.inputs, values);
    const auto is_one = [](const auto& port) { return port.tensor != nullptr; };
    std::optional<TensorPlacer>& tensors = workspace_.tensors;
    if (std::ranges::any_of(inputs, is_one) || std::ranges::any_of(options_.destinations, is_one)) {
      tensors.emplace(plan_, loaded_.resources.shared_device, workspace_.inputs,
                      options_.destinations);
      tensors->bind_growths(values);
    }
    values.resize(sizer.symbols().given_count());
    SizedPlan& sized = workspace_.shapes.find(
        values,
        [&](SizedPlan& entry, const SizedPlan* latest) { sizer.size(values, entry, latest); });
    if (tensors) tensors->require_shapes(sized);
    return sized;
  }

  Footprint footprint_of(const SizedPlan& sized) const {
    Footprint footprint{.device = static_cast<size_t>(sized.arena_bytes)};
    if (on_host_) footprint.scratch = device_.threads() * sized.scratch_bytes;
    for (const Input* input : workspace_.inputs) {
      if (input->tensor != nullptr) continue;
      const size_t bytes = padded(bytes_of(*input));
      if (needs_copy(*input)) footprint.row_major_inputs += bytes;
      if (!on_host_) footprint.device += bytes;
    }
    for (size_t i = 0; !on_host_ && i < sized.output_bytes.size(); ++i) {
      if (!stays_on_device(i)) footprint.device += padded(sized.output_bytes[i]);
    }
    return footprint;
  }

  // Returns once the memory limit has room for the run.
  void admit(const Footprint& footprint, const SizedPlan& sized, bool alone) {
    size_t output_bytes = 0;
    for (const int64_t bytes : sized.output_bytes) output_bytes += bytes;
    const uint64_t wanted = alone ? budget_.left() : 0;
    budget_.charge(footprint.total() + output_bytes);

    Footprint& largest = workspace_.largest;
    largest = {std::max(largest.device, footprint.device),
               std::max(largest.row_major_inputs, footprint.row_major_inputs),
               std::max(largest.scratch, footprint.scratch)};
    if (budget_.try_start(workspace_.held_bytes() + output_bytes, wanted)) return;
    // Free the workspace before waiting, since two runs that wait while holding memory could
    // deadlock.
    workspace_.queue.reset();
    workspace_.interpreter.reset();
    workspace_.memory = workspace_.row_major_inputs = {};
    largest = footprint;
    budget_.wait_to_start(footprint.total() + output_bytes, wanted, options_);
  }

  void equip(const Footprint& footprint) {
    if (workspace_.queue == nullptr) {
      workspace_.queue = loaded_.resources.code.make_queue();
      if (!plan_.steps.empty()) workspace_.interpreter.emplace(plan_, loaded_.compiled, device_);
      workspace_.starts = loaded_.weight_starts;
    }
    DeviceMemory& memory = workspace_.memory;
    if (!on_host_ && budget_.is_limited() && memory.size < footprint.device) {
      // On a GPU, spare capacity would cost real memory, so allocate exactly.
      memory = {};
      memory = device_.allocate(footprint.device);
    }
    reserve(device_, memory, footprint.device);
    if (cpu::Host host; footprint.row_major_inputs > 0) {
      reserve(host, workspace_.row_major_inputs, footprint.row_major_inputs);
    }
  }

  uint64_t take_device_memory(int64_t bytes) { return std::exchange(next_, next_ + padded(bytes)); }

  // Also queues the uploads.
  void place_inputs() {
    std::byte* next_copy = host_pointer(workspace_.row_major_inputs.address);
    const auto place = [&](const Input& input, size_t position) {
      const int64_t bytes = bytes_of(input);
      // An empty input still needs a valid address, since a kernel that clamps an index into an
      // empty table reads its first row.
      if (bytes == 0) return workspace_.memory.address;
      if (input.tensor != nullptr) {
        return workspace_.tensors->place_input(position, *workspace_.queue, budget_);
      }
      const auto* data = static_cast<const std::byte*>(input.data);
      if (needs_copy(input)) {
        copy_in_parts(input, next_copy, options_);
        data = std::exchange(next_copy, next_copy + padded(bytes));
      }
      if (on_host_) return host_address(data);
      const uint64_t address = take_device_memory(bytes);
      workspace_.queue->upload(address, data, bytes);
      return address;
    };
    std::vector<uint64_t>& addresses = workspace_.input_addresses;
    addresses.clear();
    for (const Input* input : workspace_.inputs)
      addresses.push_back(place(*input, addresses.size()));
    for (const int buffer : loaded_.input_buffers) {
      workspace_.starts[buffer] = addresses[plan_.buffers[buffer].index];
    }
  }

  // Gives the address at which kernels can write the output, or 0 if it must be downloaded.
  uint64_t place_output(size_t output, size_t size) {
    if (is_tensor(output))
      return workspace_.tensors->place_output(output, size, *loaded_.output_pool, budget_);
    Bytes& bytes = outputs_[output].bytes;
    bytes.size = size;
    if (has_destination(output)) {
      const Destination& given = destination(output);
      if (given.capacity < size) {
        fail(ErrorCode::invalid_input, "output '{}' needs {} bytes, but its buffer has {}",
             plan_.outputs[output].name, size, given.capacity);
      }
      bytes.data = given.data;
      if (given.device_address != 0) return given.device_address;
    } else {
      std::shared_ptr<std::byte> memory = loaded_.output_pool->take(size);
      bytes.data = memory.get();
      bytes.owner = std::move(memory);
    }
    return on_host_ ? host_address(bytes.data) : 0;
  }

  void run_flat(SizedPlan& sized, const Setting& setting) {
    for (size_t i = 0; i < outputs_.size(); ++i) {
      outputs_[i].shape = sized.output_shapes[i];
      const uint64_t address = place_output(i, sized.output_bytes[i]);
      workspace_.starts[loaded_.output_buffers[i]] =
          address != 0 ? address : take_device_memory(sized.output_bytes[i]);
    }
    loaded_.sizer.segment().launch(sized, workspace_.memory.address, setting);
  }

  void run_steps(const Setting& setting) {
    const auto place = [&](const module::Buffer& buffer, size_t size) {
      const uint64_t address = place_output(buffer.index, size);
      if (on_host_ || buffer.space != MemorySpace::host) return address;
      if (address == 0) return host_address(outputs_[buffer.index].bytes.data);
      fail(ErrorCode::invalid_input, "output '{}' is in host memory, and cannot stay on the device",
           plan_.outputs[buffer.index].name);
    };
    const Symbols& symbols = loaded_.sizer.symbols();
    std::vector<int64_t>& values = workspace_.symbol_values;
    values.resize(symbols.count());
    values[symbols.position_of(std::string(module::run_symbol))] =
        loaded_.runs++ % module::run_period;
    // Each run draws fresh entropy, so there is no generator state that a fork or a snapshot could
    // duplicate.
    if (loaded_.needs_entropy && !options_.seeds_as_evaluator) {
      values[symbols.position_of(std::string(module::entropy_symbol))] =
          static_cast<int64_t>(os::random_bits() % module::entropy_limit);
    }
    workspace_.interpreter->run(setting, values, budget_, std::cref(place));
    SizedPlan& sized = workspace_.final_sizes;
    loaded_.sizer.size_outputs(values, sized);
    for (size_t i = 0; i < outputs_.size(); ++i) {
      if (!is_tensor(i) && std::cmp_not_equal(outputs_[i].bytes.size, sized.output_bytes[i])) {
        internal_error("output '{}' does not fill its buffer", plan_.outputs[i].name);
      }
      outputs_[i].shape = sized.output_shapes[i];
    }
  }

  // Waits for the commands, and completes the outputs.
  void deliver() {
    Queue& queue = *workspace_.queue;
    size_t allocated = 0;
    for (size_t i = 0; i < outputs_.size(); ++i) {
      outputs_[i].type = plan_.outputs[i].type;
      const Bytes& bytes = outputs_[i].bytes;
      if (!has_destination(i)) allocated += bytes.size;
      const int buffer = loaded_.output_buffers[i];
      const bool is_on_host =
          on_host_ || (workspace_.interpreter && plan_.buffers[buffer].space == MemorySpace::host);
      if (is_on_host || stays_on_device(i)) continue;
      queue.download(const_cast<std::byte*>(bytes.data), workspace_.starts[buffer], bytes.size);
    }
    finish(queue, plan_);
    if (workspace_.tensors) allocated += workspace_.tensors->deliver(outputs_, queue);
    workspace_.tensors.reset();
    // The caller may free an output at any time, when the limit may have no room for it. So under a
    // limit the pool keeps none.
    loaded_.output_pool->keep_at_most(budget_.is_limited() ? 0 : 2 * allocated);
  }

  LoadedPlan& loaded_;
  const module::Plan& plan_;
  Device& device_;
  const bool on_host_;
  Workspace& workspace_;
  const RunOptions& options_;
  Budget& budget_;
  std::vector<Array> outputs_;
  uint64_t next_ = 0;  // The device's memory is free from here on.
};

}  // namespace

std::vector<Array> run_once(LoadedPlan& plan, Workspace& workspace, std::span<const Input> inputs,
                            const RunOptions& options, Budget& budget, bool alone) {
  return Run(plan, workspace, options, budget).perform(inputs, alone);
}

}  // namespace anyshape::runtime
