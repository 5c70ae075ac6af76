// A body becomes a list of steps, each of which runs for a whole row of lanes along one axis, so
// that the cost of interpreting is shared.

#include "tensor/evaluate_compute.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <deque>
#include <unordered_map>

#include "base/error.h"
#include "sym/range.h"
#include "tensor/arithmetic.h"

namespace anyshape::tensor {
namespace {

static_assert(std::endian::native == std::endian::little, "elements are the low bytes of a lane");

constexpr int64_t most_lanes = 512;

enum class StepKind { given, sum, product, atom, scalar };

struct Step {
  StepKind kind = StepKind::given;
  sym::AtomKind atom = sym::AtomKind::symbol;
  const ScalarNode* node = nullptr;
  std::vector<const Step*> operands;
  std::vector<const Step*> indices;
  std::vector<const Step*> guards;
  /// One lane, where the value is the same along the row.
  std::vector<uint64_t> lanes;
  size_t lane_mask = 0;

  bool varies() const { return lane_mask != 0; }
  uint64_t bits(size_t lane) const { return lanes[lane & lane_mask]; }
  int64_t integer(size_t lane) const { return static_cast<int64_t>(bits(lane)); }
};

using Symbols = std::map<std::string, const Step*, std::less<>>;

// A divisor may be zero on the side of a select that is not chosen.
int64_t atom_value(const Step& step, size_t lane) {
  const int64_t a = step.operands[0]->integer(lane);
  const int64_t b = step.operands[1]->integer(lane);
  switch (step.atom) {
    case sym::AtomKind::floor_div:
      return b == 0 ? 0 : sym::floor_quotient(a, b);
    case sym::AtomKind::mod:
      return b == 0 ? 0 : sym::floor_remainder(a, b);
    case sym::AtomKind::min:
      return std::min(a, b);
    case sym::AtomKind::max:
      return std::max(a, b);
    case sym::AtomKind::select:
      return a >= 0 ? b : step.operands[2]->integer(lane);
    case sym::AtomKind::broadcast:
      for (const Step* operand : step.operands) {
        if (operand->integer(lane) != 1) return operand->integer(lane);
      }
      return 1;
    case sym::AtomKind::symbol:
      break;
  }
  internal_error("a symbol is not a step");
}

class Program {
 public:
  Program(const Environment& environment, size_t width)
      : environment_(environment), width_(width) {}

  /// A symbol whose lanes the caller fills in before each run.
  Step& define(const std::string& name, bool varies) {
    Step& step = add({}, varies);
    axes_[name] = &step;
    return step;
  }

  const Step* compile(const sym::Expr& expr) { return compile(expr, axes_); }

  const Step* compile(const Scalar& root) {
    std::unordered_map<const ScalarNode*, const Step*> compiled;
    visit(root, [&](const Scalar& node) {
      Step step{.kind = StepKind::scalar, .node = node.get()};
      Symbols symbols = axes_;
      for (const Scalar& operand : node->operands) {
        const int position = static_cast<int>(step.operands.size());
        step.operands.push_back(compiled.at(operand.get()));
        if (node->op == ScalarOp::load) symbols[data_index(position).name()] = step.operands.back();
      }
      for (const sym::Expr& index : node->indices) step.indices.push_back(compile(index, symbols));
      for (const sym::Expr& guard : node->guards) step.guards.push_back(compile(guard, symbols));
      compiled[node.get()] =
          node->op == ScalarOp::constant ? given(node->bits) : &add(std::move(step));
    });
    return compiled.at(root.get());
  }

  void run(size_t lanes) {
    for (Step& step : steps_) run(step, step.varies() ? lanes : 1);
  }

 private:
  Step& add(Step step, bool varies = false) {
    for (const auto* inputs : {&step.operands, &step.indices, &step.guards}) {
      for (const Step* input : *inputs) varies = varies || input->varies();
    }
    step.lanes.resize(varies ? width_ : 1);
    step.lane_mask = varies ? ~size_t{0} : 0;
    return steps_.emplace_back(std::move(step));
  }

  const Step* given(uint64_t bits) {
    Step& step = add({});
    step.lanes[0] = bits;
    return &step;
  }

  // The parts that do not vary go first, to be combined once for the row.
  const Step* chain(StepKind kind, std::vector<const Step*> parts) {
    std::stable_partition(parts.begin(), parts.end(),
                          [](const Step* part) { return !part->varies(); });
    const Step* result = parts[0];
    for (size_t i = 1; i < parts.size(); ++i) {
      result = &add({.kind = kind, .operands = {result, parts[i]}});
    }
    return result;
  }

  const Step* compile(const sym::Expr& expr, const Symbols& symbols) {
    std::vector<const Step*> terms;
    if (expr.is_constant() || expr.offset() != 0) terms.push_back(given(expr.offset()));
    for (const sym::Term& term : expr.terms()) {
      std::vector<const Step*> factors;
      if (term.coefficient != 1) factors.push_back(given(term.coefficient));
      for (const sym::Atom& factor : term.factors) factors.push_back(compile(factor, symbols));
      terms.push_back(chain(StepKind::product, std::move(factors)));
    }
    return chain(StepKind::sum, std::move(terms));
  }

