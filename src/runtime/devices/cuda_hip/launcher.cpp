#include "runtime/devices/cuda_hip/launcher.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/os/machine.h"

namespace anyshape::runtime::cuda_hip {
namespace {

constexpr size_t most_sequences = 64;
// Making a graph is taken to cost as much as this many launches of it save.
constexpr int launches_that_pay = 8;

/// A call as the driver takes it.
class Described {
 public:
  Described(const Driver& driver, const KernelCall& call, const std::byte* block)
      : bytes_(call.function->kernel.argument_bytes()),
        extra_{host_pointer(parameters_key), const_cast<std::byte*>(block),
               host_pointer(parameter_bytes_key), &bytes_, host_pointer(driver.numbers.end_key)},
        node_{call.function->handle, call.grid, call.function->kernel.threads,
              call.shared_bytes,     nullptr,   bytes_ == 0 ? nullptr : extra_.data()} {}
  Described(const Described&) = delete;
  Described& operator=(const Described&) = delete;

  const KernelNode& node() const { return node_; }

 private:
  size_t bytes_;
  std::array<void*, 5> extra_;
  KernelNode node_;
};

// A hash of all but the addresses. A collision costs only time, since whatever differs is updated.
uint64_t key_of(std::span<const KernelCall> calls) {
  uint64_t key = 0;
  const auto mix = [&](uint64_t word) { key = std::rotl((key ^ word) * 0x9e3779b97f4a7c15U, 29); };
  for (const KernelCall& call : calls) {
    const WorkgroupKernel& kernel = call.function->kernel;
    mix(host_address(call.function));
    mix(uint64_t{call.grid[0]} << 32U | call.shared_bytes);
    const size_t first_scalar =
        sizeof(module::LaunchHeader) +
        module::ArgumentLayout::address_offset(kernel.arguments.address_count);
    const size_t end =
        spills(kernel.arguments) ? 0 : sizeof(module::LaunchHeader) + kernel.arguments.bytes;
    for (size_t offset = first_scalar; offset < end; offset += sizeof(uint64_t)) {
      uint64_t word = 0;
      std::memcpy(&word, &call.block[offset], sizeof word);
      mix(word);
    }
  }
  return key;
}

const GraphApi* graphs_of(const Driver& driver) {
  return driver.graph_api && !os::is_switched_on("ANYSHAPE_NO_GPU_GRAPHS") ? &*driver.graph_api
                                                                           : nullptr;
}

}  // namespace

Launcher::Launcher(Context& context, Stream& stream)
    : context_(context), driver_(context.driver), stream_(stream), graphs_(graphs_of(driver_)) {}

void Launcher::launch_alone(const KernelCall& call, const std::byte* block) {
  const Described described(driver_, call, block);
  const auto& [function, grid, threads, shared_bytes, parameters, extra] = described.node();
  driver_.call(driver_.api.launch, function, grid[0], grid[1], grid[2], threads[0], threads[1],
               threads[2], shared_bytes, stream_.next_command(), parameters, extra);
}

void Launcher::launch(std::span<const KernelCall> calls) {
  if (graphs_ != nullptr && calls.size() > 1) {
    Sequence& sequence = find(calls);
    if (sequence.instance == nullptr && sequence.launches >= launches_before_graph_) {
      instantiate(sequence, calls);
    }
    sequence.launches = std::min(sequence.launches + 1, launches_that_pay);
    if (sequence.instance != nullptr) {
      update(sequence, calls);
      return driver_.call(graphs_->launch, sequence.instance.get(), stream_.next_command());
    }
  }
  for (const KernelCall& call : calls) launch_alone(call, call.block.data());
}

Launcher::Sequence& Launcher::find(std::span<const KernelCall> calls) {
  const uint64_t key = key_of(calls);
  const auto found = std::ranges::find_if(sequences_, [&](const Sequence& sequence) {
    return sequence.key == key && sequence.length == calls.size();
  });
  if (found != sequences_.end()) {
    sequences_.splice(sequences_.begin(), sequences_, found);
    return *found;
  }
  if (sequences_.size() == most_sequences) evict_oldest();
  return sequences_.emplace_front(Sequence{key, calls.size()});
}

// Among more shapes than are remembered, many recur once by chance and are then forgotten. So each
// graph that did not pay makes the next harder to earn, and each that did makes it easier.
void Launcher::evict_oldest() {
  const auto oldest = std::prev(sequences_.end());
  if (oldest->instance == nullptr) return sequences_.pop_back();
  const int step = oldest->launches < launches_that_pay ? 1 : -1;
  launches_before_graph_ = std::clamp(launches_before_graph_ + step, 1, launches_that_pay);
  evicted_.splice(evicted_.end(), sequences_, oldest);
}

void Launcher::instantiate(Sequence& sequence, std::span<const KernelCall> calls) {
  Handle graph = nullptr;
  driver_.call(graphs_->create, &graph, 0U);
  sequence.graph = context_.own(graph, graphs_->destroy);
  sequence.nodes.assign(calls.size(), nullptr);
  for (size_t i = 0; i < calls.size(); ++i) {
    const Described described(driver_, calls[i], calls[i].block.data());
    driver_.call(graphs_->add_node, &sequence.nodes[i], graph,
                 i == 0 ? nullptr : &sequence.nodes[i - 1], std::min<size_t>(i, 1),
                 &described.node());
  }
  sequence.calls.assign(calls.begin(), calls.end());
  sequence.launches = 0;
  Handle instance = nullptr;
  driver_.call(graphs_->instantiate, &instance, graph, uint64_t{0});
  sequence.instance = context_.own(instance, graphs_->destroy_instance);
}

// Launches that are already in the stream keep the values that they had.
void Launcher::update(Sequence& sequence, std::span<const KernelCall> calls) {
  for (size_t i = 0; i < calls.size(); ++i) {
    if (sequence.calls[i] == calls[i]) continue;
    const Described described(driver_, calls[i], calls[i].block.data());
    driver_.call(graphs_->update_node, sequence.instance.get(), sequence.nodes[i],
                 &described.node());
    sequence.calls[i] = calls[i];
  }
}

}  // namespace anyshape::runtime::cuda_hip
