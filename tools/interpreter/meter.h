#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "interpreter/interpret.h"

namespace anyshape::kernel::interpreter {

/// Coalesces the accesses of one statement into those that a GPU's subgroups would make, and counts
/// what they cost.
class Meter {
 public:
  Meter(const Kernel& kernel, const Dispatch& dispatch) : kernel_(kernel), dispatch_(dispatch) {}

  /// What is noted until the next `finish` belongs to this lane of a vector loop.
  void start_lane(const sym::Expr& variable, int64_t lane);
  void note(const tensor::ScalarNode& load, int64_t index, int thread) {
    note({&load, load.source, &load.indices[0], &load.guards, false}, index, thread);
  }
  void note(const Statement& store, int64_t index, int thread) {
    note({&store, store.buffer, &store.value, &store.guards, true}, index, thread);
  }
  /// After `store` has written this many elements.
  void finish(const Statement& store, int64_t elements);

  const Traffic& traffic() const { return traffic_; }

 private:
  struct Source {
    const void* identity = nullptr;
    int buffer = 0;
    const sym::Expr* index = nullptr;
    const std::vector<sym::Expr>* guards = nullptr;
    bool writes = false;
  };
  struct Touch {
    int64_t lane = 0;  ///< 0 for all lanes that move together.
    int thread = 0;
    int64_t index = 0;
    auto operator<=>(const Touch&) const = default;
  };
  /// A load or a store in the kernel's text.
  struct Site {
    Source source;
    int width = 1;  ///< The elements that a thread moves in one instruction.
    bool has_one_access = true;
    int runs = 0;
    std::vector<Touch> touches;
  };

  void note(const Source& source, int64_t index, int thread);
  Site make_site(const Source& source) const;
  void count_sectors(const Site& site, std::span<const Touch> access);
  void count_conflicts(const Site& site, std::span<const Touch> access);

  const Kernel& kernel_;
  const Dispatch& dispatch_;
  sym::Expr lane_variable_;
  int64_t lane_ = 0;
  std::map<const void*, Site> sites_;
  Site* latest_ = nullptr;
  std::vector<Site*> touched_;
  int64_t bytes_loaded_ = 0;
  Traffic traffic_;
};

}  // namespace anyshape::kernel::interpreter
