#pragma once

#include <array>
#include <list>
#include <memory>
#include <span>
#include <vector>

#include "runtime/devices/cuda_hip/stream.h"
#include "runtime/devices/workgroups.h"

namespace anyshape::runtime::cuda_hip {

struct Function {
  WorkgroupKernel kernel;
  Handle handle = nullptr;
};

struct KernelCall {
  const Function* function = nullptr;
  std::array<uint32_t, 3> grid{};
  uint32_t shared_bytes = 0;
  alignas(Address) std::array<std::byte, module::most_push_constant_bytes> block{};

  bool operator==(const KernelCall&) const = default;
};

/// Starts sequences of a Plan's kernels. On CUDA, a sequence that it has seen before goes as one
/// graph, in which only the nodes whose addresses have changed are updated. Graphs are built node
/// by node, since capturing a stream would restrict what other libraries may call meanwhile.
///
/// One thread uses it at a time, with the GPU current.
class Launcher {
 public:
  /// The arguments must outlive this, and the stream must be idle when this is destroyed.
  Launcher(Context& context, Stream& stream);

  /// As if one after another.
  void launch(std::span<const KernelCall> calls);
  /// The driver copies `block`, which takes the place of the call's own, before this returns.
  void launch_alone(const KernelCall& call, const std::byte* block);
  /// To be called when the stream is idle.
  void free_evicted() { evicted_.clear(); }

 private:
  struct Sequence {
    uint64_t key = 0;
    size_t length = 0;
    int launches = 0;
    std::shared_ptr<void> graph;  ///< An instance's nodes are named by those of its graph.
    std::shared_ptr<void> instance;
    std::vector<Handle> nodes;
    std::vector<KernelCall> calls;  ///< What the instance's nodes now hold.
  };

  Sequence& find(std::span<const KernelCall> calls);
  void evict_oldest();
  void instantiate(Sequence& sequence, std::span<const KernelCall> calls);
  void update(Sequence& sequence, std::span<const KernelCall> calls);

  Context& context_;
  const Driver& driver_;
  Stream& stream_;
  const GraphApi* graphs_;         // Null if none are to be used.
  std::list<Sequence> sequences_;  // The latest first.
  std::list<Sequence> evicted_;    // Their last launches may be unfinished.
  int launches_before_graph_ = 1;
};

}  // namespace anyshape::runtime::cuda_hip
