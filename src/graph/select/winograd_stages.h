#pragma once

// Winograd's F(m, 3): an m × m tile of a 3×3 convolution from (m + 2)² products for each pair of
// channels instead of 9 m². Polynomials are multiplied by their values at 0, ±p…, and infinity.
// These are the stages around the products, which floats and integers share.

#include <functional>
#include <vector>

#include "graph/select/convolution_tiles.h"

namespace anyshape::graph {

struct WinogradPoints {
  int tile = 2;  ///< F(2, 3) has the points ±1, and F(4, 3) has ±`near` and ±`far`.
  double near = 1;
  double far = 2;
  /// F(4, 3) divides the weights of the point at infinity by this, and multiplies their products.
  double infinity_scale = 1;

  int size() const { return tile + 2; }
  /// What weight (y, x) adds to the transformed weight (a, b), in the order [a, b, y, x].
  std::vector<double> weight_coefficients() const;
};

/// How a convolution's products would run: how many in the time of one float32 multiply-add, and on
/// weights of how many bytes.
struct ProductCost {
  double speed = 1;
  int weight_bytes = 4;

  static ProductCost of(const target::TileOperation& operation);
};

/// The tile of at most `largest` with the fewest estimated cycles for one image, 1 standing for the
/// direct way.
int choose_winograd_tile(const tensor::Op& op, const Convolution& convolution,
                         const target::Target& target, ProductCost direct, ProductCost transformed,
                         int largest = 4);

/// Adds the computes of graph/select/winograd.h. `op` and `convolution` must outlive this.
class WinogradStages {
 public:
  /// Gives an element of a tensor [tile, row, column, channel].
  using Reader = std::function<tensor::Scalar(const tensor::Shape&)>;
  /// Gives what a transform stores for `value`, which lies at the indices `at`.
  using Finisher =
      std::function<tensor::Scalar(const tensor::Scalar& value, const tensor::Shape& at)>;

  WinogradStages(tensor::Function& function, const tensor::Op& op, const Convolution& convolution,
                 const WinogradPoints& points);

  const ConvolutionTiles& tiles() const { return tiles_; }
  /// [tile, row, column, `channels`], for tiles of `side` × `side`.
  tensor::Shape shape(int side, const sym::Expr& channels) const;
  Reader reader(tensor::Value value) const;
  tensor::Value add(tensor::Op op, int vector_axis = -1);

  Reader add_input_transforms(const sym::Expr& channels, const Reader& pixels,
                              const Finisher& finish = {});
  /// A copy of `weight`, which is written in the convolution's axes, as [y, x, input, output].
  tensor::Value add_taps(const tensor::Scalar& weight);
  /// Gives the transformed weights [a, b, input, output], from a constant of their coefficients.
  Reader transform_weights(tensor::Value taps, const Array& coefficients);
  /// Gives the convolution's element, in its own axes.
  tensor::Scalar add_output_transforms(const Reader& products, const Finisher& finish = {});

 private:
  using Scalars = std::vector<tensor::Scalar>;
  using Transform = Scalars (*)(const WinogradPoints&, const Scalars&);

  Reader add_transform(const tensor::Shape& shape, int axis, Transform transform,
                       const Reader& read, const Finisher& finish = {});

  tensor::Function& function_;
  ConvolutionTiles tiles_;
  WinogradPoints points_;
};

}  // namespace anyshape::graph
