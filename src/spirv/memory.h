#pragma once

#include <set>
#include <span>
#include <vector>

#include "kernel/workgroup.h"
#include "spirv/indices.h"
#include "spirv/launch.h"

namespace anyshape::spirv {

/// Emits the loads and stores of a kernel's buffers, and eliminates redundant loads: an element is
/// not loaded again until its buffer may have changed.
class Memory {
 public:
  Memory(Builder& builder, Indices& indices, Launch& launch, const kernel::Kernel& kernel,
         kernel::WorkgroupLayout layout, std::set<int> aligned);

  void allocate(int buffer, const sym::Expr& elements);
  /// Zeroes a private buffer that is small enough for registers. A variable keeps its value from
  /// one iteration of a loop to the next, so one that idle threads leave unwritten would otherwise
  /// hold its registers all through the loop.
  void clear_registers(int buffer);
  bool is_argument(int buffer) const { return kernel_.buffers[buffer].is_argument(); }
  /// Whether `index` is a constant inside a private buffer: a register, which needs no guard.
  bool is_register(int buffer, const sym::Expr& index) const;

  /// A predicated load, which gives `fill` where `condition` is false. The id 0 means always true.
  Id load(int buffer, const sym::Expr& index, Id condition = 0, uint64_t fill = 0);
  void store(int buffer, const sym::Expr& index, Id value);

  /// Loads the adjacent elements at `indices` of an argument with as few vector loads as possible.
  /// Later calls of `load` reuse the results.
  void load_together(int buffer, std::span<const sym::Expr> indices, Id condition, uint64_t fill);
  /// Whether the `count` elements from `first` on are one aligned four-word vector (a quad) of
  /// workgroup memory.
  bool is_quad(int buffer, const sym::Expr& first, size_t count) const;
  /// Likewise stores `values` from `first` on, to an argument or as a quad.
  void store_together(int buffer, const sym::Expr& first, const Words& values);

  /// A pointer to the four words from `index` on, in workgroup memory of a constant size.
  Id quad_pointer(int buffer, const sym::Expr& index);
  Id word_pointer(int buffer, const sym::Expr& index) {
    return word_pointer(word_position(buffer, index, 0));
  }
  /// A pointer to `lanes` elements of an argument.
  Id device_pointer(int buffer, const sym::Expr& index, int lanes);
  bool is_aligned(int argument) const { return aligned_.contains(argument); }
  /// Changes whenever the buffer's contents may have.
  uint32_t version(int buffer) const { return states_[buffer].version; }

  /// Invalidates all remembered loads. Call it where other threads, or an earlier iteration of a
  /// loop, may have written.
  void forget_loads();

 private:
  struct State {
    bool is_read_only = true;
    uint32_t version = 0;  ///< Changes whenever the contents may have.
    Id variable = 0;       ///< A private buffer's.
    int64_t elements = 0;
  };

  DType type_of(int buffer) const { return kernel_.buffers[buffer].type; }
  Words key_of(int buffer, const sym::Expr& index, Id condition, uint64_t fill);
  Id read(int buffer, const sym::Expr& index);
  uint32_t alignment_of(int buffer, const sym::Expr& first, int lanes) const;
  Id read_device(int buffer, const sym::Expr& first, int lanes);
  void write_device(int buffer, const sym::Expr& first, int lanes, Id value);
  Id private_pointer(int buffer, const sym::Expr& index);
  sym::Expr word_position(int buffer, const sym::Expr& index, int half) const;
  Id word_pointer(const sym::Expr& position);
  Id quad_pointer(const sym::Expr& position);
  Id read_word(int buffer, const sym::Expr& position);
  Id read_workgroup(int buffer, const sym::Expr& index);
  void write_workgroup(int buffer, const sym::Expr& index, Id value);

  Builder& builder_;
  Indices& indices_;
  Launch& launch_;
  const kernel::Kernel& kernel_;
  kernel::WorkgroupLayout layout_;
  std::set<int> aligned_;
  std::vector<State> states_;
  Id workgroup_block_ = 0;
};

}  // namespace anyshape::spirv
