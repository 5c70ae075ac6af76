#pragma once

// Decode attention, for a few queries over many keys. Its speed is that of reading the KV cache. So
// it packs no panels, reads each row once for all the query heads that share it, and splits the
// keys into pieces for different threads. A second kernel merges the pieces, each of which has had
// a softmax of its own.

#include <functional>
#include <optional>

#include "schedule/scheduled.h"

namespace anyshape::schedule {

/// What a device's choices go by.
struct DecodeSizes {
  sym::Expr queries;  ///< Of one head.
  sym::Expr keys;
  /// How many times all the keys are gone through: by each query of each group of heads.
  sym::Expr passes;
  int64_t heads = 1;  ///< In a group.
  int64_t key_width = 1;
  int64_t value_width = 1;
};
/// Nothing unless `group` is an attention whose heads have fixed widths. Heads that share their
/// keys and values make groups of up to `most_heads`.
std::optional<DecodeSizes> decode_sizes(const tensor::Function& group, int64_t most_heads);

/// The stages of the first kernel. All have the same axes: some outer ones, the piece, the head of
/// a group, and one for keys or for a row's elements. Each has length 1 where it is not needed.
struct PieceStages {
  tensor::Value queries = -1;
  /// Whether the mask leaves any key of the piece. Absent where hidden keys may not be skipped.
  tensor::Value flag = -1;
  tensor::Value scores = -1;
  tensor::Value logits = -1;
  tensor::Value maximum = -1;
  tensor::Value weights = -1;
  tensor::Value total = -1;
  tensor::Value sums = -1;

  int piece_axis = 0;
  int head_axis = 0;
  int last_axis = 0;
  /// In terms of those axes: how many keys lie from the piece's first on. Its further terms
  /// contribute nothing.
  sym::Expr keys_left;
};

/// Computes each of `stages` in `task`, and skips the products of a piece without its flag.
void compute_piece_at(Schedule& schedule, const PieceStages& stages, Loop task);
/// The loops of the first kernel's result whose iterations are independent.
std::vector<Loop> piece_loops(const Schedule& schedule, const PieceStages& stages);
/// The loop of `stage` over the heads of a group, if there are several.
std::vector<Loop> head_loops(const Schedule& schedule, const PieceStages& stages,
                             tensor::Value stage);
/// Makes these the innermost loops of their stage.
void end_in_vectors(Schedule& schedule, std::vector<Loop> unrolled, Loop lanes);

/// Computes `group` in pieces of `piece_keys` keys. `schedule_pieces` schedules the first kernel,
/// and `schedule_other` each other group: the merging, and any reductions that make the queries.
Scheduled in_pieces_of_keys(
    tensor::Function group, int64_t most_heads, int64_t piece_keys,
    const std::function<Schedule(tensor::Function, const PieceStages&)>& schedule_pieces,
    const std::function<Scheduled(const tensor::Function&)>& schedule_other);

}  // namespace anyshape::schedule
