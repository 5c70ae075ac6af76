#pragma once

#include <optional>
#include <string>
#include <vector>

#include "kernel/kernel.h"
#include "target/target.h"
#include "target/tile_operations.h"
#include "tensor/function.h"

namespace anyshape::schedule {

/// An axis of a stage, or something that splits and merges made of its axes.
struct Loop {
  tensor::Value stage = -1;
  int id = -1;
  bool operator==(const Loop&) const = default;
};

/// What a split does about a last piece that is shorter than the others.
enum class Tail {
  guard,  ///< One body for all pieces: a shorter loop, or predicates where it is unrolled or a
          ///< vector.
  peel,   ///< One body for whole pieces, and a guarded one for the last.
  every,  ///< A body for each length.
};

struct Split {
  Loop outer;
  Loop inner;
};

enum class Derivation { axis, reduction_axis, unit, outer, inner, merged };

struct Variable {
  std::string name;
  Derivation derivation = Derivation::axis;
  /// The axis's number, the variable that was split, or the outer one of those that were merged.
  int source = 0;
  int second_source = -1;  ///< The inner one of those that were merged.
  bool reduces = false;
  kernel::LoopKind kind = kernel::LoopKind::serial;

  /// What it became: nothing if it is a loop, else the merged variable, or the outer half of its
  /// split, which the inner half follows.
  int successor = -1;
  sym::Expr factor;
  Tail tail = Tail::guard;

  /// Whether all its iterations are laid out side by side.
  bool is_static() const {
    return kind == kernel::LoopKind::unrolled || kind == kernel::LoopKind::vector;
  }
};

struct Prefetch {
  int loop = 0;
  tensor::Value operand = 0;
  sym::Expr element;
  kernel::Reuse reuse = kernel::Reuse::likely;
};

/// What `Schedule::pipeline` does about a loop whose loads cannot be issued early.
enum class IfUnable { refuse, skip };

struct Pipeline {
  int loop = 0;
  IfUnable if_unable = IfUnable::refuse;
  int64_t ring = 0;  ///< The depth of `Schedule::pipeline_copies`.
};

/// How one compute of a group is run.
struct Nest {
  std::vector<Variable> variables;
  /// The variables that are loops, outermost first. Axes of length 1 have none.
  std::vector<int> loops;
  /// Inside which loop it is computed. Without one: at the start of the kernel.
  std::optional<Loop> place;
  bool is_accumulator = false;  ///< Of the reduction at `place`. See `Schedule::compute_with`.
  tensor::Scalar condition;     ///< See `Schedule::compute_if`.
  std::vector<int> whole_axes;
  int64_t padded_row_lanes = 0;      ///< See `Schedule::pad_rows`. 0 for no padding.
  std::optional<MemorySpace> space;  ///< See `Schedule::store_in`.
  /// See `Schedule::rfactor`.
  int accumulates_from = -1;
  std::vector<int> partial_loops;
  std::vector<Prefetch> prefetches;
  std::vector<Pipeline> pipelines;
  /// The row of the table that its innermost loops apply, or null. See `Schedule::tensorize`.
  const target::TileOperation* tile_operation = nullptr;
  /// If that takes fragments, the shape of the matrices that its last three loops become.
  std::optional<target::MatrixShape> matrices;
  bool has_fragments =
      false;  ///< It is four loops instead. See `Schedule::tensorize_in_registers`.
  bool is_replicated = false;  ///< See `Schedule::reduce_in_fragments`.
};

/// A stage's loops over a tile that lies in registers as matrices do. See kernel/fragments.h.
struct FragmentLoops {
  std::vector<Loop> threads;     ///< The subgroups, the rows of lanes, and the lanes in a row.
  std::vector<Loop> matrices;    ///< Of a subgroup, down and across.
  std::vector<Loop> components;  ///< The halves across, the halves down, and a pair of columns.
};

struct Parameter {
  sym::Expr symbol;
  sym::Expr value;
};

/// A group of computes (see graph/fuse/fuse.h), and the loops that will run them. Each compute is a
/// stage. A stage starts with a loop for each axis in the order of its strides, then one for each
/// reduction axis. No primitive changes what is computed, and an illegal one throws with its
/// reason.
class Schedule {
 public:
  explicit Schedule(tensor::Function group);

