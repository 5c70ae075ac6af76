#pragma once

#include <map>
#include <string>
#include <vector>

#include "plan/group.h"

namespace anyshape::plan {

/// Appends dispatches, and their scratch blocks, to a Plan.
class Dispatcher {
 public:
  /// The kernels work in `space`.
  Dispatcher(module::Plan& plan, MemorySpace space, const Scheduler& scheduler,
             Resources& resources)
      : plan_(plan), space_(space), scheduler_(scheduler), resources_(resources) {}

  /// Whether kernels can use the buffer of `address`.
  bool reaches(const module::Address& address) const;

  /// `places` are those of the group's inputs, and then of its result. Throws an `unsupported`
  /// error if kernels do not reach one of them.
  void add_group(const tensor::Function& group, std::vector<module::Address> places);
  /// Copies `source` to where `target` lies, and blames it on the origins of `target`.
  void add_copy(const tensor::Op& source, const module::Address& from, const tensor::Op& target,
                const module::Address& to);

 private:
  module::Plan& plan_;
  MemorySpace space_;
  const Scheduler& scheduler_;
  Resources& resources_;
  /// A model's layers repeat, and each different one is scheduled and lowered once.
  std::map<std::string, LoweredGroup> lowered_;
};

}  // namespace anyshape::plan
