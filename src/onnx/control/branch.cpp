#include <algorithm>
#include <bit>

#include "onnx/control/control_flow.h"
#include "onnx/operators/common.h"
#include "tensor/statements.h"

namespace anyshape::onnx {
namespace {

using sym::Answer;

/// A choice among sets of axes has a branch for each.
constexpr int most_chosen_axes = 8;

/// Gives nothing if `body` is invalid for every input, and then requires that `condition` is false.
std::optional<Region> build_branch(Builder& builder, const Expr& condition, const Branch& body) {
  Facts& facts = builder.facts();
  const int guesses = builder.speculation().taken();
  try {
    return builder.region([&] {
      facts.assume(condition);
      return body();
    });
  } catch (const Error& error) {
    // If the branch speculated, the error may come from a wrong guess, so it goes up to be retried.
    if (error.code() != ErrorCode::invalid_model || builder.speculation().taken() != guesses) throw;
    facts.require(-condition - 1, {error.what()});
    return std::nullopt;
  }
}

/// The result of an `if_` whose branches give `a` and `b`. Symbols numbered `inner` and above are
/// local to a branch, and cannot appear in it.
tensor::Op result_of_either(Facts& facts, const Tensor& a, const Tensor& b, int inner) {
  if (a.type != b.type)
    invalid("its branches give {} and {}", onnx_name(a.type), onnx_name(b.type));
  tensor::Op result = tensor::result_op(-1, 0, a.type, a.shape);
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (a.shape[axis] == b.shape[axis] && Facts::predates(a.shape[axis], inner)) continue;
    const sym::Range first = a.shape[axis].range();
    const sym::Range second = b.shape[axis].range();
    result.shape[axis] = facts.add_local(
        {std::max<int64_t>(std::min(first.min, second.min), 0), std::max(first.max, second.max)});
    if (!result.shape[axis].is_constant()) result.binds.push_back(result.shape[axis]);
  }
  return result;
}

/// A binary search over the ascending `candidates`, one of which `value` is required to equal.
Tensors choose(Builder& builder, const Expr& value, std::span<const int64_t> candidates,
               const Reason& reason, const std::function<Tensors(int64_t)>& body) {
  if (candidates.size() == 1) {
    builder.facts().require_equal(value, candidates[0], reason);
    return body(candidates[0]);
  }
  const size_t half = candidates.size() / 2;
  return branch(
      builder, candidates[half] - 1 - value,
      [&] { return choose(builder, value, candidates.first(half), reason, body); },
      [&] { return choose(builder, value, candidates.subspan(half), reason, body); });
}

}  // namespace

Tensors round_each(Builder& builder, Tensors results, const std::vector<DType>& types) {
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i].type != types[i]) results[i] = builder.round(results[i], types[i]);
  }
  return results;
}

std::optional<Tensors> try_branch(Builder& builder, const Expr& condition, const Branch& then,
                                  const Branch& otherwise, const std::function<bool()>& agree) {
  Facts& facts = builder.facts();
  if (const Answer answer = facts.holds(condition); answer != Answer::unknown) {
    return answer == Answer::yes ? then() : otherwise();
  }
  const int inner = facts.symbol_count();
  auto first = build_branch(builder, condition, then);
  if (!first) return otherwise();
  auto second = build_branch(builder, -condition - 1, otherwise);
  if (!second) return then();
  const auto same_rank = [](const Tensor& a, const Tensor& b) { return a.rank() == b.rank(); };
  if (!agree() || !std::ranges::equal(first->outputs, second->outputs, same_rank)) {
    return std::nullopt;
  }
  std::vector<tensor::Op> results;
  std::vector<DType> types;
  for (size_t i = 0; i < first->outputs.size(); ++i) {
    Tensor& a = first->outputs[i];
    Tensor& b = second->outputs[i];
    results.push_back(result_of_either(facts, a, b, inner));
    types.push_back(a.type);
    if (builder.has_unrounded(a) || builder.has_unrounded(b)) {
      a = first->unrounded_outputs[i];
      b = second->unrounded_outputs[i];
      results.back().type = a.type;
    }
  }
  return round_each(builder,
                    builder.add_control(tensor::if_op(condition, {}, {}, {}), {*first, *second},
                                        std::move(results)),
                    types);
}

Tensors branch(Builder& builder, const Expr& condition, const Branch& then,
               const Branch& otherwise) {
  auto results = try_branch(builder, condition, then, otherwise, [] { return true; });
  if (!results) unsupported("the ranks of its results must be known when compiling");
  return *results;
}

Tensors choose_among(Builder& builder, const Expr& value, int64_t first, int64_t last,
                     const std::function<Tensors(int64_t)>& body) {
  const Reason reason{"it is given {}, but takes only {} to {}", {value, first, last}};
  builder.facts().require(value - first, reason);
  builder.facts().require(last - value, reason);
  std::vector<int64_t> candidates;
  for (int64_t number = first; number <= last; ++number) candidates.push_back(number);
  if (candidates.empty()) invalid("it has nothing to choose from");
  return choose(builder, value, candidates, reason, body);
}

Indices spread(Facts& facts, const Indices& axes, const Indices& values, int rank,
               const Expr& otherwise) {
  Indices result(rank, otherwise);
  Indices earlier;
  for (const Expr& given : axes) {
    const Reason outside{"axis {} is outside a rank of {}", {given, rank}};
    if (rank == 0) invalid("it names an axis of a scalar");
    facts.require(sym::min(given, 0) + rank, outside);
    facts.require(rank - 1 - sym::max(given, 0), outside);
    const Expr axis = sym::mod(given, rank);
    for (const Expr& other : earlier) {
      facts.require(absolute(axis - other) - 1, {"it names axis {} twice", {axis}});
    }
    for (int place = 0; place < rank; ++place) {
      result[place] = sym::select(equality(axis, place), values[earlier.size()], result[place]);
    }
    earlier.push_back(axis);
  }
  return result;
}

Tensors choose_axes(Builder& builder, const std::vector<Expr>& axes, int rank,
                    const std::function<Tensors(const std::vector<int>&)>& body) {
  Facts& facts = builder.facts();
  if (const auto known = tensor::static_shape(axes)) {
    std::vector<int> chosen = normalize_axes(*known, rank);
    std::sort(chosen.begin(), chosen.end());
    return body(chosen);
  }
  if (std::ssize(axes) > rank) invalid("it names {} axes of a rank of {}", axes.size(), rank);
  if (rank > most_chosen_axes) {
    unsupported("above a rank of {}, its axes must be known when compiling", most_chosen_axes);
  }
  Expr mask;
  const Indices is_named = spread(facts, axes, Indices(axes.size(), 1), rank, 0);
  for (int axis = 0; axis < rank; ++axis) mask += is_named[axis] * (1 << axis);
  std::vector<int64_t> candidates;
  for (unsigned bits = 0; bits < 1U << rank; ++bits) {
    if (std::popcount(bits) == std::ssize(axes)) candidates.push_back(bits);
  }
  const Expr named = builder.name_size(mask, {});
  return choose(builder, named, candidates, {"it names no set of axes"}, [&](int64_t bits) {
    std::vector<int> chosen;
    for (int axis = 0; axis < rank; ++axis) {
      if ((bits >> axis) % 2 == 1) chosen.push_back(axis);
    }
    return body(chosen);
  });
}

}  // namespace anyshape::onnx
