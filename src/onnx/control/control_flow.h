#pragma once

// Builds branches and loops whose outcome is known only at run time. A body may capture any tensor
// around it, and may be called more than once. Tensors that it makes must escape only through its
// results.

#include <functional>
#include <vector>

#include "onnx/import/builder.h"

namespace anyshape::onnx {

using Tensors = std::vector<Tensor>;
using Branch = std::function<Tensors()>;

/// Rounds the results of a region to their `types`, since some 16-bit floats leave it as float32.
Tensors round_each(Builder& builder, Tensors results, const std::vector<DType>& types);

/// The results of `then` if `condition` ≥ 0, and else those of `otherwise`. A branch that is
/// invalid for every input fails only the runs that take it.
Tensors branch(Builder& builder, const Expr& condition, const Branch& then,
               const Branch& otherwise);
/// The same, but nothing if the two differ in the number or ranks of their results, or if `agree`,
/// which is asked once both are built, says no.
std::optional<Tensors> try_branch(Builder& builder, const Expr& condition, const Branch& then,
                                  const Branch& otherwise, const std::function<bool()>& agree);

/// A switch: requires `value` to lie in [`first`, `last`], and gives the results of `body` for that
/// number.
Tensors choose_among(Builder& builder, const Expr& value, int64_t first, int64_t last,
                     const std::function<Tensors(int64_t)>& body);
/// Scatters `values` to a list of `rank` entries: entry `axes[k]` is `values[k]`, and the rest are
/// `otherwise`. Each of `axes` is required to lie in [−rank, rank), and to differ from the others.
Indices spread(Facts& facts, const Indices& axes, const Indices& values, int rank,
               const Expr& otherwise);
/// The results of `body` for the set of axes that `axes` name, in rising order.
Tensors choose_axes(Builder& builder, const std::vector<Expr>& axes, int rank,
                    const std::function<Tensors(const std::vector<int>&)>& body);

/// What one iteration of a loop gives.
struct Iteration {
  Tensors carried;   ///< For the next iteration. Their extents may change, but not their ranks.
  Tensors stacked;   ///< Those of all iterations are stacked along a new first axis.
  Expr proceed = 0;  ///< The loop ends after an iteration in which this is negative.
  Tensors joined;    ///< Those of all iterations are joined along their first axis.
};

/// Takes at most `limit` iterations, counted from 0. Gives the last carried values, then the
/// stacked ones, then the joined ones.
Tensors repeat(Builder& builder, const Expr& limit, const Tensors& carried,
               const std::function<Iteration(const Expr& iteration, const Tensors& carried)>& body);

}  // namespace anyshape::onnx
