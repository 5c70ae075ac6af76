#pragma once

#include <compare>
#include <vector>

#include "target/target.h"

namespace anyshape::native::finalizer {

/// The rows, the columns and the depth of every matrix unit's product.
inline constexpr int matrix_side = 16;

/// Numbered as SPIR-V's CooperativeMatrixUse.
enum class MatrixUse { first_operand, second_operand, sums };

struct MatrixPlace {
  int row = 0;
  int column = 0;

  auto operator<=>(const MatrixPlace&) const = default;
};

/// Which elements of a matrix a subgroup's lanes hold. Each set bit in the number of the lane, and
/// in that of its component, adds one step to the element's place.
struct FragmentLayout {
  std::vector<MatrixPlace> lane_steps;
  std::vector<MatrixPlace> component_steps;

  int components() const { return 1 << component_steps.size(); }
  MatrixPlace place(int lane, int component) const;
  bool operator==(const FragmentLayout&) const = default;
};

/// `target` is a GPU with matrices.
FragmentLayout fragment_layout(const target::Target& target, MatrixUse use);

}  // namespace anyshape::native::finalizer
