// Every value is held row-major, whatever its strides say: only an alias looks at those.

#include "tensor/eval/evaluate.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "module/run_symbol.h"
#include "tensor/eval/evaluate_compute.h"
#include "tensor/eval/evaluate_ordered.h"
#include "tensor/statements.h"
#include "tensor/text/text.h"

namespace anyshape::tensor {
namespace {

void bind_sizes(const Op& input, const Array& array, sym::Values& sizes) {
  if (array.type != input.type) {
    fail(ErrorCode::invalid_input, "input '{}' has type {}, but must have {}", input.name,
         onnx_name(array.type), onnx_name(input.type));
  }
  if (array.shape.size() != input.shape.size()) {
    fail(ErrorCode::invalid_input, "input '{}' has rank {}, but must have {}", input.name,
         array.shape.size(), input.shape.size());
  }
  for (int axis = 0; axis < input.rank(); ++axis) {
    const sym::Expr& extent = input.shape[axis];
    if (extent.is_symbol()) sizes.emplace(extent.name(), array.shape[axis]);
    const int64_t expected = sym::evaluate(extent, sizes);
    if (array.shape[axis] != expected) {
      fail(ErrorCode::invalid_input, "input '{}' has {} on axis {}, but must have {}", input.name,
           array.shape[axis], axis, expected);
    }
  }
  if (array.bytes.size != element_count(array.shape) * size_of(array.type)) {
    fail(ErrorCode::invalid_input, "input '{}' has {} bytes, which does not fit its shape",
         input.name, array.bytes.size);
  }
}

void run_check(const module::Check& check, const sym::Values& sizes) {
  if (sym::evaluate(check.condition, sizes) >= 0) return;
  std::string message = check.message;
  for (const sym::Expr& value : check.values) {
    const size_t place = message.find("{}");
    if (place == std::string::npos) break;
    message.replace(place, 2, std::to_string(sym::evaluate(value, sizes)));
  }
  fail(ErrorCode::invalid_input, "{}{}{}", check.origin, check.origin.empty() ? "" : ": ", message);
}

Array evaluate_reshape(const Op& op, const Environment& environment) {
  const Array& operand = environment.array_of(op.operands.at(0));
  Array result{op.type, environment.extents(op.shape), operand.bytes};
  if (element_count(result.shape) != element_count(operand.shape)) {
    internal_error("%{} has {} elements, and is reshaped to {}", op.operands[0],
                   element_count(operand.shape), element_count(result.shape));
  }
  return result;
}

Array evaluate_concat(const Op& op, const Environment& environment) {
  const std::vector<int64_t> shape = environment.extents(op.shape);
  int64_t joined = 0;
  for (const Value operand : op.operands) {
    std::vector<int64_t> extents = environment.array_of(operand).shape;
    joined += std::exchange(extents.at(op.axis), shape.at(op.axis));
    if (extents != shape) internal_error("%{} does not fit the concat that uses it", operand);
  }
  if (joined != shape[op.axis]) internal_error("a concat's operands do not add up to its extent");

  const size_t rows =
      element_count(shape) == 0 ? 0 : element_count(std::span(shape).first(op.axis));
  std::vector<std::byte> bytes;
  for (size_t row = 0; row < rows; ++row) {
    for (const Value operand : op.operands) {
      const Bytes& part = environment.array_of(operand).bytes;
      const size_t length = part.size / rows;
      bytes.insert(bytes.end(), part.data + row * length, part.data + (row + 1) * length);
    }
  }
  return {op.type, shape, Bytes::own(std::move(bytes))};
}

// Where each element of `op` lies in memory, in row-major order, counted from the first.
std::vector<int64_t> element_offsets(const Op& op, const Environment& environment) {
  const Shape strides = op.strides.value_or(row_major_strides(op.shape));
  const Scalar offset = index_value(linear_index(output_axes(op.shape), strides));
  const Bytes bytes = evaluate_compute(compute_op(op.shape, offset), environment).bytes;
  std::vector<int64_t> offsets(bytes.size / sizeof(int64_t));
  if (!offsets.empty()) std::memcpy(offsets.data(), bytes.data, bytes.size);
  return offsets;
}

Array evaluate_alias(const Function& function, const Op& op, const Environment& environment) {
  const Value source = op.operands.at(0);
  const size_t size = size_of(function[source].type);
  const std::vector<int64_t> stored = element_offsets(function[source], environment);
  int64_t first = 0;
  int64_t last = 0;
  for (const int64_t offset : stored) {
    first = std::min(first, offset);
    last = std::max(last, offset);
  }

  std::vector<const std::byte*> memory(last - first + 1);
  const std::byte* element = environment.array_of(source).bytes.data;
  for (const int64_t offset : stored) {
    const std::byte* other = std::exchange(memory[offset - first], element);
    if (other != nullptr && std::memcmp(other, element, size) != 0) {
      internal_error("the strides of %{} put different elements at offset {}", source, offset);
    }
    element += size;
  }

  std::vector<std::byte> bytes;
  const int64_t count = size_of(op.type) / size_of(function[source].type);
  std::vector<int64_t> offsets;
  for (const int64_t word : element_offsets(op, environment)) {
    for (int64_t part = 0; part < count; ++part) offsets.push_back(word * count + part);
  }
  for (const int64_t offset : offsets) {
    element = offset < first || offset > last ? nullptr : memory[offset - first];
    if (element == nullptr) {
      internal_error("an alias reads offset {} of %{}, which has no element there", offset, source);
    }
    bytes.insert(bytes.end(), element, element + size);
  }
  return {op.type, environment.extents(op.shape), Bytes::own(std::move(bytes))};
}

Array evaluate_alloc(const Op& op, const Environment& environment) {
  if (op.operands.empty()) {
    return evaluate_compute(compute_op(op.shape, constant_bits(op.type, 0)), environment);
  }
  return environment.array_of(op.operands[0]);
}

Array evaluate_op(const Function& function, const Op& op, const Environment& environment) {
  switch (op.kind) {
    case OpKind::constant:
      return {op.type, environment.extents(op.shape), op.data};
    case OpKind::compute:
      return evaluate_compute(op, environment);
    case OpKind::view:
      return evaluate_compute(compute_op(op.shape, load(function, op.operands.at(0), op.map)),
                              environment);
    case OpKind::reshape:
    case OpKind::contiguous:
      return evaluate_reshape(op, environment);
    case OpKind::concat:
      return evaluate_concat(op, environment);
    case OpKind::alias:
      return evaluate_alias(function, op, environment);
    case OpKind::alloc:
      return evaluate_alloc(op, environment);
    case OpKind::insert:
      return evaluate_insert(op, environment);
    case OpKind::scatter:
      return evaluate_scatter(op, environment);
    case OpKind::scan:
      return evaluate_scan(op, environment);
    case OpKind::sort:
      return evaluate_sort(op, environment);
    case OpKind::host_call:
      fail(ErrorCode::unsupported, "the evaluator has no host routines, such as '{}'", op.name);
    default:
      internal_error("'{}' has no value of its own", kind_name(op.kind));
  }
}

// Liveness: the last operation that reads each value, or `function.size()` for an output.
std::vector<Value> last_uses(const Function& function) {
  std::vector<Value> last(function.size());
  for (Value value = 0; value < function.size(); ++value) {
    for (const Value operand : function[value].operands) last.at(operand) = value;
  }
  for (const Output& output : function.outputs) last.at(output.value) = function.size();
  return last;
}

/// One run of a function or a region.
class Evaluator {
 public:
  Evaluator(const Function& function, sym::Values sizes)
      : function_(function),
        environment_{.sizes = std::move(sizes), .index_sites = function.index_sites} {
    environment_.array_of = [this](Value value) -> const Array& {
      const auto found = live_.find(value);
      if (found == live_.end()) internal_error("%{} is used where it is not an operand", value);
      return found->second;
    };
  }

