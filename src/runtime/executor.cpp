#include "runtime/executor.h"

#include <algorithm>
#include <cstring>
#include <list>

#include "base/align.h"
#include "base/error.h"
#include "base/os/threads.h"
#include "runtime/cpu/device.h"

namespace anyshape::runtime {

// A Plan at one size, ready but for the addresses of its inputs and outputs.
struct Executor::Shaped {
  SizedPlan sized;
  std::vector<Access> accesses;  // One for each address, unless the device is the host.
  uint64_t arena = 0;            // What its lasting addresses were filled in for.
};

// All that one run in flight writes, other than its outputs.
struct Executor::Workspace {
  std::vector<const Input*> inputs;
  std::vector<uint64_t> input_addresses;
  std::vector<uint64_t> output_addresses;
  std::vector<int64_t> symbol_values;
  std::list<Shaped> shapes;  // The latest first.
  // The arena; then, unless the device is the host, its copies of the inputs and outputs.
  DeviceMemory memory;
  DeviceMemory row_major_inputs;  // On the host.
  std::unique_ptr<Queue> queue;   // Last, so that its commands end before the memory goes.
};

namespace {

bool needs_copy(const Input& input, std::span<const Destination> destinations) {
  if (!is_row_major(input)) return true;
  return std::ranges::any_of(destinations, [&](const Destination& destination) {
    const auto first = reinterpret_cast<uintptr_t>(input.data);
    const auto other = reinterpret_cast<uintptr_t>(destination.data);
    return first < other + destination.capacity &&
           other < first + byte_count(input.type, input.shape);
  });
}

size_t padded(int64_t bytes) { return align_up<size_t>(bytes, cache_line_bytes); }

bool stays_on_device(const RunOptions& options, size_t output) {
  return !options.destinations.empty() && options.destinations[output].device_address != 0;
}

[[noreturn]] void report(const Fault& fault, const module::Plan& plan) {
  const std::vector<std::string>& origins = plan.dispatches[fault.dispatch].index_origins;
  const auto [site, index, extent] = fault.index;
  if (site < 1 || site > std::ssize(origins)) {
    internal_error("dispatch {} reports the unknown index site {}", fault.dispatch, site);
  }
  fail(ErrorCode::invalid_input, "{}: index {} is outside its table of {} rows", origins[site - 1],
       index, extent);
}

}  // namespace

Executor::Executor(const module::Plan& plan, const module::Signature& signature,
                   const Resources& resources, uint64_t memory_limit)
    : plan_(plan),
      resources_(resources),
      on_host_(resources.device.is_host()),
      memory_limit_(memory_limit),
      sizer_(plan, resources.entries, signature, resources.device.threads()) {
  size_t count = 0;
  for (size_t i = 0; i < plan.dispatches.size(); ++i) {
    int position = 0;
    for (const module::Address& address : plan.dispatches[i].addresses) {
      const module::Buffer& buffer = plan.buffers[address.buffer];
      const bool is_port =
          buffer.kind == module::BufferKind::input || buffer.kind == module::BufferKind::output;
      const size_t place =
          sizer_.argument_offset(i) + module::ArgumentLayout::address_offset(position++);
      (is_port ? port_links_ : lasting_links_)
          .push_back({buffer.kind, buffer.index, count++, place});
    }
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
  if (workspace == nullptr) {
    workspace = std::make_unique<Workspace>();
    workspace->queue = resources_.code.make_queue();
  }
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

Executor::Shaped& Executor::shaped_for(Workspace& workspace) const {
  constexpr size_t remembered_shapes = 8;
  std::list<Shaped>& shapes = workspace.shapes;
  const auto found = std::ranges::find_if(shapes, [&](const Shaped& shaped) {
    return shaped.sized.symbol_values == workspace.symbol_values;
  });
  if (found != shapes.end()) {
    shapes.splice(shapes.begin(), shapes, found);
    return shapes.front();
  }
  Shaped shaped{sizer_.size(workspace.symbol_values)};
  if (!on_host_) shaped.accesses.resize(shaped.sized.addresses.size());
  if (shapes.size() == remembered_shapes) shapes.pop_back();
  return shapes.emplace_front(std::move(shaped));
}

void Executor::reserve_memory(Workspace& workspace, const SizedPlan& sized,
                              const RunOptions& options) const {
  size_t device_bytes = sized.arena_bytes;
  size_t copied_bytes = 0;
  size_t other_bytes = on_host_ ? resources_.device.threads() * sized.scratch_bytes : 0;
  for (const Input* input : workspace.inputs) {
    const size_t bytes = padded(byte_count(input->type, input->shape));
    if (needs_copy(*input, options.destinations)) copied_bytes += bytes;
    if (!on_host_) device_bytes += bytes;
  }
  for (size_t i = 0; i < sized.output_bytes.size(); ++i) {
    other_bytes += sized.output_bytes[i];
    if (!on_host_ && !stays_on_device(options, i)) device_bytes += padded(sized.output_bytes[i]);
  }
  const size_t needed = device_bytes + copied_bytes + other_bytes;
  if (memory_limit_ != 0 && needed > memory_limit_) {
    fail(ErrorCode::out_of_memory, "the run needs {} bytes, but the memory limit is {}", needed,
         memory_limit_);
  }
  reserve(resources_.device, workspace.memory, device_bytes);
  cpu::Host host;
  if (copied_bytes > 0) reserve(host, workspace.row_major_inputs, copied_bytes);
}

std::vector<Array> Executor::make_outputs(const SizedPlan& sized, const RunOptions& options) {
  std::vector<Array> outputs;
  outputs.reserve(plan_.outputs.size());
  size_t allocated = 0;
  for (size_t i = 0; i < plan_.outputs.size(); ++i) {
    Bytes bytes{.size = static_cast<size_t>(sized.output_bytes[i])};
    if (stays_on_device(options, i) ||
        (!options.destinations.empty() && options.destinations[i].data != nullptr)) {
      if (options.destinations[i].capacity < bytes.size) {
        fail(ErrorCode::invalid_input, "output '{}' needs {} bytes, but its buffer has {}",
             plan_.outputs[i].name, bytes.size, options.destinations[i].capacity);
      }
      bytes.data = options.destinations[i].data;
    } else {
      std::shared_ptr<std::byte> memory = output_pool_->take(bytes.size);
      bytes.data = memory.get();
      bytes.owner = std::move(memory);
      allocated += bytes.size;
    }
    outputs.push_back({plan_.outputs[i].type, sized.output_shapes[i], std::move(bytes)});
  }
  output_pool_->keep_at_most(2 * allocated);
  return outputs;
}

// Also queues the uploads.
void Executor::place_ports(Workspace& workspace, const SizedPlan& sized,
                           std::span<const Array> outputs, const RunOptions& options) const {
  uint64_t next = workspace.memory.address + sized.arena_bytes;
  const auto take = [&](size_t bytes) { return std::exchange(next, next + padded(bytes)); };
  std::byte* next_copy = host_pointer(workspace.row_major_inputs.address);
  workspace.input_addresses.clear();
  for (const Input* input : workspace.inputs) {
    const int64_t bytes = byte_count(input->type, input->shape);
    if (bytes == 0) {
      // A kernel that clamps an index into an empty table still reads its first row.
      workspace.input_addresses.push_back(workspace.memory.address);
      continue;
    }
    const auto* data = static_cast<const std::byte*>(input->data);
    if (needs_copy(*input, options.destinations)) {
      copy_row_major(*input, next_copy);
      data = std::exchange(next_copy, next_copy + padded(bytes));
    }
    const uint64_t address = on_host_ ? host_address(data) : take(bytes);
    if (!on_host_) workspace.queue->upload(address, data, bytes);
    workspace.input_addresses.push_back(address);
  }
  workspace.output_addresses.clear();
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Bytes& bytes = outputs[i].bytes;
    if (stays_on_device(options, i)) {
      workspace.output_addresses.push_back(options.destinations[i].device_address);
    } else {
      workspace.output_addresses.push_back(on_host_ ? host_address(bytes.data) : take(bytes.size));
    }
  }
}

void Executor::fill_addresses(Shaped& shaped, const Workspace& workspace) const {
  const auto start_of = [&](const Link& link) {
    switch (link.kind) {
      case module::BufferKind::input:
        return workspace.input_addresses[link.index];
      case module::BufferKind::output:
        return workspace.output_addresses[link.index];
      case module::BufferKind::weight:
        return resources_.weights[link.index].address;
      case module::BufferKind::prepared:
        return resources_.prepared[link.index].address;
      case module::BufferKind::arena:
        break;
    }
    return workspace.memory.address;
  };
  const auto fill = [&](std::span<const Link> links) {
    for (const Link& link : links) {
      const uint64_t start = start_of(link);
      const SizedAddress& sized = shaped.sized.addresses[link.address];
      const uint64_t address = start + sized.offset;
      std::memcpy(&shaped.sized.arguments[link.place], &address, sizeof address);
      if (on_host_) continue;
      shaped.accesses[link.address] = {start + sized.first_byte, start + sized.end_byte,
                                       sized.is_written};
    }
  };
  if (shaped.arena != workspace.memory.address) fill(lasting_links_);
  shaped.arena = workspace.memory.address;
  fill(port_links_);
}

void Executor::launch_all(const Shaped& shaped, Queue& queue) const {
  size_t first_address = 0;
  for (size_t i = 0; i < plan_.dispatches.size(); ++i) {
    const module::Dispatch& dispatch = plan_.dispatches[i];
    Launch launch{.kernel = dispatch.kernel,
                  .arguments = std::span(shaped.sized.arguments)
                                   .subspan(sizer_.argument_offset(i),
                                            resources_.entries[dispatch.kernel].arguments.bytes),
                  .work = shaped.sized.dispatches[i],
                  .dispatch = i};
    if (!on_host_) {
      launch.accesses =
          std::span(shaped.accesses).subspan(first_address, dispatch.addresses.size());
      launch.origin = dispatch.origins.empty() ? dispatch.family : dispatch.origins[0];
      first_address += dispatch.addresses.size();
    }
    queue.launch(launch);
  }
}

std::vector<Array> Executor::run_in(Workspace& workspace, std::span<const Input> inputs,
                                    const RunOptions& options) {
  sizer_.binder().bind(inputs, workspace.inputs, workspace.symbol_values);
  Shaped& shaped = shaped_for(workspace);
  reserve_memory(workspace, shaped.sized, options);
  std::vector<Array> outputs = make_outputs(shaped.sized, options);

  Queue& queue = *workspace.queue;
  queue.begin(options);
  place_ports(workspace, shaped.sized, outputs, options);
  fill_addresses(shaped, workspace);
  launch_all(shaped, queue);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (on_host_ || stays_on_device(options, i)) continue;
    const Bytes& bytes = outputs[i].bytes;
    queue.download(const_cast<std::byte*>(bytes.data), workspace.output_addresses[i], bytes.size);
  }
  if (const std::optional<Fault> fault = queue.finish()) report(*fault, plan_);
  return outputs;
}

}  // namespace anyshape::runtime
