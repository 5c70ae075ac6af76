#pragma once

#include <map>
#include <string>
#include <vector>

#include "plan/group.h"

namespace anyshape::plan {

/// A group that copies `source` to the strides of `target`, and has the origins of `target`.
tensor::Function copy_group(const tensor::Op& source, const tensor::Op& target);

/// Appends dispatches, and their scratch blocks, to a Plan.
class Dispatcher {
 public:
  /// The kernels work in `space`.
  Dispatcher(module::Plan& plan, MemorySpace space, const Scheduler& scheduler,
             Resources& resources)
      : plan_(plan), space_(space), scheduler_(scheduler), resources_(resources) {}

  MemorySpace space() const { return space_; }
  /// Whether kernels can use the buffer of `address`.
  bool reaches(const module::Address& address) const;

  /// Generates the kernels of `groups` on all processors, for when each is added.
  void generate_ahead(const std::vector<graph::Group>& groups);
  /// `places` are those of the group's inputs, and then of its results. Kernels must reach them
  /// all.
  void add_group(const tensor::Function& group, std::vector<module::Address> places);

 private:
  module::Plan& plan_;
  MemorySpace space_;
  const Scheduler& scheduler_;
  Resources& resources_;
  /// Keyed by the group's text. A model's layers repeat, so each distinct group is scheduled and
  /// lowered only once.
  std::map<std::string, LoweredGroup> lowered_;
  std::map<std::string, GroupKernels> generated_;
};

}  // namespace anyshape::plan
