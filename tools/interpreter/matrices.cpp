#include "interpreter/matrices.h"

#include <bit>

#include "kernel/fragments.h"
#include "kernel/matrices.h"
#include "tensor/arithmetic.h"

namespace anyshape::kernel::interpreter {
namespace {

struct Component {
  double value = 0;  ///< A float, or an i32 exactly.
  Poison poison;
};

// The lane that has a component of a matrix, and which of its own that is.
std::pair<int, int> fragment_of(int component) {
  static const auto places = [] {
    std::vector<std::pair<int, int>> result(size_t{fragment_side} * fragment_side);
    for (int lane = 0; lane < fragment_lanes; ++lane) {
      for (int own = 0; own < fragment_components; ++own) {
        result[fragment_row(lane / fragment_row_lanes, own) * fragment_side +
               fragment_column(lane % fragment_row_lanes, own)] = {lane, own};
      }
    }
    return result;
  }();
  return places[component];
}

double rounded_to(DType half, double value) {
  const tensor::Scalar rounded = tensor::cast(half, tensor::constant(DType::f32, value));
  return tensor::to_double(half, rounded->bits);
}

/// One matrix of a buffer, as a subgroup reaches it.
class Matrix {
 public:
  Matrix(const Kernel& kernel, Memory& memory, int buffer, int64_t index,
         std::span<const int> subgroup)
      : shape(kernel.buffers[buffer].matrices.value_or(Matrices())),
        memory_(memory),
        number_(buffer),
        buffer_(kernel.buffers[buffer]),
        index_(index),
        subgroup_(subgroup) {}

  int size() const { return shape.rows * shape.columns; }
  bool has_integers() const { return buffer_.type == DType::i32; }

  /// In row-major order.
  std::vector<Component> read() const {
    std::vector<Component> components(size());
    const int packed = components_a_word(buffer_);
    for (int i = 0; i < size(); ++i) {
      const int64_t place = place_of(i);
      const auto [bits, poison] = memory_.load(number_, index_of(place / packed), thread_of(i));
      const double value = packed == 1
                               ? tensor::to_double(buffer_.type, bits)
                               : tensor::to_double(shape.half, bits >> (16 * (place % 2)) & 0xFFFF);
      components[i] = {value, poison};
    }
    return components;
  }

  void write(const std::vector<Component>& components) const {
    for (int i = 0; i < size(); ++i) {
      const double value = components[i].value;
      const uint32_t bits = has_integers() ? static_cast<uint32_t>(static_cast<int64_t>(value))
                                           : std::bit_cast<uint32_t>(static_cast<float>(value));
      memory_.store(number_, index_of(place_of(i)), thread_of(i), {bits, components[i].poison});
    }
  }

  const Matrices shape;

 private:
  int lanes() const { return static_cast<int>(subgroup_.size()); }
  int thread_of(int component) const {
    return subgroup_[shape.has_fragments ? fragment_of(component).first : component % lanes()];
  }
  int64_t index_of(int64_t offset) const {
    return index_ * private_share(buffer_, lanes()) + offset;
  }
  int64_t place_of(int component) const {
    if (shape.has_fragments) return fragment_of(component).second;
    if (buffer_.space == MemorySpace::private_) return component / lanes();
    return component / shape.columns * shape.row_stride +
           component % shape.columns * shape.column_stride;
  }

  Memory& memory_;
  int number_;
  const Buffer& buffer_;
  int64_t index_;
  std::span<const int> subgroup_;
};

int dot_of_bytes(double first, double second) {
  int sum = 0;
  for (int shift = 0; shift < 32; shift += 8) {
    sum += static_cast<int8_t>(static_cast<int32_t>(first) >> shift) *
           static_cast<int8_t>(static_cast<int32_t>(second) >> shift);
  }
  return sum;
}

void add_product(std::vector<Component>& sums, const Matrix& first, const Matrix& second) {
  std::vector<Component> a = first.read();
  if (first.shape.has_fragments) {
    for (Component& component : a) component.value = rounded_to(second.shape.half, component.value);
  }
  const std::vector<Component> b = second.read();
  const int depth = first.shape.columns;
  const int columns = second.shape.columns;
  for (int i = 0; i < std::ssize(sums); ++i) {
    for (int step = 0; step < depth; ++step) {
      const Component& x = a[i / columns * depth + step];
      const Component& y = b[step * columns + i % columns];
      double& sum = sums[i].value;
      sum = first.has_integers() ? sum + dot_of_bytes(x.value, y.value)
                                 : static_cast<float>(sum + x.value * y.value);
      if (!sums[i].poison) sums[i].poison = x.poison ? x.poison : y.poison;
    }
  }
}

}  // namespace

int64_t private_share(const Buffer& buffer, int lanes) {
  if (!buffer.matrices || has_fragments(buffer) || buffer.space != MemorySpace::private_) return 1;
  return (buffer.matrices->rows * buffer.matrices->columns + lanes - 1) / lanes;
}

void run_matrix(const Kernel& kernel, Memory& memory, const Statement& matrix,
                std::span<const int64_t> indices, std::span<const int> subgroup) {
  const tensor::Scalar& value = matrix.stored;
  const Matrix target(kernel, memory, matrix.buffer, indices[0], subgroup);
  const auto operand = [&](const tensor::Scalar& load, int position) {
    return Matrix(kernel, memory, load->source, indices[1 + position], subgroup);
  };
  switch (action_of(matrix)) {
    case MatrixAction::fill:
      return target.write(
          std::vector<Component>(target.size(), {tensor::to_double(value->type, value->bits)}));
    case MatrixAction::multiply_add: {
      std::vector<Component> sums = target.read();
      add_product(sums, operand(matrix_operand(value, 0), 0), operand(matrix_operand(value, 1), 1));
      return target.write(sums);
    }
    case MatrixAction::scale: {
      std::vector<Component> sums = target.read();
      const std::vector<Component> factors = operand(value, 0).read();
      for (size_t i = 0; i < sums.size(); ++i) {
        sums[i] = {sums[i].value * factors[i].value,
                   sums[i].poison ? sums[i].poison : factors[i].poison};
      }
      return target.write(sums);
    }
    case MatrixAction::store:
      return target.write(operand(value, 0).read());
  }
}

}  // namespace anyshape::kernel::interpreter
