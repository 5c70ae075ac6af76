#include "native/finalize/targets/fragment_layouts.h"

#include <utility>

namespace anyshape::native::finalizer {
namespace {

MatrixPlace add_steps(MatrixPlace place, const std::vector<MatrixPlace>& steps, int number) {
  for (size_t bit = 0; bit < steps.size(); ++bit) {
    if ((number >> bit & 1) == 0) continue;
    place = {place.row + steps[bit].row, place.column + steps[bit].column};
  }
  return place;
}

FragmentLayout transposed(FragmentLayout layout) {
  for (auto* steps : {&layout.lane_steps, &layout.component_steps}) {
    for (MatrixPlace& step : *steps) std::swap(step.row, step.column);
  }
  return layout;
}

// The PTX ISA's "Matrix Fragments for mma.m16n8k16". Where that has 8 columns, the components of
// another 8 follow.
FragmentLayout mma_layout(MatrixUse use) {
  if (use == MatrixUse::second_operand) {
    return {{{2, 0}, {4, 0}, {0, 1}, {0, 2}, {0, 4}}, {{1, 0}, {8, 0}, {0, 8}}};
  }
  return {{{0, 2}, {0, 4}, {1, 0}, {2, 0}, {4, 0}}, {{0, 1}, {8, 0}, {0, 8}}};
}

// Component c of lane l is in row 4 (l / 16) + c and column l % 16.
FragmentLayout mfma_layout(MatrixUse use) {
  if (use == MatrixUse::first_operand) return transposed(mfma_layout(MatrixUse::second_operand));
  return {{{0, 1}, {0, 2}, {0, 4}, {0, 8}, {4, 0}, {8, 0}}, {{1, 0}, {2, 0}}};
}

// The two halves of a wavefront hold the even and the odd rows of the sums, and each has a whole
// copy of the operands.
FragmentLayout wmma_layout(MatrixUse use) {
  if (use == MatrixUse::first_operand) return transposed(wmma_layout(MatrixUse::second_operand));
  if (use == MatrixUse::sums) {
    return {{{0, 1}, {0, 2}, {0, 4}, {0, 8}, {1, 0}}, {{2, 0}, {4, 0}, {8, 0}}};
  }
  return {{{0, 1}, {0, 2}, {0, 4}, {0, 8}, {0, 0}}, {{1, 0}, {2, 0}, {4, 0}, {8, 0}}};
}

}  // namespace

MatrixPlace FragmentLayout::place(int lane, int component) const {
  return add_steps(add_steps({}, lane_steps, lane), component_steps, component);
}

FragmentLayout fragment_layout(const target::Target& target, MatrixUse use) {
  if (target.architecture == target::Architecture::nvptx) return mma_layout(use);
  return target.machine.subgroup_size == 64 ? mfma_layout(use) : wmma_layout(use);
}

}  // namespace anyshape::native::finalizer
