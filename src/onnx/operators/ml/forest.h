#pragma once

// Decision trees as tables, which kernels walk a level at a time for every row and tree at once.

#include "onnx/operators/common.h"

namespace anyshape::onnx {

struct Forest {
  /// The results of comparing a feature with a threshold, as bits.
  enum Outcome : uint8_t { is_less = 1, is_equal = 2, is_greater = 4, is_missing = 8 };

  /// A branch or a leaf, by its position in that list. Nodes may be shared, but form no cycle.
  struct Link {
    bool is_leaf = false;
    int64_t position = 0;
  };
  struct Branch {
    int64_t feature = 0;
    double threshold = 0;
    int outcomes = 0;  ///< Those that lead to `then`.
    Link then;
    Link otherwise;
  };
  struct Weight {
    int64_t leaf = 0;
    int64_t target = 0;
    double value = 0;
  };

  std::vector<Link> roots;
  std::vector<Branch> branches;
  int64_t leaves = 0;
  int64_t targets = 1;
  std::vector<Weight> weights;
};

/// [rows, targets]: the weights of the leaves that each row of `x` reaches, combined over the
/// trees. A target that none of them has gives 0. Tables that contradict themselves are refused.
Tensor combine_leaves(Node& node, const Forest& forest, const Tensor& x, Reducer reducer);

}  // namespace anyshape::onnx
