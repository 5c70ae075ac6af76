#include "tensor/eval/lane_program.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <unordered_map>

#include "base/error.h"
#include "sym/range.h"
#include "tensor/arithmetic.h"
#include "tensor/tile.h"

namespace anyshape::tensor {
namespace {

// A divisor may be zero on the side of a select that is not chosen.
int64_t atom_value(const LaneInstruction& step, size_t lane) {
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
      for (const LaneInstruction* operand : step.operands) {
        if (operand->integer(lane) != 1) return operand->integer(lane);
      }
      return 1;
    case sym::AtomKind::symbol:
      break;
  }
  internal_error("a symbol is not a step");
}

template <typename Function>
void fill(LaneInstruction& step, size_t lanes, const Function& function) {
  for (size_t lane = 0; lane < lanes; ++lane) step.lanes[lane] = function(lane);
}

template <typename Element>
void read(LaneInstruction& step, size_t lanes, const Array& array) {
  fill(step, lanes, [&](size_t lane) -> uint64_t {
    for (const LaneInstruction* guard : step.guards) {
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

void run_load(LaneInstruction& step, size_t lanes, const Environment& environment) {
  const Array& array = environment.array_of(step.node->source);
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

int64_t checked(const LaneInstruction& step, size_t lane, const Environment& environment) {
  const int64_t index = step.operands[0]->integer(lane);
  const int64_t extent = step.indices[0]->integer(lane);
  if (index >= -extent && index < extent) return index < 0 ? index + extent : index;
  const auto site = static_cast<size_t>(step.node->source);
  const auto sites = environment.index_sites;
  fail(ErrorCode::invalid_input, "{}index {} is outside its table of {} rows",
       site < sites.size() ? sites[site] + ": " : "", index, extent);
}

void run_scalar(LaneInstruction& step, size_t lanes, const Environment& environment) {
  const ScalarNode& node = *step.node;
  const size_t count = step.operands.size();
  switch (node.op) {
    case ScalarOp::index:
      fill(step, lanes, [&](size_t lane) { return step.indices[0]->bits(lane); });
      break;
    case ScalarOp::load:
      run_load(step, lanes, environment);
      break;
    case ScalarOp::choose:
      fill(step, lanes, [&](size_t lane) {
        const auto last = static_cast<int64_t>(count) - 1;
        return step.operands[std::clamp<int64_t>(step.indices[0]->integer(lane), 0, last)]->bits(
            lane);
      });
      break;
    case ScalarOp::checked_index:
      fill(step, lanes, [&](size_t lane) { return checked(step, lane, environment); });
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

void run_instruction(LaneInstruction& step, size_t lanes, const Environment& environment) {
  const auto operand = [&](size_t position, size_t lane) {
    return step.operands[position]->bits(lane);
  };
  switch (step.kind) {
    case LaneInstruction::Kind::given:
      break;
    case LaneInstruction::Kind::sum:
      fill(step, lanes, [&](size_t lane) { return operand(0, lane) + operand(1, lane); });
      break;
    case LaneInstruction::Kind::product:
      fill(step, lanes, [&](size_t lane) { return operand(0, lane) * operand(1, lane); });
      break;
    case LaneInstruction::Kind::atom:
      fill(step, lanes, [&](size_t lane) { return atom_value(step, lane); });
      break;
    case LaneInstruction::Kind::scalar:
      run_scalar(step, lanes, environment);
      break;
  }
}

}  // namespace

LaneInstruction& LaneProgram::define(const std::string& name, bool varies) {
  LaneInstruction& step = add({}, varies);
  axes_[name] = &step;
  return step;
}

const LaneInstruction* LaneProgram::compile(const Scalar& root) {
  const Scalar& plain = roots_.emplace_back(expand_tiles(root));
  std::unordered_map<const ScalarNode*, const LaneInstruction*> compiled;
  visit(plain, [&](const Scalar& node) {
    LaneInstruction step{.kind = LaneInstruction::Kind::scalar, .node = node.get()};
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
  return compiled.at(plain.get());
}

void LaneProgram::run(size_t lanes) {
  for (LaneInstruction& step : steps_)
    run_instruction(step, step.varies() ? lanes : 1, environment_);
}

LaneInstruction& LaneProgram::add(LaneInstruction step, bool varies) {
  for (const auto* inputs : {&step.operands, &step.indices, &step.guards}) {
    for (const LaneInstruction* input : *inputs) varies = varies || input->varies();
  }
  step.lanes.resize(varies ? width_ : 1);
  step.lane_mask = varies ? ~size_t{0} : 0;
  return steps_.emplace_back(std::move(step));
}

const LaneInstruction* LaneProgram::given(uint64_t bits) {
  LaneInstruction& step = add({});
  step.lanes[0] = bits;
  return &step;
}

// The uniform parts go first, so that they are combined once for the whole row.
const LaneInstruction* LaneProgram::chain(LaneInstruction::Kind kind,
                                          std::vector<const LaneInstruction*> parts) {
  std::stable_partition(parts.begin(), parts.end(),
                        [](const LaneInstruction* part) { return !part->varies(); });
  const LaneInstruction* result = parts[0];
  for (size_t i = 1; i < parts.size(); ++i) {
    result = &add({.kind = kind, .operands = {result, parts[i]}});
  }
  return result;
}

const LaneInstruction* LaneProgram::compile(const sym::Expr& expr, const Symbols& symbols) {
  std::vector<const LaneInstruction*> terms;
  if (expr.is_constant() || expr.offset() != 0) terms.push_back(given(expr.offset()));
  for (const sym::Term& term : expr.terms()) {
    std::vector<const LaneInstruction*> factors;
    if (term.coefficient != 1) factors.push_back(given(term.coefficient));
    for (const sym::Atom& factor : term.factors) factors.push_back(compile(factor, symbols));
    terms.push_back(chain(LaneInstruction::Kind::product, std::move(factors)));
  }
  return chain(LaneInstruction::Kind::sum, std::move(terms));
}

const LaneInstruction* LaneProgram::compile(const sym::Atom& atom, const Symbols& symbols) {
  if (atom->kind == sym::AtomKind::symbol) {
    const auto found = symbols.find(atom->name);
    if (found != symbols.end()) return found->second;
    return given(sym::evaluate(sym::Expr(atom), environment_.sizes));
  }
  LaneInstruction step{.kind = LaneInstruction::Kind::atom, .atom = atom->kind};
  for (const sym::Expr& operand : atom->operands) {
    step.operands.push_back(compile(operand, symbols));
  }
  return &add(std::move(step));
}

}  // namespace anyshape::tensor
