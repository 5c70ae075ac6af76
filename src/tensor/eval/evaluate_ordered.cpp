#include "tensor/eval/evaluate_ordered.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>

#include "base/error.h"
#include "tensor/arithmetic.h"

namespace anyshape::tensor {
namespace {

using Index = std::vector<int64_t>;

/// Calls `visit` with each index of `shape`, in row-major order.
void for_each_index(const Index& shape, const std::function<void(Index)>& visit) {
  Index index(shape.size());
  for (size_t left = element_count(shape); left > 0; --left) {
    visit(index);
    for (size_t axis = shape.size(); axis-- > 0 && ++index[axis] == shape[axis];) index[axis] = 0;
  }
}

/// Calls `visit` with the first index of each line along `axis`.
void for_each_line(Index shape, int axis, const std::function<void(Index)>& visit) {
  shape[axis] = std::min<int64_t>(shape[axis], 1);
  for_each_index(shape, visit);
}

size_t position_of(const Index& index, const Index& shape) {
  size_t position = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (index[axis] < 0 || index[axis] >= shape[axis]) {
      internal_error("index {} is outside an axis of {}", index[axis], shape[axis]);
    }
    position = position * shape[axis] + index[axis];
  }
  return position;
}

uint64_t bits_at(const Array& array, const Index& index) {
  return element_bits(array, position_of(index, array.shape));
}

class Result {
 public:
  Result(DType type, Index shape)
      : type_(type), shape_(std::move(shape)), bytes_(element_count(shape_) * size_of(type)) {}
  explicit Result(const Array& start)
      : type_(start.type),
        shape_(start.shape),
        bytes_(start.bytes.data, start.bytes.data + start.bytes.size) {}

  uint64_t get(const Index& index) {
    uint64_t bits = 0;
    std::memcpy(&bits, place(index), size_of(type_));
    return bits;
  }
  void set(const Index& index, uint64_t bits) { std::memcpy(place(index), &bits, size_of(type_)); }
  Array finish() { return {type_, shape_, Bytes::own(std::move(bytes_))}; }

 private:
  std::byte* place(const Index& index) {
    return &bytes_[position_of(index, shape_) * size_of(type_)];
  }

  DType type_;
  Index shape_;
  std::vector<std::byte> bytes_;
};

uint64_t combined(Reducer reducer, DType type, uint64_t total, uint64_t term) {
  if (reducer == Reducer::none) return term;
  return combine(reducer, constant_bits(type, total), constant_bits(type, term))->bits;
}

uint64_t converted(DType to, DType from, uint64_t bits) {
  return to == from ? bits : compute_bits(ScalarOp::cast, to, from, std::array{bits});
}

bool sorts_before(DType type, uint64_t a, uint64_t b) {
  const auto holds = [&](ScalarOp op, uint64_t x, uint64_t y) {
    return compute_bits(op, DType::boolean, type, std::array{x, y}) != 0;
  };
  const bool only_b_is_nan = holds(ScalarOp::equal, a, a) && !holds(ScalarOp::equal, b, b);
  return only_b_is_nan || holds(ScalarOp::less, a, b);
}

}  // namespace

uint64_t element_bits(const Array& array, size_t position) {
  uint64_t bits = 0;
  std::memcpy(&bits, array.bytes.data + position * size_of(array.type), size_of(array.type));
  return bits;
}

Array evaluate_insert(const Op& op, const Environment& environment) {
  Result result(environment.array_of(op.operands.at(0)));
  const Array& part = environment.array_of(op.operands.at(1));
  Index start;
  for (const sym::Expr& index : op.map) start.push_back(sym::evaluate(index, environment.sizes));
  for_each_index(part.shape, [&](Index index) {
    const uint64_t bits = bits_at(part, index);
    for (size_t axis = 0; axis < index.size(); ++axis) index[axis] += start[axis];
    result.set(index, bits);
  });
  return result.finish();
}

Array evaluate_scatter(const Op& op, const Environment& environment) {
  Result result(environment.array_of(op.operands.at(0)));
  const Array& positions = environment.array_of(op.operands.at(1));
  const Array& updates = environment.array_of(op.operands.at(2));
  for_each_index(updates.shape, [&](Index index) {
    const uint64_t update = bits_at(updates, index);
    index[op.axis] = static_cast<int64_t>(bits_at(positions, index));
    result.set(index, combined(op.reducer, op.type, result.get(index), update));
  });
  return result.finish();
}

Array evaluate_scan(const Op& op, const Environment& environment) {
  const Array& operand = environment.array_of(op.operands.at(0));
  const DType wide = op.reducer == Reducer::sum && is_float(op.type) ? DType::f64 : op.type;
  Result result(op.type, operand.shape);
  for_each_line(operand.shape, op.axis, [&](Index index) {
    uint64_t total = identity(op.reducer, wide)->bits;
    for (; index[op.axis] < operand.shape[op.axis]; ++index[op.axis]) {
      total = combined(op.reducer, wide, total, converted(wide, op.type, bits_at(operand, index)));
      result.set(index, converted(op.type, wide, total));
    }
  });
  return result.finish();
}

Array evaluate_sort(const Op& op, const Environment& environment) {
  const Array& operand = environment.array_of(op.operands.at(0));
  const Index shape = environment.extents(op.shape);
  if (shape[op.axis] > operand.shape[op.axis]) {
    internal_error("a sort takes {} of {} elements", shape[op.axis], operand.shape[op.axis]);
  }
  Result result(op.type, shape);
  for_each_line(shape, op.axis, [&](Index index) {
    std::vector<uint64_t> keys;
    for (; index[op.axis] < operand.shape[op.axis]; ++index[op.axis]) {
      keys.push_back(bits_at(operand, index));
    }
    std::vector<uint64_t> order(keys.size());
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), [&](uint64_t a, uint64_t b) {
      return sorts_before(operand.type, keys[op.descending ? b : a], keys[op.descending ? a : b]);
    });
    for (index[op.axis] = 0; index[op.axis] < shape[op.axis]; ++index[op.axis]) {
      result.set(index, order[index[op.axis]]);
    }
  });
  return result.finish();
}

}  // namespace anyshape::tensor
