#include "tensor/eval/evaluate_compute.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "base/error.h"
#include "sym/range.h"
#include "tensor/arithmetic.h"
#include "tensor/eval/lane_program.h"
#include "tensor/operations.h"

namespace anyshape::tensor {
namespace {

static_assert(std::endian::native == std::endian::little, "elements are the low bytes of a lane");

constexpr int64_t most_lanes = 512;

/// The elements of a result while it is being reduced.
class PartialResults {
 public:
  PartialResults(const Op& op, size_t count)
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
  Reducer reducer_;
  DType type_;
  bool in_double_;
  std::vector<uint64_t> bits_;
};

struct Axis {
  std::string name;
  int64_t extent = 1;
  LaneInstruction* step = nullptr;
};

// Moves to the next index of `axes`, the last one fastest. False after the last.
bool advance(std::span<const Axis> axes) {
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    if (++axis->step->lanes[0] < static_cast<uint64_t>(axis->extent)) return true;
    axis->step->lanes[0] = 0;
  }
  return false;
}

// Runs the body over `axes`, of which there is at least one and none is empty. `position` is the
// row-major index of the element of the result.
void accumulate(const Op& op, const Environment& environment, std::vector<Axis> axes,
                const sym::Expr& position, PartialResults& accumulators) {
  const auto longest = std::max_element(axes.rbegin(), axes.rend(),
                                        [](auto& a, auto& b) { return a.extent < b.extent; });
  const Axis along = std::move(*longest);
  axes.erase(std::prev(longest.base()));

  const int64_t width = std::min(along.extent, most_lanes);
  LaneProgram program(environment, width);
  LaneInstruction& row = program.define(along.name, true);
  for (Axis& axis : axes) axis.step = &program.define(axis.name, false);
  const LaneInstruction* destination = program.compile(position);
  const LaneInstruction* element = program.compile(op.body);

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
  PartialResults accumulators(op, element_count(shape));
  if (element_count(shape) > 0 && element_count(reduction) > 0) {
    std::vector<Axis> axes{{}};  // A dummy axis, so that a scalar has one to run along too.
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
