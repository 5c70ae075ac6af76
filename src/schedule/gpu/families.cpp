#include "schedule/gpu/families.h"

#include <algorithm>
#include <numeric>

#include "graph/analysis/contraction.h"
#include "graph/fuse/fuse.h"
#include "schedule/gpu/attention.h"
#include "schedule/gpu/kernels.h"
#include "schedule/gpu/matrices.h"
#include "schedule/gpu/pieces.h"
#include "schedule/gpu/tilings.h"
#include "schedule/restructure.h"
#include "sym/estimate.h"
#include "sym/prove.h"
#include "tensor/strides.h"

namespace anyshape::schedule::gpu {

using tensor::Function;
using tensor::Op;
using tensor::Value;

namespace {

// For up to this many queries, or rows of matrices, tiles would be mostly idle.
constexpr int64_t few_rows = 4;
// A reduction that is expected to be no longer than this is left to one thread.
constexpr double short_reduction = 64;
// A longer reduction is cut into pieces, for workgroups that share one output or a run of them.
constexpr int64_t longest_row = int64_t{32} * 1024;
constexpr int64_t longest_column = int64_t{4} * 1024;
constexpr int64_t pieces_of_longest = 8;
constexpr int64_t most_pieces = 1024;
// Of one thread, on a row of several stages.
constexpr int64_t most_row_steps = int64_t{8} * 1024;

sym::Expr negation(const sym::Expr& condition) { return -1 - condition; }

sym::Expr row_count(const Op& op) {
  return count_of(op, graph::match_contraction(op).value().row_axes);
}

// Whether no reduction follows `stage`.
bool ends_with(const Function& group, Value stage) {
  return std::all_of(group.ops.begin() + stage + 1, group.ops.end(), graph::is_elementwise);
}

/// Where a group's inputs and result are, and at which sizes it is to be computed.
struct Use {
  std::vector<int> memories;
  sym::Expr condition;

  Use where(const sym::Expr& more) const {
    if (sym::holds(more) == sym::Answer::yes) return *this;
    return {memories, sym::holds(condition) == sym::Answer::yes ? more : sym::min(condition, more)};
  }
  bool is_never() const { return sym::holds(condition) == sym::Answer::no; }
};

class Chooser {
 public:
  Chooser(int first_scratch, std::optional<target::MatrixShape> matrices)
      : first_scratch_(first_scratch), matrices_(matrices) {}

  void add(Function group, const Use& use) {
    if (use.is_never()) return;
    const std::vector<Value> stages = stages_of(group);
    const std::vector<Value> contractions = contractions_of(group);
    if (stages.size() == 1 && graph::is_elementwise(group.ops.back())) {
      add_map(std::move(group), use);
    } else if (contractions.size() > 1 && panels_of(group, contractions.back()) >= 0) {
      add_attention(std::move(group), contractions.back(), use);
    } else if (!contractions.empty()) {
      add_contraction(std::move(group), contractions.back(), use);
    } else if (Function alone = group; find_epilogue(alone) && stages_of(alone).size() == 2) {
      add_reduction(std::move(alone), use);
    } else if (stages.size() == 1) {
      add_part("plain", schedule_plain(std::move(group)), use);
    } else {
      const sym::Expr fits = add_rows("rows", group, use);
      add_pieces(cut(std::move(group), Between::apart), use.where(negation(fits)));
    }
  }

  Parts take() { return std::move(parts_); }

 private:
  void name(const char* family) {
    if (parts_.family.empty()) parts_.family = family;
  }

  void add_part(const char* family, Schedule schedule, const Use& use) {
    name(family);
    parts_.parts.push_back({std::move(schedule), use.memories, use.condition});
  }

  Schedule schedule_tiles(Function group) const {
    std::optional<Schedule> tensorized;
    if (matrices_) tensorized = schedule_matrices(group, *matrices_);
    return tensorized ? std::move(*tensorized)
                      : schedule_contraction(std::move(group), usual_tile_rows);
  }

