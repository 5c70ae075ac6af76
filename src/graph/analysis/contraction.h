#pragma once

// Sums of products, which is what matrix products and convolutions are, and their packed form.

#include <optional>
#include <vector>

#include "target/target.h"
#include "target/tile_operations.h"
#include "tensor/function.h"

namespace anyshape::graph {

/// The sum of `rows` × `columns`, two loads. A register tile takes scalars from the first and
/// vectors from the second. Once it is packed, its term may be any that a tile operation
/// computes (see tensor/tile.h), and these are its first loads of either sort.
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
/// The same for what a micro-kernel can run: a float32 product, or any that is packed.
std::optional<Contraction> match_contraction(const tensor::Op& op);
/// A contraction whose columns are in panels.
bool is_packed_contraction(const tensor::Op& op);
/// Whether `op` sums just the products of two loads.
bool is_product_of_loads(const tensor::Op& op);

/// A packed term of the form (row × weight) × scale says that several products may be summed
/// before they are scaled. Gives that scale, or null for a term of any other form.
tensor::Scalar scale_of_sums(const tensor::Op& op);
/// The term of a packed contraction on elements, as row × column with any scale in the column.
tensor::Scalar plain_product(const tensor::Op& op);

int vector_lanes(const target::Target& target, DType type);
/// The most rows that a register tile of `width` columns can have, if it applies `operation`.
int tile_rows(const target::Target& target, const target::TileOperation& operation, int64_t width);
/// The same for a float32 product.
int tile_rows(const target::Target& target, int64_t width);
/// The width of the tile that wastes least on `columns` columns: a CPU's register tile, or a GPU's
/// workgroup tile.
int64_t panel_width(const target::Target& target, const sym::Expr& columns);
/// The same for narrow columns. A CPU's tile needs a few registers more to decode them.
int64_t narrow_panel_width(const target::Target& target, const sym::Expr& columns);

/// Stores `element`, which is written in the axes of `op` and in reduction axes of the extents
/// `reduction`, in the shape [batch…, panel, reduction…, width], which a micro-kernel reads from
/// start to end. Gives the load that stands for it. If `element` is a load, the last panel is
/// filled up with zeros.
tensor::Scalar add_panels(tensor::Function& function, const tensor::Op& op,
                          const Contraction& contraction, int64_t width,
                          const tensor::Shape& reduction, const tensor::Scalar& element);
/// Adds `op` with its columns in panels.
tensor::Value pack_contraction(tensor::Function& function, tensor::Op op,
                               const Contraction& contraction, int64_t width);

}  // namespace anyshape::graph
