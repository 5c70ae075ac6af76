#pragma once

// What a reduction needs around its loops: a start, accumulators, and their way into the result.

#include <span>

#include "kernel/kernel.h"
#include "lower/storage.h"

namespace anyshape::lower {

/// Whether the stage's own storage must hold the identity before its loop at `position`.
bool starts_reduction(const schedule::Schedule& schedule, const Cursor& cursor, size_t position);
kernel::Block start_reduction(const Cursor& cursor, size_t position, const Storage& storage);

/// A value for each output of a stage, at a cursor in which its output loops are open.
using Element = std::function<tensor::Scalar(const Cursor&)>;
/// Stores `element`, or combines it by `reducer`, in each output that the loops from `position`
/// inwards count through.
kernel::Block update_outputs(const Cursor& cursor, size_t position, const Storage& storage,
                             const Element& element, tensor::Reducer reducer);
/// Copies the cursor's region of its stage from its place in `storage` to `copy`.
kernel::Block copy_outputs(const Cursor& cursor, const std::vector<Storage>& storage,
                           const Storage& copy);

bool starts_accumulators(const schedule::Nest& nest, size_t position);

/// The private accumulators of an `rfactor`, around the loops from `position` inwards. Each thread
/// has its own, one for each iteration of the unrolled and vector loops that they keep apart.
class Accumulators {
 public:
  /// Adds the buffers that it needs to `kernel`. All arguments must outlive this.
  Accumulators(const schedule::Schedule& schedule, const Cursor& cursor, size_t position,
               kernel::Kernel& kernel);

  /// Every thread runs this, since one that stays idle still joins a reduction across threads.
  kernel::Block start() const;
  kernel::Statement add(const Cursor& cursor, tensor::Scalar value,
                        std::vector<sym::Expr> guards) const;
  kernel::Block multiply_by(const Element& factor) const;
  kernel::Block finish(const Storage& storage) const;

 private:
  int add_buffer(const std::string& suffix, MemorySpace space) const;
  sym::Expr slot(const Cursor& cursor, const std::vector<int>& loops) const;
  sym::Expr slots(const std::vector<int>& loops) const;
  tensor::Scalar fold(Cursor cursor, std::span<const int> loops, const Element& element) const;
  tensor::Scalar own_total(const Cursor& cursor) const;
  kernel::Block store_results(const Storage& storage, const Element& result) const;
  kernel::Block reduce_in_registers(const Storage& storage) const;
  kernel::Block reduce_some_threads(const Storage& storage) const;

  const schedule::Schedule& schedule_;
  const Cursor& cursor_;
  kernel::Kernel& kernel_;
  int buffer_;
  std::vector<int> static_loops_;  ///< Those that are `kept_` in the result, or else `folded_`.
  std::vector<int> kept_;
  std::vector<int> folded_;
  std::vector<int> output_threads_;
  std::vector<int> reducing_threads_;
};

}  // namespace anyshape::lower
