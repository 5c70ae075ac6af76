#pragma once

// Where a matrix lies in a subgroup's registers, on a target with `fragments_feature`. It is the
// layout of NVIDIA's `mma.sync`, which is the same for the sums and for the first operand.

namespace anyshape::kernel {

inline constexpr int fragment_side = 16;
inline constexpr int fragment_lanes = 32;
/// Of each lane.
inline constexpr int fragment_components = fragment_side * fragment_side / fragment_lanes;
/// The neighbouring lanes that share a row. Each has two pairs of its columns.
inline constexpr int fragment_row_lanes = 4;

template <class Number>
Number fragment_row(const Number& row_group, int component) {
  return row_group + component / 2 % 2 * (fragment_side / 2);
}

template <class Number>
Number fragment_column(const Number& lane_in_row, int component) {
  return lane_in_row * 2 + (component % 2 + component / 4 * (fragment_side / 2));
}

}  // namespace anyshape::kernel
