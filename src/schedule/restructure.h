#pragma once

// Primitives that change a group's stages rather than their loops. They come before a Schedule.
// They renumber the stages, which keep their roles (see tensor/groups.h).

#include <vector>

#include "graph/fuse/fuse.h"
#include "tensor/function.h"

namespace anyshape::schedule {

/// Makes the result a private stage, and adds a copy of it as the new result. If the stage has
/// a role, the copy is its `epilogue`.
void cache_result(tensor::Function& group);

/// Folds `axes` of a private stage into the last of them, leaving the others of length 1. Bounds
/// inference gives an interval along each axis, so only then can a tile be any run of the pixels of
/// a batch of images.
void flatten_axes(tensor::Function& group, tensor::Value stage, const std::vector<int>& axes);

/// Folds the reduction axes of a stage into one.
void flatten_reduction(tensor::Op& stage);

/// Adds a stage just before `stage` that holds `part` of its body, and has `stage` read
/// that. The new one has the axes of `stage` and then its reduction axes, of length 1 where `part`
/// does not use them, with `innermost` innermost. Gives the new stage.
tensor::Value cache_read(tensor::Function& group, tensor::Value stage, const tensor::Scalar& part,
                         int innermost);

/// Replaces an elementwise stage, whose users read it without guards, by its body.
void inline_stage(tensor::Function& group, tensor::Value stage);

/// Lays a private stage out row-major, but with `axis` innermost.
void store_innermost(tensor::Op& stage, int axis);

/// Pads a reduction's last axis to a multiple of `multiple`, and its bound too. What it reads must
/// be extended likewise, so that the further terms contribute nothing.
void pad_reduction(tensor::Op& stage, int64_t multiple);
/// Extends `axis` of a stage to a multiple of `multiple`. The further elements are `fill`, or
/// without one whatever the body gives there. Stages that it reads along that axis must be extended
/// likewise, and inputs are not read beyond their ends.
void pad_axis(tensor::Function& group, tensor::Value stage, int axis, int64_t multiple,
              const tensor::Scalar& fill = nullptr);

/// Makes a reduction two: a new stage, the `partial`, that reduces each of `pieces` runs of its
/// terms, and the stage itself, now the `reduction`, over those.
void split_reduction(tensor::Function& group, tensor::Value stage, const sym::Expr& pieces,
                     bool pieces_innermost);

enum class KSplit { blocked, interleaved };
/// Split-K: the same, but only the last long reduction axis is split, and the pieces are the new
/// stage's outermost axis. If `pieces` divides that axis, a contraction gives a contraction. If
/// not, the loads get guards, and the body must check no index.
void split_k(tensor::Function& group, tensor::Value stage, int64_t pieces, KSplit split);

/// After either of those, the two groups that compute the `partial` and the rest, each with its own
/// kind and roles.
std::vector<graph::Group> cut_after_partial(tensor::Function group);
/// The same for any group whose stages say by `fused_into` how it is to be cut.
std::vector<graph::Group> extract_pieces(const tensor::Function& group);

}  // namespace anyshape::schedule