  std::vector<Array> run(std::span<const Array> inputs,
                         const std::function<void(Value, const Array&)>& observe = {}) {
    const std::vector<Value> last_use = last_uses(function_);
    auto next_input = inputs.begin();
    for (Value value = 0; value < function_.size(); ++value) {
      const Op& op = function_[value];
      if (is_statement(op)) {
        run_statement(op);
      } else if (op.kind == OpKind::input || op.kind == OpKind::result) {
        live_[value] =
            received(op, op.kind == OpKind::input ? *next_input++ : results_.at(op.axis));
      } else {
        live_.emplace(value, evaluate_op(function_, op, environment_));
      }
      if (observe && !is_statement(op)) observe(value, live_[value]);
      for (const Value operand : op.operands) {
        if (last_use[operand] == value) live_.erase(operand);
      }
    }
    std::vector<Array> outputs;
    outputs.reserve(function_.outputs.size());
    for (const Output& output : function_.outputs) outputs.push_back(live_[output.value]);
    return outputs;
  }

 private:
  int64_t value_of(const sym::Expr& expr) const { return sym::evaluate(expr, environment_.sizes); }

  void bind(const sym::Expr& symbol, int64_t value) {
    if (value < symbol.range().min || value > symbol.range().max) {
      internal_error("{} is outside the range of '{}'", value, symbol.name());
    }
    environment_.sizes[symbol.name()] = value;
  }

