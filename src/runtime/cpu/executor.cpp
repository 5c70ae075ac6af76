#include "runtime/cpu/executor.h"

#include <algorithm>
#include <cstring>
#include <list>

#include "base/align.h"
#include "base/error.h"
#include "base/os/memory.h"
#include "base/os/threads.h"
#include "runtime/cpu/pool.h"

namespace anyshape::runtime::cpu {

// A Plan at one size, ready but for the addresses of its inputs and outputs.
struct Executor::Launch {
  SizedPlan sized;
  std::vector<Step> steps;
  const std::byte* arena = nullptr;  // What its lasting addresses were filled in for.
};

// All that one run in flight writes, other than its outputs.
struct Executor::Workspace {
  std::vector<const Input*> inputs;
  std::vector<const std::byte*> input_data;
  std::vector<int64_t> symbol_values;
  std::list<Launch> launches;  // The latest first.
  // The arena, then each thread's scratch, then the copies of inputs.
  std::shared_ptr<std::byte> memory;
  size_t capacity = 0;

  void reserve(size_t bytes) {
    if (memory != nullptr && bytes <= capacity) return;
    memory.reset();
    // Untouched pages cost nothing, so the room to grow is free unless the system refuses it.
    try {
      capacity = 4 * bytes;
      memory = os::allocate_pages(capacity);
    } catch (const Error&) {
      capacity = bytes;
      memory = os::allocate_pages(capacity);
    }
  }
};

namespace {

// Roughly, on one core.
double nanoseconds(const SizedDispatch& dispatch) {
  constexpr double operations_per_nanosecond = 32;
  constexpr double bytes_per_nanosecond = 32;
  return static_cast<double>(dispatch.operations) / operations_per_nanosecond +
         (static_cast<double>(dispatch.bytes_read) + static_cast<double>(dispatch.bytes_written)) /
             bytes_per_nanosecond;
}

void choose_shared_steps(std::span<const SizedDispatch> dispatches, std::span<Step> steps) {
  constexpr double worth_a_round = 400;
  constexpr double worth_waking_workers = 10'000;
  double total = 0;
  for (size_t i = 0; i < steps.size(); ++i) {
    const double estimate = nanoseconds(dispatches[i]);
    const double cost = estimate == 0 ? worth_waking_workers : estimate;
    steps[i].shared = steps[i].tasks > 1 && cost >= worth_a_round;
    if (steps[i].shared) total += cost;
  }
  if (total >= worth_waking_workers) return;
  for (Step& step : steps) step.shared = false;
}

bool needs_copy(const Input& input, std::span<const Destination> destinations) {
  if (!is_row_major(input)) return true;
  return std::ranges::any_of(destinations, [&](const Destination& destination) {
    const auto first = reinterpret_cast<uintptr_t>(input.data);
    const auto other = reinterpret_cast<uintptr_t>(destination.data);
    return first < other + destination.capacity &&
           other < first + byte_count(input.type, input.shape);
  });
}

size_t copy_bytes(const Input& input) {
  return align_up<size_t>(byte_count(input.type, input.shape), cache_line_bytes);
}

void report_outcome(const Job& job, const module::Plan& plan) {
  if (job.cancelled) fail(ErrorCode::cancelled, "the run was cancelled");
  if (!job.faulted) return;
  const std::vector<std::string>& origins = plan.dispatches[job.fault_step].index_origins;
  if (job.fault.site < 1 || job.fault.site > std::ssize(origins)) {
    internal_error("dispatch {} reports the unknown index site {}", job.fault_step, job.fault.site);
  }
  fail(ErrorCode::invalid_input, "{}: index {} is outside its table of {} rows",
       origins[job.fault.site - 1], job.fault.index, job.fault.extent);
}

}  // namespace

Executor::Executor(const module::Plan& plan, const module::Signature& signature,
                   const Resources& resources, int threads, uint64_t memory_limit)
    : plan_(plan),
      resources_(resources),
      threads_(threads),
      memory_limit_(memory_limit),
      sizer_(plan, resources.entries, signature, threads) {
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
  if (workspace == nullptr) workspace = std::make_unique<Workspace>();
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

Executor::Launch& Executor::launch_for(Workspace& workspace) const {
  constexpr size_t remembered_shapes = 8;
  std::list<Launch>& launches = workspace.launches;
  const auto found = std::ranges::find_if(launches, [&](const Launch& launch) {
    return launch.sized.symbol_values == workspace.symbol_values;
  });
  if (found != launches.end()) {
    launches.splice(launches.begin(), launches, found);
    return launches.front();
  }
  Launch launch{sizer_.size(workspace.symbol_values)};
  launch.steps.reserve(plan_.dispatches.size());
  for (size_t i = 0; i < plan_.dispatches.size(); ++i) {
    launch.steps.push_back({resources_.kernels[plan_.dispatches[i].kernel],
                            launch.sized.arguments.data() + sizer_.argument_offset(i),
                            launch.sized.dispatches[i].tasks});
  }
  choose_shared_steps(launch.sized.dispatches, launch.steps);
  if (launches.size() == remembered_shapes) launches.pop_back();
  return launches.emplace_front(std::move(launch));
}

std::vector<Array> Executor::make_outputs(const SizedPlan& sized, const RunOptions& options) {
  std::vector<Array> outputs;
  outputs.reserve(plan_.outputs.size());
  size_t allocated = 0;
  for (size_t i = 0; i < plan_.outputs.size(); ++i) {
    Bytes bytes{.size = static_cast<size_t>(sized.output_bytes[i])};
    if (!options.destinations.empty() && options.destinations[i].data != nullptr) {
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

void Executor::fill_addresses(Launch& launch, const Workspace& workspace,
                              std::span<const Array> outputs) const {
  const auto start_of = [&](const Link& link) -> const std::byte* {
    switch (link.kind) {
      case module::BufferKind::input:
        return workspace.input_data[link.index];
      case module::BufferKind::output:
        return outputs[link.index].bytes.data;
      case module::BufferKind::weight:
        return resources_.weights[link.index].data;
      case module::BufferKind::prepared:
        return resources_.prepared[link.index].data;
      case module::BufferKind::arena:
        break;
    }
    return workspace.memory.get();
  };
  const auto fill = [&](std::span<const Link> links) {
    for (const Link& link : links) {
      const uint64_t address =
          reinterpret_cast<uintptr_t>(start_of(link)) + launch.sized.address_offsets[link.address];
      std::memcpy(&launch.sized.arguments[link.place], &address, sizeof address);
    }
  };
  if (launch.arena != workspace.memory.get()) fill(lasting_links_);
  launch.arena = workspace.memory.get();
  fill(port_links_);
}

std::vector<Array> Executor::run_in(Workspace& workspace, std::span<const Input> inputs,
                                    const RunOptions& options) {
  sizer_.binder().bind(inputs, workspace.inputs, workspace.symbol_values);
  Launch& launch = launch_for(workspace);
  const SizedPlan& sized = launch.sized;

  // Whole pages keep one core's prefetcher out of another's scratch.
  constexpr size_t prefetch_span = 4096;
  const auto scratch_start = align_up<size_t>(sized.arena_bytes, prefetch_span);
  const auto scratch_stride = align_up<size_t>(sized.scratch_bytes, prefetch_span);
  const size_t copies_start = scratch_start + threads_ * scratch_stride;
  size_t workspace_bytes = copies_start;
  for (const Input& input : inputs) {
    if (needs_copy(input, options.destinations)) workspace_bytes += copy_bytes(input);
  }
  size_t needed = workspace_bytes;
  for (const int64_t bytes : sized.output_bytes) needed += bytes;
  if (memory_limit_ != 0 && needed > memory_limit_) {
    fail(ErrorCode::out_of_memory, "the run needs {} bytes, but the memory limit is {}", needed,
         memory_limit_);
  }
  workspace.reserve(workspace_bytes);
  std::vector<Array> outputs = make_outputs(sized, options);

  workspace.input_data.clear();
  std::byte* next_copy = workspace.memory.get() + copies_start;
  for (const Input* input : workspace.inputs) {
    const auto* data = static_cast<const std::byte*>(input->data);
    if (needs_copy(*input, options.destinations)) {
      copy_row_major(*input, next_copy);
      data = std::exchange(next_copy, next_copy + copy_bytes(*input));
    } else if (std::ranges::count(input->shape, 0) > 0) {
      // A kernel that clamps an index into an empty table still reads its first row.
      data = workspace.memory.get();
    }
    workspace.input_data.push_back(data);
  }
  fill_addresses(launch, workspace, outputs);

  Job job{.steps = launch.steps,
          .threads = threads_,
          .scratch = workspace.memory.get() + scratch_start,
          .scratch_stride = scratch_stride,
          .cancel = options.cancel,
          .after_step = options.after_dispatch ? &options.after_dispatch : nullptr};
  cpu::run(job);
  report_outcome(job, plan_);
  return outputs;
}

}  // namespace anyshape::runtime::cpu
