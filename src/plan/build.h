#pragma once

#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "bufferize/options.h"
#include "graph/fuse/fuse.h"
#include "kernel/kernel.h"
#include "lower/recipe.h"
#include "module/plan.h"
#include "plan/placed_group.h"

namespace anyshape::plan {

/// The kernels and weights that the Plans of one program share, deduplicated.
class Resources {
 public:
  int add_kernel(kernel::Kernel kernel);
  int add_weight(const Bytes& weight);
  void add_group(PlacedGroup group) { groups_.push_back(std::move(group)); }
  /// Those that were added since the last call.
  std::vector<PlacedGroup> take_groups() { return std::exchange(groups_, {}); }

  std::vector<kernel::Kernel>& kernels() { return kernels_; }
  const std::vector<Bytes>& weights() const { return weights_; }

 private:
  std::vector<kernel::Kernel> kernels_;
  std::map<std::string, int> kernel_numbers_;
  std::vector<Bytes> weights_;
  std::map<std::pair<const std::byte*, size_t>, int> weight_numbers_;
  std::vector<PlacedGroup> groups_;
};

/// Several threads may call it at once.
using Scheduler = std::function<lower::Recipe(tensor::Function group)>;

/// Bufferizes a fused function, and schedules and lowers each of its groups into dispatches. Its
/// statements become the Plan's steps around them. Inputs after the first `model_inputs` are the
/// outputs of the prepare Plan. The kernels work in the default memory space, where the inputs and
/// the weights lie too.
module::Plan build_plan(const tensor::Function& function, int model_inputs,
                        const Scheduler& scheduler, Resources& resources,
                        const bufferize::Options& options = {});

}  // namespace anyshape::plan
