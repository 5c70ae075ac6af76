#pragma once

// Sums of products, which is what matrix products and convolutions are, and their packed form.

#include <optional>
#include <vector>

#include "target/target.h"
#include "tensor/function.h"

namespace anyshape::graph {

/// With fewer channels than this, a convolution reads a padded copy of its input in any layout,
/// since a test of the borders for each tap would cost more than the tap.
inline constexpr int64_t few_channels = 16;

/// The sum of `rows` × `columns`, two loads. A register tile takes scalars from the first and
/// vectors from the second. Once it is packed, its term may be any function of loads of the two
/// sorts, and these are the first of each.
struct Contraction {
  tensor::Scalar rows;
  tensor::Scalar columns;
  /// An output axis that `rows` does not use, or only to find the group that a panel lies in.
  int column_axis = -1;
  /// The other axes longer than 1: those that `columns` does not use, and those that it does.
  std::vector<int> row_axes;
  std::vector<int> batch_axes;
};

/// Takes the second factor for the columns, along `op`'s vector axis if it has one and else along
/// the longest axis that fits.
std::optional<Contraction> match_product(const tensor::Op& op);
/// The same for what register tiles run: a float32 product, or any that is packed.
std::optional<Contraction> match_contraction(const tensor::Op& op);
/// A contraction whose columns are in panels.
bool is_packed_contraction(const tensor::Op& op);
/// Whether `op` sums just the products of two loads.
bool is_product_of_loads(const tensor::Op& op);

int vector_lanes(const target::Target& target, DType type);
/// The most rows that a register tile of `width` columns can have.
int tile_rows(const target::Target& target, int64_t width);
/// The width of the register tile that wastes least on `columns` columns.
int64_t panel_width(const target::Target& target, const sym::Expr& columns);
/// The same for a tile that needs a few registers more, to decode its columns.
int64_t narrow_panel_width(const target::Target& target, const sym::Expr& columns);

/// Stores `element`, which is written in the axes of `op` and in reduction axes of the extents
/// `steps`, in the shape [batch…, panel, steps…, width], which a tile reads from start to end.
/// Gives the load that stands for it. A copy fills the last panel up with zeros.
tensor::Scalar add_panels(tensor::Function& function, const tensor::Op& op,
                          const Contraction& contraction, int64_t width, const tensor::Shape& steps,
                          const tensor::Scalar& element);
/// Adds `op` with its columns in panels.
tensor::Value pack_contraction(tensor::Function& function, tensor::Op op,
                               const Contraction& contraction, int64_t width);

}  // namespace anyshape::graph
