#include "interpreter/values.h"

#include <algorithm>
#include <array>
#include <bit>

#include "base/error.h"
#include "interpreter/worst_case.h"
#include "tensor/arithmetic.h"
#include "tensor/operations.h"
#include "tensor/tile.h"

namespace anyshape::kernel::interpreter {

using tensor::ScalarOp;

uint64_t Values::compute(ScalarOp op, DType type, DType operand_type,
                         std::span<const uint64_t> operands) const {
  if (accuracy_ == Accuracy::worst) return compute_worst_case(op, type, operand_type, operands);
  // Most of the time goes on sums of products.
  if (type != DType::f32 || (op != ScalarOp::add && op != ScalarOp::mul)) {
    return tensor::compute_bits(op, type, operand_type, operands);
  }
  const auto a = std::bit_cast<float>(static_cast<uint32_t>(operands[0]));
  const auto b = std::bit_cast<float>(static_cast<uint32_t>(operands[1]));
  return std::bit_cast<uint32_t>(op == ScalarOp::add ? a + b : a * b);
}

Element Values::combine(tensor::Reducer reducer, DType type, const Element& a,
                        const Element& b) const {
  const ScalarOp op = tensor::operation_of(reducer);
  return {compute(op, type, type, std::array{a.bits, b.bits}), a.poison ? a.poison : b.poison};
}

std::vector<Index> Values::compile(const std::vector<sym::Expr>& guards) {
  std::vector<Index> result;
  result.reserve(guards.size());
  for (const sym::Expr& guard : guards) result.push_back(indices_.add(guard));
  return result;
}

Value Values::compile(const tensor::Scalar& term) {
  const tensor::Scalar& root = roots_.emplace_back(tensor::expand_tiles(term));
  Value value;
  std::map<const tensor::ScalarNode*, int> numbers;
  tensor::visit(root, [&](const tensor::Scalar& scalar) {
    Node node{scalar.get()};
    for (const tensor::Scalar& operand : scalar->operands) {
      if (scalar->op == ScalarOp::load) {
        const sym::Expr name = tensor::data_index(static_cast<int>(node.operands.size()));
        indices_.bind(name.name(),
                      node.data_indices.emplace_back(indices_.add_variable(true, false)));
      }
      node.operands.push_back(numbers.at(operand.get()));
    }
    if (!scalar->indices.empty()) node.index = indices_.add(scalar->indices[0]);
    // As in the SPIR-V emitter, an index is computed in 64 bits if the result has 64.
    if (scalar->op == ScalarOp::index && size_of(root->type) == 8) node.index.is_wide = true;
    node.guards = compile(scalar->guards);
    numbers[scalar.get()] = static_cast<int>(value.size());
    value.push_back(std::move(node));
  });
  elements_.resize(std::max(elements_.size(), value.size() * threads_));
  return value;
}

int64_t Values::integer(const Index& index, int thread) const {
  const int64_t value = indices_.get_narrowed(index, thread);
  if (value == Indices::undefined) {
    throw Fault(fmt::format("an index of thread {} overflows 32 bits or divides by zero", thread));
  }
  return value;
}

bool Values::all_hold(const std::vector<Index>& guards, int thread) const {
  const Index* undefined = nullptr;
  for (const Index& guard : guards) {
    const int64_t value = indices_.get_narrowed(guard, thread);
    if (value == Indices::undefined) {
      undefined = &guard;
    } else if (value < 0) {
      return false;
    }
  }
  return undefined == nullptr || integer(*undefined, thread) >= 0;
}

Element Values::load(const Node& node, int thread) {
  if (!all_hold(node.guards, thread)) return {node.scalar->bits};
  for (const int operand : node.operands) {
    if (element(operand, thread).poison) return element(operand, thread);
  }
  const int64_t index = integer(node.index, thread);
  if (meter_ != nullptr) meter_->note(*node.scalar, index, thread);
  return memory_.load(node.scalar->source, index, thread);
}

Element Values::checked_index(const Node& node, int thread, bool is_silent) {
  const Element& operand = element(node.operands[0], thread);
  if (operand.poison && is_silent) return operand;
  if (operand.poison)
    memory_.require_sound(operand, fmt::format("thread {} takes an index", thread));
  const int64_t extent = integer(node.index, thread);
  const auto index = static_cast<int64_t>(operand.bits);
  if (-extent <= index && index < extent) {
    return {static_cast<uint64_t>(index < 0 ? index + extent : index)};
  }
  if (!is_silent && index_fault_.site == 0) index_fault_ = {node.scalar->source + 1, index, extent};
  return {};
}

Element Values::arithmetic(const Node& node, int thread) {
  const tensor::ScalarNode& scalar = *node.scalar;
  const Element& first = element(node.operands[0], thread);
  if (scalar.op == ScalarOp::select && !first.poison) {
    return element(node.operands[first.bits != 0 ? 1 : 2], thread);
  }
  const bool is_logical = scalar.type == DType::boolean &&
                          (scalar.op == ScalarOp::bit_and || scalar.op == ScalarOp::bit_or);
  std::array<uint64_t, 3> bits{};
  Poison poison;
  for (size_t i = 0; i < node.operands.size(); ++i) {
    const Element& operand = element(node.operands[i], thread);
    const bool decides = is_logical && (operand.bits != 0) == (scalar.op == ScalarOp::bit_or);
    if (decides && !operand.poison) return operand;
    bits[i] = operand.bits;
    if (!poison) poison = operand.poison;
  }
  return {compute(scalar.op, scalar.type, scalar.operands.back()->type,
                  {bits.data(), node.operands.size()}),
          poison};
}

const Element* Values::evaluate(const Value& value, const Threads& threads,
                                const std::vector<Index>& guards) {
  Element* results = nullptr;
  for (size_t number = 0; number < value.size(); ++number) {
    const Node& node = value[number];
    results = &element(static_cast<int>(number), 0);
    const auto fill = [&](const auto& result_of) {
      for (const int thread : threads) results[thread] = result_of(thread);
    };
    switch (node.scalar->op) {
      case ScalarOp::constant:
        fill([&](int) { return Element{node.scalar->bits}; });
        break;
      case ScalarOp::index:
        fill([&](int thread) {
          const int64_t index = indices_.get_narrowed(node.index, thread);
          return Element{static_cast<uint64_t>(index),
                         {index == Indices::undefined ? Poison::overflow : Poison::none}};
        });
        break;
      case ScalarOp::load:
        for (size_t i = 0; i < node.data_indices.size(); ++i) {
          for (const int thread : threads) {
            indices_.set(node.data_indices[i], thread,
                         static_cast<int64_t>(element(node.operands[i], thread).bits));
          }
          indices_.update(node.data_indices[i].level, threads);
        }
        fill([&](int thread) { return load(node, thread); });
        break;
      case ScalarOp::choose:
        fill([&](int thread) {
          const int64_t last = std::ssize(node.operands) - 1;
          return element(node.operands[std::clamp<int64_t>(integer(node.index, thread), 0, last)],
                         thread);
        });
        break;
      case ScalarOp::checked_index:
        fill([&](int thread) { return checked_index(node, thread, !all_hold(guards, thread)); });
        break;
      default:
        fill([&](int thread) { return arithmetic(node, thread); });
    }
  }
  return results;
}

}  // namespace anyshape::kernel::interpreter
