#pragma once

// What the forms of graph/quantize/dot_products.h share: the factors of a contraction as small
// integers, and the words that those are packed into.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "graph/analysis/contraction.h"
#include "target/tile_operations.h"

namespace anyshape::graph {

inline constexpr sym::Range signed_byte{-128, 127};

bool is_within(const std::optional<sym::Range>& range, sym::Range bounds);
/// Whether a tile operation takes all of `values` as `operand`.
bool holds(const target::TileOperand& operand, sym::Range values);

/// An i32 constant.
tensor::Scalar word_constant(int64_t value);
bool is_zero(const tensor::Scalar& x);
tensor::Scalar binary(tensor::ScalarOp op, const tensor::Scalar& a, const tensor::Scalar& b);
/// `parts` side by side in a word, the first lowest.
tensor::Scalar word_of(const std::vector<tensor::Scalar>& parts, int bits);

/// An element as steps × scale.
struct Scaled {
  tensor::Scalar steps;
  tensor::Scalar scale = tensor::constant(DType::f32, 1);
};

/// Steps as code − zero. The code is an i32, and the zero an i32 or an f32.
struct Coded {
  tensor::Scalar code;
  tensor::Scalar zero;
};

/// Nothing unless the code can be brought within `bounds`.
std::optional<Coded> split_zero(const tensor::Function& function, const tensor::Scalar& steps,
                                sym::Range bounds);

/// A contraction whose last reduction axis, the depth, runs through axis `depth_axis` of its rows'
/// source. All that it adds to `function` has the origins of `op`.
struct IntegerProduct {
  IntegerProduct(tensor::Function& function, const tensor::Op& op, const Contraction& contraction,
                 int depth_axis);

  tensor::Function& function;
  const tensor::Op& op;
  const Contraction& contraction;
  int last_axis;  ///< Of the reduction.
  std::string step_name;
  sym::Expr depth;
  /// Of the rows' source without its depth. `rows` is written in those axes and the step.
  tensor::Shape row_shape;
  tensor::Shape row_indices;
  Scaled rows;
  Scaled columns;

  bool is_summed_over(const tensor::Scalar& x) const;
  /// A term that is written as `rows` is, in the axes of the product.
  tensor::Scalar in_product(const tensor::Scalar& of_rows) const;
  /// Beyond the depth it may be anything, but reads only what is there.
  tensor::Scalar at_step(const tensor::Scalar& x, const sym::Expr& step) const;
  /// `steps` at `count` steps that lie `distance` apart, with zeros beyond the depth.
  std::vector<tensor::Scalar> spaced(const tensor::Scalar& steps, const sym::Expr& first,
                                     const sym::Expr& distance, int count) const;
  /// The same of the rows.
  std::vector<tensor::Scalar> row_steps(const sym::Expr& first, const sym::Expr& distance,
                                        int count) const;
  /// `steps` with their quantisation written out, so that the rows are never stored as bytes.
  tensor::Scalar from_floats(const tensor::Scalar& steps) const;

  tensor::Value add(tensor::Op part);
  /// A tensor with the axes `inner` in place of the rows' depth.
  tensor::Value add_row_words(const tensor::Shape& inner,
                              const std::function<tensor::Scalar(const tensor::Shape&)>& word);
  /// Reads such a tensor as the product reads its rows.
  tensor::Scalar load_rows(tensor::Value source, const tensor::Shape& inner) const;
  /// Stores `element` in panels, as `add_panels` does.
  tensor::Scalar store(const tensor::Shape& steps, const tensor::Scalar& element, int64_t width);
  /// The sum that a register tile runs.
  tensor::Value add_packed(tensor::Shape steps, tensor::Scalar term);
  /// The sum of a term of one operand, for each element of the product.
  tensor::Scalar add_side_sum(const tensor::Shape& steps, const tensor::Scalar& term);
};

}  // namespace anyshape::graph