  void add_map(Function group, const Use& use) {
    if (auto transpose = schedule_transpose(group)) {
      add_part("transpose", std::move(*transpose), use);
    } else {
      add_part("map", schedule_map(std::move(group)), use);
    }
  }

  // Gives the condition under which a row fits one workgroup.
  sym::Expr add_rows(const char* family, const Function& group, const Use& use) {
    const RowAxes rows = shared_rows(group);
    const RowCost cost = cost_of_row(group, rows);
    sym::Expr fits =
        sym::min(target::most_workgroup_bytes - cost.bytes, most_row_steps - cost.steps);
    if (const Use fitting = use.where(fits); !fitting.is_never()) {
      add_part(family, schedule_rows(group, rows), fitting);
    }
    return fits;
  }

  void add_attention(Function group, Value last, const Use& use) {
    name("attention");
    const sym::Expr is_short = few_rows - row_count(group[last]);
    const sym::Expr fits = add_rows("attention", unpacked(group), use.where(is_short));
    const Use tiled = use.where(negation(sym::min(is_short, fits)));
    if (tiled.is_never()) return;
    const graph::Contraction product = graph::match_contraction(group[last]).value();
    // Narrower products are left to the tiles, which a device's matrices may take.
    if (!product.row_axes.empty() && graph::is_product_of_loads(group[last]) &&
        ends_with(group, last)) {
      if (const auto attention =
              match_attention(unpacked(group), product.row_axes.back(), product.column_axis)) {
        parts_.parts.push_back({write_attention(*attention), tiled.memories, tiled.condition});
        return;
      }
    }
    std::vector<graph::Group> pieces = cut(group, Between::with_last_contraction);
    if (!has_row_prologue(pieces.back().function)) {
      add_pieces(cut(std::move(group), Between::together), tiled);
      return;
    }
    add_pieces(std::move(pieces), tiled, [&](Function piece, const Use& own) {
      if (own.memories.back() == use.memories.back()) {
        add_part("attention", schedule_tiles(std::move(piece)), own);
      } else {
        add(std::move(piece), own);
      }
    });
  }

  void add_contraction(Function group, Value stage, const Use& use) {
    name("contraction");
    if (std::vector<graph::Group> pieces = cut(group, Between::together); pieces.size() > 1) {
      add_pieces(std::move(pieces), use);
      return;
    }
    Use left = use;
    const std::vector<Tiling> tilings = tilings_for(group, stage);
    const sym::Expr is_short = few_rows - row_count(group[stage]);
    if (const Use tiled = use.where(negation(is_short));
        matrices_ && tilings.back().rows >= usual_tile_rows && !tiled.is_never()) {
      if (auto tensorized = schedule_matrices(group, *matrices_)) {
        add_part("contraction", std::move(*tensorized), tiled);
        left = use.where(is_short);
      }
    }
    for (const Tiling& tiling : tilings) {
      if (const Use own = left.where(tiling.condition); !own.is_never()) {
        add_tiling(group, tiling, own);
      }
      left = left.where(negation(tiling.condition));
    }
  }

  void add_tiling(Function group, const Tiling& tiling, const Use& use) {
    switch (tiling.kind) {
      case Tiling::Kind::reduction:
        return add(unpacked(std::move(group)), use);
      case Tiling::Kind::few_rows:
        return add_part("contraction", schedule_few_rows(std::move(group), tiling.rows), use);
      case Tiling::Kind::tiles:
        return add_part("contraction", schedule_contraction(std::move(group), tiling.rows), use);
      case Tiling::Kind::split:
        break;
    }
    const Value stage = find_epilogue(group).value().first;
    split_k(group, stage, tiling.pieces, KSplit::blocked);
    group[stage + 1].fused_into = stage + 2;
    add_pieces(graph::extract_groups(group), use, [&](Function piece, const Use& own) {
      if (own.memories.back() == use.memories.back()) {
        add_reduction_kernel(std::move(piece), false, own);
      } else {
        add_part("contraction", schedule_contraction(std::move(piece), tiling.rows), own);
      }
    });
  }

