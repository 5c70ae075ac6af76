#pragma once

// What `Schedule::tensorize` makes of a product on fragments, and of the two stages that it reads.

#include <array>

#include "kernel/kernel.h"
#include "lower/reductions.h"
#include "lower/storage.h"

namespace anyshape::lower {

/// The shape of the matrices that `stage`, if it is in workgroup memory, is tensorized into or else
/// is read in.
std::optional<target::MatrixShape> matrices_of(const schedule::Schedule& schedule,
                                               tensor::Value stage);

/// As `stage_storage`, in workgroup memory with room for whole matrices and with aligned rows.
std::pair<Storage, sym::Expr> matrix_storage(const Cursor& cursor, int buffer,
                                             const target::MatrixShape& shape);

/// The `matrix` statement, and what it needs, that stands for the last loops of a stage that is
/// tensorized in registers. It is at the place of `cursor`, and adds to `sums`.
kernel::Block multiply_fragments(const Cursor& cursor, const std::vector<Storage>& storage,
                                 const Accumulators& sums, kernel::Kernel& kernel);

/// The sums of a tensorized stage, as a grid of matrices of which each subgroup holds a block.
class MatrixSums {
 public:
  /// `cursor` is outside all the stage's loops. Adds a buffer to `kernel`, which must outlive this.
  MatrixSums(const Cursor& cursor, const target::MatrixShape& shape, kernel::Kernel& kernel);

  kernel::Block start() const;
  /// Stands for the three tensorized loops.
  kernel::Block multiply(const Cursor& cursor, const std::vector<Storage>& storage) const;
  /// Multiplies the sums by a `factor` that is the same along each row. `cursor` is outside those
  /// three loops.
  kernel::Block multiply_by(const Cursor& cursor, const Element& factor) const;
  kernel::Block finish(const Storage& storage) const;

 private:
  /// Takes the slot of a matrix in the buffer, and its first row and column in the stage's region.
  using Action = std::function<kernel::Statement(int64_t, const sym::Expr&, const sym::Expr&)>;
  kernel::Block for_each_matrix(const Action& action) const;
  kernel::Block in_subgroups(kernel::Block body) const;

  target::MatrixShape shape_;
  kernel::Kernel& kernel_;
  int buffer_;
  int row_axis_;
  int column_axis_;
  /// Down and across: the subgroups, and the matrices of each.
  std::array<int64_t, 2> subgroups_{1, 1};
  std::array<int64_t, 2> own_{};
};

}  // namespace anyshape::lower
