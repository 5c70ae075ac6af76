#pragma once

#include <set>
#include <span>
#include <vector>

#include "kernel/workgroup.h"
#include "spirv/indices.h"
#include "spirv/launch.h"

namespace anyshape::spirv {

/// Reads and writes a kernel's buffers. An element that has been loaded is not loaded again until
/// its buffer may have changed.
class Memory {
 public:
  Memory(Builder& builder, Indices& indices, Launch& launch, const kernel::Kernel& kernel,
         kernel::WorkgroupLayout layout, std::set<int> aligned);

  void allocate(int buffer, const sym::Expr& elements);
  bool is_argument(int buffer) const { return kernel_.buffers[buffer].is_argument(); }
  /// Whether `index` is a constant inside a private buffer: a register, which needs no guard.
  bool is_register(int buffer, const sym::Expr& index) const;

  /// Gives `fill` unless `condition`, which may be 0, holds.
  Id load(int buffer, const sym::Expr& index, Id condition = 0, uint64_t fill = 0);
  void store(int buffer, const sym::Expr& index, Id value);

  /// Loads the neighbouring elements at `indices` of an argument in as few accesses as may be, for
  /// `load` to find.
  void load_together(int buffer, std::span<const sym::Expr> indices, Id condition, uint64_t fill);
  /// Whether `count` elements from `first` on are one of the vectors of workgroup memory.
  bool is_quad(int buffer, const sym::Expr& first, size_t count) const;
  /// Likewise stores `values` from `first` on, to an argument or as a quad.
  void store_together(int buffer, const sym::Expr& first, const Words& values);

  /// To the four words from `index` on, in workgroup memory of a constant size.
  Id quad_pointer(int buffer, const sym::Expr& index);
  /// Changes whenever the buffer's contents may have.
  uint32_t version(int buffer) const { return states_[buffer].version; }

  /// For where other threads, or an earlier iteration of a loop, may have written.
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
  Id device_pointer(int buffer, const sym::Expr& index, int lanes);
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