  Array received(const Op& port, Array array) {
    for (const sym::Expr& symbol : port.binds) {
      const auto axis = std::find(port.shape.begin(), port.shape.end(), symbol);
      bind(symbol, array.shape.at(axis - port.shape.begin()));
    }
    if (array.shape != environment_.extents(port.shape)) {
      internal_error("a value crosses the border of a region with the wrong shape");
    }
    return array;
  }

  void run_statement(const Op& op) {
    std::vector<Array> operands;
    operands.reserve(op.operands.size());
    for (const Value operand : op.operands) operands.push_back(environment_.array_of(operand));
    if (op.kind == OpKind::if_) {
      const Function& region = *op.regions[value_of(op.map[0]) >= 0 ? 0 : 1];
      results_ = Evaluator(region, environment_.sizes).run(operands);
    } else if (op.kind == OpKind::loop) {
      results_ = run_loop(op, std::move(operands));
    } else if (op.kind == OpKind::check) {
      run_check(*op.condition, environment_.sizes);
    } else {
      for (size_t i = 0; i < op.binds.size(); ++i) {
        bind(op.binds[i], op.kind == OpKind::define
                              ? value_of(op.map[i])
                              : static_cast<int64_t>(element_bits(operands[0], i)));
      }
    }
  }

  std::vector<Array> run_loop(const Op& op, std::vector<Array> state) const {
    const int64_t limit = value_of(op.map[0]);
    for (int64_t iteration = 0; iteration < limit; ++iteration) {
      Evaluator body(*op.regions[0], environment_.sizes);
      body.bind(op.binds[0], iteration);
      const std::vector<Array> next = body.run(state);
      std::copy(next.begin(), next.end(), state.begin());
      if (body.value_of(op.map[1]) < 0) break;
    }
    return state;
  }

  const Function& function_;
  Environment environment_;
  std::map<Value, Array> live_;
  std::vector<Array> results_;  ///< Of the last `if_` or `loop`.
};

}  // namespace

std::vector<Array> evaluate(const Function& function, std::span<const Array> inputs,
                            const std::function<void(Value, const Array&)>& observe) {
  const std::vector<Value> input_values = function.inputs();
  if (inputs.size() != input_values.size()) {
    fail(ErrorCode::invalid_input, "{} inputs were given, but {} are needed", inputs.size(),
         input_values.size());
  }
  sym::Values sizes{{std::string(module::run_symbol), 0}, {std::string(module::entropy_symbol), 0}};
  for (size_t i = 0; i < inputs.size(); ++i)
    bind_sizes(function[input_values[i]], inputs[i], sizes);
  for (const module::Check& check : function.checks) run_check(check, sizes);
  return Evaluator(function, std::move(sizes)).run(inputs, observe);
}

Array evaluate_constant(const Function& function, const Op& op) {
  std::map<Value, Array> constants;
  Environment environment{.index_sites = function.index_sites};
  environment.array_of = [&](Value value) -> const Array& {
    const auto found = constants.find(value);
    if (found != constants.end()) return found->second;
    if (function[value].kind != OpKind::constant) internal_error("%{} is not a constant", value);
    return constants[value] = evaluate_op(function, function[value], environment);
  };
  return evaluate_op(function, op, environment);
}

}  // namespace anyshape::tensor