  // `group` is a reduction with its epilogue.
  void add_reduction(Function group, const Use& use) {
    const Value stage = group.size() - 2;
    const sym::Expr steps = sym::product(group[stage].reduction);
    const bool along_rows = tensor::innermost_axis(group[stage]) < 0 ||
                            graph::row_reduction_axis(group, group[stage]) >= 0;
    const int64_t longest = along_rows ? longest_row : longest_column;
    add_reduction_kernel(group, along_rows, use.where(longest - steps));

    const Use too_long = use.where(steps - 1 - longest);
    if (too_long.is_never()) return;
    const sym::Expr pieces = sym::ceil_div(steps, longest / pieces_of_longest);
    split_reduction(group, stage, sym::max(sym::min(pieces, most_pieces), 1), along_rows);
    group[stage + 1].fused_into = stage + 2;
    add_pieces(graph::extract_groups(group), too_long, [&](Function piece, const Use& own) {
      add_reduction_kernel(std::move(piece), along_rows, own);
    });
  }

  void add_reduction_kernel(Function group, bool along_rows, const Use& use) {
    if (use.is_never()) return;
    const auto [stage, runs] = find_epilogue(group).value();
    if (sym::estimate(sym::product(group[stage].reduction)) <=
        (along_rows ? short_reduction / 4 : short_reduction)) {
      add_part("stencil", schedule_stencil(std::move(group), runs), use);
    } else if (along_rows) {
      // Each output is a row of its own.
      RowAxes rows{{stage, stored_axes(group[stage])}, {stage + 1, stored_axes(group[stage + 1])}};
      add_part("rows", schedule_rows(std::move(group), std::move(rows)), use);
    } else {
      add_part("columns", schedule_columns(std::move(group), runs), use);
    }
  }

  void add_pieces(std::vector<graph::Group> pieces, const Use& use,
                  const std::function<void(Function, const Use&)>& add_piece = {}) {
    if (use.is_never()) return;
    std::map<Value, int> memory_of{{pieces.back().result, use.memories.back()}};
    for (Value input = 0; input + 1 < std::ssize(use.memories); ++input) {
      memory_of[input] = use.memories[input];
    }
    for (graph::Group& piece : pieces) {
      const Op& result = piece.function.ops.back();
      const sym::Expr elements = sym::product(result.shape);
      if (!memory_of.contains(piece.result)) {
        memory_of[piece.result] = first_scratch_ + static_cast<int>(parts_.scratch_bytes.size());
        parts_.scratch_bytes.push_back(
            sym::select(use.condition, elements * size_of(result.type), 0));
      }
      // A kernel takes each axis of its result to have an iteration.
      Use own = use.where(elements - 1);
      if (own.is_never()) continue;
      own.memories.clear();
      for (const Value operand : piece.operands) own.memories.push_back(memory_of.at(operand));
      own.memories.push_back(memory_of.at(piece.result));
      if (add_piece) {
        add_piece(std::move(piece.function), own);
      } else {
        add(std::move(piece.function), own);
      }
    }
  }

  int first_scratch_;
  std::optional<target::MatrixShape> matrices_;
  Parts parts_;
};

}  // namespace

Parts schedule_group(Function group, const target::Target& target) {
  if (sym::product(group.ops.back().shape) == 0) return {"map"};
  Use use{std::vector<int>(group.inputs().size() + 1)};
  std::iota(use.memories.begin(), use.memories.end(), 0);
  Chooser chooser(static_cast<int>(use.memories.size()), target.matrices);
  chooser.add(std::move(group), use);
  return chooser.take();
}

}  // namespace anyshape::schedule::gpu
