// The part of the Builder that makes statements: sizes from data, checks and regions.

#include <algorithm>
#include <limits>

#include "base/error.h"
#include "module/run_symbol.h"
#include "onnx/import/builder.h"
#include "onnx/shapes/symbolic.h"
#include "tensor/statements.h"

namespace anyshape::onnx {
namespace {

using tensor::Op;
using tensor::OpKind;
using tensor::Value;

/// Sums of more unknown sizes than this make import noticeably slow.
constexpr int64_t most_read_sizes = 256;
/// A list of sizes is traced to its parts only while they are this short.
constexpr int64_t most_traced_sizes = 64;
/// And only through so many steps, which bounds the recursion.
constexpr int most_traced_steps = 256;

sym::Range range_of(DType type) {
  if (type == DType::boolean) return {0, 1};
  if (type != DType::i32) return {};
  return {std::numeric_limits<int32_t>::min(), std::numeric_limits<int32_t>::max()};
}

sym::Range intersection(sym::Range a, sym::Range b) {
  return {std::max(a.min, b.min), std::min(a.max, b.max)};
}

bool is_at_most(const Shape& shape, int64_t count) {
  return tensor::static_shape(shape) && sym::product(shape).offset() <= count;
}

bool rearranges(const Op& op) {
  const auto is_fixed = [](const Expr& index) { return Facts::predates(index, 0); };
  return op.kind == OpKind::concat || op.kind == OpKind::reshape ||
         (op.kind == OpKind::view && std::all_of(op.map.begin(), op.map.end(), is_fixed));
}

/// Subtracts from `budget` the steps that tracing `value` would take. False once it runs out.
bool is_near(const tensor::Function& function, Value value, int& budget) {
  const Op& op = function[value];
  return !rearranges(op) ||
         (--budget >= 0 && std::all_of(op.operands.begin(), op.operands.end(), [&](Value part) {
           return is_near(function, part, budget);
         }));
}

}  // namespace

Builder::Builder(Facts& facts, Speculation& speculation)
    : facts_(facts), speculation_(speculation), levels_(1) {
  facts.send_checks_to([this](module::Check check) {
    append(tensor::check_op(std::move(check)));
    function_.ops.back().origins.clear();
  });
}

Builder::~Builder() { facts_.send_checks_to(nullptr); }

Tensor Builder::alloc(DType type, Shape shape) {
  return append(tensor::alloc_op(type, std::move(shape)));
}

Tensor Builder::insert(const Tensor& destination, const Tensor& part, Indices start) {
  return add(tensor::insert_op(function_, destination.value, part.value, std::move(start)));
}

Tensor Builder::scatter(const Tensor& destination, const Tensor& positions, const Tensor& updates,
                        int axis, Reducer reducer) {
  return add(tensor::scatter_op(function_, destination.value, positions.value, updates.value, axis,
                                reducer));
}

Tensor Builder::scan(const Tensor& operand, int axis, Reducer reducer) {
  return add(tensor::scan_op(function_, operand.value, axis, reducer));
}

Tensor Builder::sort(const Tensor& operand, int axis, bool descending, const Expr& count) {
  return add(tensor::sort_op(function_, operand.value, axis, descending, count));
}

Tensor Builder::host_call(module::HostRoutine routine, const std::vector<Tensor>& operands,
                          Indices arguments, DType type, Shape shape) {
  Op op{.kind = OpKind::host_call,
        .type = type,
        .shape = std::move(shape),
        .map = std::move(arguments),
        .name = std::string(module::host_routine_names.at(static_cast<size_t>(routine)))};
  for (const Tensor& operand : operands) op.operands.push_back(operand.value);
  return std::ranges::count(op.shape, 0) > 0 ? add(std::move(op)) : append(std::move(op));
}

std::optional<std::vector<Expr>> Builder::known_sizes(const Tensor& source) {
  const auto known = elements(source);
  if (!known) return std::nullopt;
  std::vector<Expr> sizes;
  for (const Scalar& element : *known) {
    const auto size = as_integer(element, facts_);
    if (!size) return std::nullopt;
    sizes.push_back(*size);
  }
  return sizes;
}

/// The elements of a value that only rearranges short lists, taken from those lists so that what is
/// known about them is kept.
std::optional<std::vector<Expr>> Builder::traced_sizes(Value value) {
  Op op = function_[value];
  const auto is_short = [&](Value part) { return is_at_most(get(part).shape, most_traced_sizes); };
  int budget = most_traced_steps;
  if (!rearranges(op) || !is_short(value) ||
      !std::all_of(op.operands.begin(), op.operands.end(), is_short) ||
      !is_near(function_, value, budget)) {
    return std::nullopt;
  }
  if (op.kind == OpKind::reshape) return read_sizes(get(op.operands[0]));
  for (Value& operand : op.operands) {
    const Tensor part = get(operand);
    std::vector<Scalar> sizes;
    for (const Expr& size : read_sizes(part)) sizes.push_back(tensor::index_value(size));
    operand = from_elements(DType::i64, part.shape, std::move(sizes)).value;
  }
  op.type = DType::i64;
  return known_sizes(add(std::move(op)));
}

std::vector<Expr> Builder::read_sizes(const Tensor& source, sym::Range promised) {
  if (auto sizes = known_sizes(source)) return *sizes;
  for (const Level& level : levels_) {
    if (level.reads.contains(source.value)) return level.reads.at(source.value);
  }
  if (promised == sym::Range()) {
    if (auto sizes = traced_sizes(source.value)) return *sizes;
  }
  if (!is_at_most(source.shape, most_read_sizes)) {
    fail(ErrorCode::unsupported,
         "the length of a list of sizes must be known when compiling, and at most {}",
         most_read_sizes);
  }
  std::vector<Expr> sizes(sym::product(source.shape).offset());
  for (Expr& size : sizes) size = facts_.add_local(intersection(promised, range_of(source.type)));
  if (sizes.empty() || sizes[0].is_constant()) return sizes;
  const auto widened = [&](const Indices& i) { return tensor::cast(DType::i64, source.at(i)); };
  const Tensor wide = source.type == DType::i64 ? source : compute(source.shape, widened);
  append(tensor::read_dim_op(wide.value, sizes));
  return levels_.back().reads[source.value] = sizes;
}

Expr Builder::name_size(const Expr& size, sym::Range range) {
  range = intersection(range, size.range());
  if (!facts_.is_local(size) || range.min > range.max) return size;
  if (size.is_symbol() && size.range() == range) return size;
  return define(size, range);
}

Expr Builder::define(const Expr& size, sym::Range range) {
  for (const Level& level : levels_) {
    for (const auto& [value, name] : level.names) {
      if (value == size && name.range() == range) return name;
    }
  }
  Expr name = facts_.add_local(range);
  if (name.is_constant()) return name;
  append(tensor::define_op({name}, {size}));
  levels_.back().names.emplace_back(size, name);
  return name;
}

Expr Builder::run_number() {
  const Expr run = sym::symbol(std::string(module::run_symbol), {0, module::run_period - 1});
  return define(run, run.range());
}

Expr Builder::run_entropy() {
  const Expr bits =
      sym::symbol(std::string(module::entropy_symbol), {0, module::entropy_limit - 1});
  return define(bits, bits.range());
}

Expr Builder::require_extent(const Expr& size, const Reason& reason) {
  facts_.require(size, reason);
  return size.range().min < 0 ? name_size(size, any_size) : size;
}

Region Builder::region(const std::function<std::vector<Tensor>()>& body) {
  Region result{.number = ++regions_, .first = function_.size()};
  const std::string origin = facts_.origin();
  levels_.push_back({result.number});
  facts_.enter_region();
  const auto leave = [&] {
    facts_.leave_region();
    facts_.set_origin(origin);
    levels_.pop_back();
  };
  try {
    result.outputs = body();
    for (const Tensor& output : result.outputs) {
      result.unrounded_outputs.push_back(unrounded(output));
    }
  } catch (...) {
    leave();
    throw;
  }
  leave();
  return result;
}

void Builder::in_iteration(const Expr& iteration, const std::function<void()>& body) {
  iterations_.push_back(iteration);
  try {
    body();
  } catch (...) {
    iterations_.pop_back();
    throw;
  }
  iterations_.pop_back();
}

Tensor Builder::carried_input(DType type, Shape shape, std::vector<Expr> binds) {
  Op op = tensor::input_op("carried", type, std::move(shape));
  op.binds = std::move(binds);
  return append(std::move(op));
}

std::vector<Tensor> Builder::add_control(Op op, std::vector<Region> regions,
                                         std::vector<Op> results) {
  const Value statement = append(std::move(op)).value;
  for (const Region& region : regions) {
    for (const Tensor& output : region.outputs) {
      function_[statement].operands.push_back(output.value);
    }
  }
  notes_[statement].regions = std::move(regions);
  std::vector<Tensor> tensors;
  for (Op& result : results) {
    result.operands = {statement};
    result.axis = static_cast<int>(tensors.size());
    tensors.push_back(append(std::move(result)));
  }
  return tensors;
}

}  // namespace anyshape::onnx