  const Step* compile(const sym::Atom& atom, const Symbols& symbols) {
    if (atom->kind == sym::AtomKind::symbol) {
      const auto found = symbols.find(atom->name);
      if (found != symbols.end()) return found->second;
      return given(sym::evaluate(sym::Expr(atom), environment_.sizes));
    }
    Step step{.kind = StepKind::atom, .atom = atom->kind};
    for (const sym::Expr& operand : atom->operands) {
      step.operands.push_back(compile(operand, symbols));
    }
    return &add(std::move(step));
  }

  template <typename Function>
  static void fill(Step& step, size_t lanes, const Function& function) {
    for (size_t lane = 0; lane < lanes; ++lane) step.lanes[lane] = function(lane);
  }

  void run(Step& step, size_t lanes) const {
    const auto operand = [&](size_t position, size_t lane) {
      return step.operands[position]->bits(lane);
    };
    switch (step.kind) {
      case StepKind::given:
        break;
      case StepKind::sum:
        fill(step, lanes, [&](size_t lane) { return operand(0, lane) + operand(1, lane); });
        break;
      case StepKind::product:
        fill(step, lanes, [&](size_t lane) { return operand(0, lane) * operand(1, lane); });
        break;
      case StepKind::atom:
        fill(step, lanes, [&](size_t lane) { return atom_value(step, lane); });
        break;
      case StepKind::scalar:
        run_scalar(step, lanes);
        break;
    }
  }

  void run_scalar(Step& step, size_t lanes) const {
    const ScalarNode& node = *step.node;
    const size_t count = step.operands.size();
    switch (node.op) {
      case ScalarOp::index:
        fill(step, lanes, [&](size_t lane) { return step.indices[0]->bits(lane); });
        break;
      case ScalarOp::load:
        run_load(step, lanes);
        break;
      case ScalarOp::choose:
        fill(step, lanes, [&](size_t lane) {
          const auto last = static_cast<int64_t>(count) - 1;
          return step.operands[std::clamp<int64_t>(step.indices[0]->integer(lane), 0, last)]->bits(
              lane);
        });
        break;
      case ScalarOp::checked_index:
        fill(step, lanes, [&](size_t lane) { return checked(step, lane); });
        break;
      default: {
        const DType operand_type = node.operands.back()->type;
        fill(step, lanes, [&](size_t lane) {
          std::array<uint64_t, 3> bits{};
          for (size_t i = 0; i < count; ++i) bits.at(i) = step.operands[i]->bits(lane);
          return compute_bits(node.op, node.type, operand_type, {bits.data(), count});
        });
      }
    }
  }

  int64_t checked(const Step& step, size_t lane) const {
    const int64_t index = step.operands[0]->integer(lane);
    const int64_t extent = step.indices[0]->integer(lane);
    if (index >= -extent && index < extent) return index < 0 ? index + extent : index;
    const auto site = static_cast<size_t>(step.node->source);
    const auto sites = environment_.index_sites;
    fail(ErrorCode::invalid_input, "{}index {} is outside its table of {} rows",
         site < sites.size() ? sites[site] + ": " : "", index, extent);
  }

  void run_load(Step& step, size_t lanes) const {
    const Array& array = environment_.array_of(step.node->source);
    if (array.type != step.node->type || array.shape.size() != step.indices.size()) {
      internal_error("a load of %{} has the wrong type or rank", step.node->source);
    }
    switch (size_of(array.type)) {
      case 1:
        read<uint8_t>(step, lanes, array);
        break;
      case 2:
        read<uint16_t>(step, lanes, array);
        break;
      case 4:
        read<uint32_t>(step, lanes, array);
        break;
      default:
        read<uint64_t>(step, lanes, array);
    }
  }

  template <typename Element>
  static void read(Step& step, size_t lanes, const Array& array) {
    fill(step, lanes, [&](size_t lane) -> uint64_t {
      for (const Step* guard : step.guards) {
        if (guard->integer(lane) < 0) return step.node->bits;
      }
      int64_t position = 0;
      for (size_t axis = 0; axis < array.shape.size(); ++axis) {
        const int64_t index = step.indices[axis]->integer(lane);
        if (index < 0 || index >= array.shape[axis]) {
          internal_error("a load of %{} is at index {} of axis {}, whose extent is {}",
                         step.node->source, index, axis, array.shape[axis]);
        }
        position = position * array.shape[axis] + index;
      }
      Element element = 0;
      std::memcpy(&element, array.bytes.data + position * sizeof(Element), sizeof(Element));
      return element;
    });
  }