  const tensor::Function& group() const { return group_; }
  /// The stage whose values are the kernel's last result. Each part of a stage that
  /// `is_also_stored` is copied to its result once it is computed, so those parts have to cover the
  /// stage once.
  tensor::Value result() const { return group_.size() - 1; }
  const Nest& nest(tensor::Value stage) const { return nests_[stage]; }
  const std::vector<Parameter>& parameters() const { return parameters_; }

  static Loop axis(tensor::Value stage, int axis) { return {stage, axis}; }
  Loop reduction_axis(tensor::Value stage, int axis) const;
  /// The loops that a stage has now, outermost first.
  std::vector<Loop> loops(tensor::Value stage) const;
  /// A loop of one iteration outside all others, for a stage that has none to spare.
  Loop outermost_unit_loop(tensor::Value stage);

  /// For messages and for the kernel's text. No other loop may have the name.
  void rename(Loop loop, std::string name);

  /// `factor` is a positive constant, or that times a `parameter`.
  Split split(Loop loop, const sym::Expr& factor, Tail tail = Tail::guard);
  /// One loop, in the place of the first, that counts through all of `loops`, the last fastest.
  Loop merge(const std::vector<Loop>& loops);
  /// Gives `loops` this order, in the places that they have between them.
  void reorder(const std::vector<Loop>& loops);
  /// In each iteration of `loop`, first computes the part of `stage` that the iteration reads, into
  /// private memory. What several iterations read is computed again.
  void compute_at(tensor::Value stage, Loop loop);
  /// Skips that part where `condition` is false. That is a bool in terms of the stage's axes, along
  /// which the part has one element, and the stage's users may read it only in a select on it.
  void compute_if(tensor::Value stage, tensor::Scalar condition);
  /// Makes that part cover all of `axis`.
  void compute_whole(tensor::Value stage, int axis);
  /// Starts each row of that part on a cache line, and keeps its rows out of one cache set. In
  /// workgroup memory it keeps them out of one bank, and aligned for vectors of `lanes` elements.
  void pad_rows(tensor::Value stage, int64_t lanes = 1);
  /// Reduces over `from` and the loops inside it into private accumulators, and then adds those to
  /// the result. There is an accumulator for each iteration of the output loops inside `from` and
  /// of the reduction loops `partial`, which must all be unrolled or vectors.
  void rfactor(Loop from, const std::vector<Loop>& partial = {});
  /// Makes the reduction `stage` a further accumulator of another over an axis of the same length,
  /// so that both take one pass. `loop` is the outer half of that axis, and the first loop of its
  /// stage to have several iterations; `stage` takes the same terms in each, and lies where that
  /// stage does. Until the loop ends only a maximum may be read, by sums of exp(x − maximum), which
  /// are rescaled whenever it rises (schedule/compute_with.h). That is online softmax.
  void compute_with(tensor::Value stage, Loop loop);
  /// Shares the iterations of the result's outermost loop between threads.
  void bind_tasks(Loop loop);
  /// The same between the workgroups of a GPU. Only such a schedule has thread loops.
  void bind_workgroups(Loop loop);
  bool has_workgroups() const { return has_workgroups_; }
  /// Gives each iteration of `loops`, which are neighbours with constant bounds, to one thread of
  /// the workgroup. The last counts fastest. A reduction loop among them needs an `rfactor`.
  void bind_threads(const std::vector<Loop>& loops);
  /// Gives a stage its explicit memory space (see `infer_space`). In private memory each thread
  /// keeps only the elements that it computed, and may read no others.
  void store_in(tensor::Value stage, MemorySpace space);
  /// These loops are the innermost of their stage, and their length has a constant bound.
  void unroll(Loop loop);
  void vectorize(Loop loop);
  /// Makes these the innermost loops of a sum, and the micro-kernel of `operation`: a row of the
  /// table that `target` has, and that the sum's term applies (see tensor/tile.h).
  ///
  /// On elements or words, it is a register tile inside `k`, which may be unrolled: an accumulator
  /// for each of `rows` and each vector of `columns`, whose lengths have constant bounds. These
  /// last through the reduction loops around `k`, up to the first output loop that is not bound to
  /// threads. A tile of one row needs no `rows`, and `columns` that are already a vector stay one.
  ///
  /// On fragments, it is cooperative matrices that the workgroup's subgroups share out. `rows` and
  /// `columns` are axes, and `k` is the inner half of an even split of a reduction axis. The
  /// operands are stages that are computed just outside these loops, as vectors along their rows.
  /// They and the sum are in workgroup memory.
  void tensorize(std::optional<Loop> rows, Loop columns, Loop k,
                 const target::TileOperation& operation, const target::Target& target);
  /// Gives each thread the elements that it would have of matrices, and each subgroup
  /// `subgroup_rows` of the rows. These loops become the stage's innermost.
  FragmentLoops share_fragments(Loop rows, Loop columns, int64_t subgroup_rows);
  /// As `tensorize` on fragments, for a `target` that says where they lie. The sum is private, and
  /// shared out as `share_fragments` does it. So may be its first operand, as float32 that the term
  /// rounds. One product can thus feed another through elementwise stages, without leaving
  /// registers.
  void tensorize_in_registers(Loop rows, Loop columns, Loop k, int64_t subgroup_rows,
                              const target::TileOperation& operation, const target::Target& target);
  /// Reduces along the rows of such a tile, whose columns are the reduction loop `k`. The result is
  /// private, and all the lanes of a row have it.
  void reduce_in_fragments(Loop rows, Loop k, int64_t subgroup_rows);
  /// In each iteration of `loop`, asks for an element of an input's memory. `element` is written in
  /// terms of `position`, and of the stage's axes as they are at the start of the iteration.
  void prefetch(Loop loop, tensor::Value operand, const sym::Expr& element,
                kernel::Reuse reuse = kernel::Reuse::likely);
  /// Software-pipelines a serial loop of a GPU's workgroup, with `depth` iterations in flight: the
  /// inputs of the workgroup stages computed at `loop` are loaded into registers during the
  /// iteration before. Only the depth 2, double buffering, is implemented.
  void pipeline(Loop loop, int64_t depth, IfUnable if_unable = IfUnable::refuse);
  /// The same by asynchronous copies into a ring of `depth` buffers, for the operands of matrices
  /// that are plain copies. If there are none, or `target` has no such copies, it is `pipeline`.
  void pipeline_copies(Loop loop, int64_t depth, const target::Target& target);

