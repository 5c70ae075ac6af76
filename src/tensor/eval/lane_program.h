#pragma once

// The evaluator's vectorised interpreter. A body is compiled to a list of steps, each of which runs
// for a whole row of lanes along one axis, to amortise the cost of interpreting.

#include <deque>
#include <map>

#include "tensor/eval/evaluate_compute.h"

namespace anyshape::tensor {

struct LaneInstruction {
  enum class Kind { given, sum, product, atom, scalar };

  Kind kind = Kind::given;
  sym::AtomKind atom = sym::AtomKind::symbol;
  const ScalarNode* node = nullptr;
  std::vector<const LaneInstruction*> operands;
  std::vector<const LaneInstruction*> indices;
  std::vector<const LaneInstruction*> guards;
  /// Has only one lane if the value is uniform along the row.
  std::vector<uint64_t> lanes;
  size_t lane_mask = 0;

  bool varies() const { return lane_mask != 0; }
  uint64_t bits(size_t lane) const { return lanes[lane & lane_mask]; }
  int64_t integer(size_t lane) const { return static_cast<int64_t>(bits(lane)); }
};

class LaneProgram {
 public:
  /// A row has at most `width` lanes.
  LaneProgram(const Environment& environment, size_t width)
      : environment_(environment), width_(width) {}

  /// A symbol whose lanes the caller fills in before each run.
  LaneInstruction& define(const std::string& name, bool varies);
  /// Each gives the step that has the value after a run.
  const LaneInstruction* compile(const sym::Expr& expr) { return compile(expr, axes_); }
  const LaneInstruction* compile(const Scalar& root);

  void run(size_t lanes);

 private:
  using Symbols = std::map<std::string, const LaneInstruction*, std::less<>>;

  LaneInstruction& add(LaneInstruction step, bool varies = false);
  const LaneInstruction* given(uint64_t bits);
  const LaneInstruction* chain(LaneInstruction::Kind kind,
                               std::vector<const LaneInstruction*> parts);
  const LaneInstruction* compile(const sym::Expr& expr, const Symbols& symbols);
  const LaneInstruction* compile(const sym::Atom& atom, const Symbols& symbols);

  const Environment& environment_;
  size_t width_;
  std::deque<LaneInstruction> steps_;
  std::vector<Scalar> roots_;  // They own the nodes of the steps.
  Symbols axes_;
};

}  // namespace anyshape::tensor