  const Environment& environment_;
  size_t width_;
  std::deque<Step> steps_;
  Symbols axes_;
};

/// The elements of a result while it is being reduced.
class Accumulators {
 public:
  Accumulators(const Op& op, size_t count)
      : reducer_(op.reducer),
        type_(op.type),
        in_double_(reducer_ == Reducer::sum && is_float(type_)),
        bits_(count, reducer_ == Reducer::none ? 0 : identity(reducer_, type_)->bits) {}

  void add(size_t position, uint64_t bits) {
    uint64_t& total = bits_[position];
    if (reducer_ == Reducer::none) {
      total = bits;
    } else if (in_double_) {
      const double term = type_ == DType::f32 ? std::bit_cast<float>(static_cast<uint32_t>(bits))
                                              : std::bit_cast<double>(bits);
      total = std::bit_cast<uint64_t>(std::bit_cast<double>(total) + term);
    } else {
      total = compute_bits(operation_of(reducer_), type_, type_, std::array{total, bits});
    }
  }

  Bytes finish() const {
    const size_t size = size_of(type_);
    std::vector<std::byte> bytes(bits_.size() * size);
    for (size_t position = 0; position < bits_.size(); ++position) {
      uint64_t bits = bits_[position];
      if (in_double_) bits = compute_bits(ScalarOp::cast, type_, DType::f64, std::array{bits});
      std::memcpy(&bytes[position * size], &bits, size);
    }
    return Bytes::own(std::move(bytes));
  }

 private:
  static ScalarOp operation_of(Reducer reducer) {
    if (reducer == Reducer::sum) return ScalarOp::add;
    if (reducer == Reducer::product) return ScalarOp::mul;
    return reducer == Reducer::min ? ScalarOp::min : ScalarOp::max;
  }

  Reducer reducer_;
  DType type_;
  bool in_double_;
  std::vector<uint64_t> bits_;
};

struct Axis {
  std::string name;
  int64_t extent = 1;
  Step* step = nullptr;
};

// Moves to the next index of `axes`, the last one fastest. False after the last.
bool advance(std::span<const Axis> axes) {
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    if (++axis->step->lanes[0] < static_cast<uint64_t>(axis->extent)) return true;
    axis->step->lanes[0] = 0;
  }
  return false;
}

// `axes` are not empty, nor is any of them. `position` is an element's in the result.
void accumulate(const Op& op, const Environment& environment, std::vector<Axis> axes,
                const sym::Expr& position, Accumulators& accumulators) {
  const auto longest = std::max_element(axes.rbegin(), axes.rend(),
                                        [](auto& a, auto& b) { return a.extent < b.extent; });
  const Axis along = std::move(*longest);
  axes.erase(std::prev(longest.base()));

  const int64_t width = std::min(along.extent, most_lanes);
  Program program(environment, width);
  Step& row = program.define(along.name, true);
  for (Axis& axis : axes) axis.step = &program.define(axis.name, false);
  const Step* destination = program.compile(position);
  const Step* element = program.compile(op.body);

  for (int64_t first = 0; first < along.extent; first += width) {
    const auto lanes = static_cast<size_t>(std::min(width, along.extent - first));
    for (size_t lane = 0; lane < lanes; ++lane) row.lanes[lane] = first + lane;
    do {
      program.run(lanes);
      for (size_t lane = 0; lane < lanes; ++lane) {
        accumulators.add(destination->bits(lane), element->bits(lane));
      }
    } while (advance(axes));
  }
}

}  // namespace

std::vector<int64_t> Environment::extents(const Shape& shape) const {
  std::vector<int64_t> result;
  for (const sym::Expr& extent : shape) {
    result.push_back(sym::evaluate(extent, sizes));
    if (result.back() < 0) internal_error("an extent is {}", result.back());
  }
  return result;
}

size_t element_count(std::span<const int64_t> extents) {
  if (std::count(extents.begin(), extents.end(), 0) > 0) return 0;
  constexpr int64_t widest = sizeof(uint64_t);
  int64_t bytes = widest;
  for (const int64_t extent : extents) {
    bytes = sym::checked_multiply(bytes, extent, ErrorCode::out_of_memory);
  }
  return bytes / widest;
}

Array evaluate_compute(const Op& op, const Environment& environment) {
  const std::vector<int64_t> shape = environment.extents(op.shape);
  const std::vector<int64_t> reduction = environment.extents(op.reduction);
  Accumulators accumulators(op, element_count(shape));
  if (element_count(shape) > 0 && element_count(reduction) > 0) {
    std::vector<Axis> axes{{}};  // So that a scalar too has an axis for its row.
    sym::Expr position;
    for (int axis = 0; axis < op.rank(); ++axis) {
      axes.push_back({output_axis_name(axis), shape[axis]});
      position = position * shape[axis] + output_axis(axis, shape[axis]);
    }
    for (size_t axis = 0; axis < reduction.size(); ++axis) {
      axes.push_back({reduction_axis_name(static_cast<int>(axis)), reduction[axis]});
    }
    accumulate(op, environment, std::move(axes), position, accumulators);
  }
  return {op.type, shape, accumulators.finish()};
}

}  // namespace anyshape::tensor