  /// The iteration that an enclosing loop, or a variable that enclosing loops decide, is at.
  sym::Expr position(Loop loop) const;
  /// A symbol for `value` brought into [1, most], which the host works out for each run.
  sym::Expr parameter(const sym::Expr& value, int64_t most = sym::Range::highest);

  /// Throws unless the loops can be generated.
  void verify() const;

 private:
  Variable& leaf(Loop loop);
  Loop derive(tensor::Value stage, Variable variable);

  tensor::Function group_;
  std::vector<Nest> nests_;
  std::vector<Parameter> parameters_;
  bool has_workgroups_ = false;
};

/// The loops that decide the value of `variable`.
std::vector<int> deciding_loops(const Nest& nest, int variable);
int position_of(const Nest& nest, int loop);
/// Whether all of `stage` runs inside an iteration of `loop`, or `loop` is its own.
bool runs_inside(const Schedule& schedule, tensor::Value stage, Loop loop);
/// A stage's thread loops, outermost first.
std::vector<int> thread_loops(const Nest& nest);
/// Whether `stage` is computed inside a thread loop of another.
bool runs_in_thread(const Schedule& schedule, tensor::Value stage);
/// The rule of tensor/spaces.h within a kernel. The default, which `must_infer` takes away, is
/// workgroup memory for a stage that a GPU computes outside all thread loops, and else private.
std::optional<MemorySpace> infer_space(const Schedule& schedule, tensor::Value stage,
                                       bool must_infer);
MemorySpace space_of(const Schedule& schedule, tensor::Value stage);
/// The name of a stage's buffer, and the prefix of its loops' names: its operation's, if it has
/// one.
std::string stage_name(const Schedule& schedule, tensor::Value stage);

}  // namespace anyshape::schedule
