// Weights that are quantised in blocks, often several to a byte.

#include "onnx/operators/quant/block_weights.h"

#include "base/narrow.h"
#include "onnx/operators/math/products.h"
#include "onnx/operators/nn/positions.h"
#include "onnx/operators/quant/quantize.h"
#include "onnx/operators/tensor/gather.h"
#include "onnx/operators/tensor/permute.h"

namespace anyshape::onnx {
namespace {

/// `x` rounded to int8 in blocks along its last axis, each with its largest magnitude at 127.
Tensor rounded_in_blocks(Node& node, const Tensor& x, int64_t block) {
  const int last = x.rank() - 1;
  const Expr& depth = x.shape[last];
  const Tensor scales = node.builder.reduce(
      with(x.shape, last, sym::ceil_div(depth, block)), Reducer::max, {block},
      [&](const Indices& i, const Indices& r) {
        const Expr step = i[last] * block + r[0];
        const Scalar value = tensor::guarded_load(x.value, with(i, last, step), {depth - 1 - step},
                                                  tensor::constant(x.type, 0));
        return unary(ScalarOp::abs, value) * number(value, 1.0 / 127);
      });
  return node.builder.compute(x.shape, [&](const Indices& i) {
    const Scalar scale = scales.at(with(i, last, sym::floor_div(i[last], block)));
    return tensor::cast(x.type, quantize_scaled(x.at(i) / scale, tensor::constant(DType::i8, 0))) *
           scale;
  });
}

void matmul_bits(Node& node) {
  if (node.flag("weight_prepacked")) unsupported("prepacked weights are not supported");
  const Tensor a = node.float_input(0);
  const int bits = read_bits(node);
  const int64_t depth = node.integer("K");
  const int64_t columns = node.integer("N");
  const int64_t block = node.integer("block_size");
  if (depth < 1 || columns < 1 || block < 1 || block % 8 != 0) {
    invalid("it has K = {}, N = {} and blocks of {}", depth, columns, block);
  }
  if (node.input(1).type != DType::u8) invalid("its weights must be uint8");
  const Expr blocks = sym::ceil_div(depth, block);
  const Tensor bytes =
      in_rows(node, node.input(1), {columns, blocks * (block / 8) * bits}, "its weights");
  const Tensor scales = in_rows(node, node.input_like(2, a), {columns, blocks}, "its scales");
  const auto zero_point = [&](const Indices& i) {
    if (!node.has_input(3)) return tensor::constant(DType::i32, 1 << (bits - 1));
    const Tensor given = node.input(3);
    const int width = given.type == DType::u8 ? bits : 8;
    const Shape shape{columns, sym::ceil_div(blocks * width, 8)};
    return unpacked(in_rows(node, given, shape, "its zero points"), width, i);
  };
  const Tensor weights = node.builder.compute({depth, columns}, [&](const Indices& i) {
    const Scalar quantized = unpacked(bytes, bits, {i[1], i[0]});
    if (!node.has_input(4)) {
      const Indices of_block{i[1], sym::floor_div(i[0], block)};
      return tensor::cast(a.type, centred(quantized, zero_point(of_block))) * scales.at(of_block);
    }
    // g_idx names the block of each row, and may be padded to whole blocks.
    const Tensor groups = flatten(node, indices_input(node, 4));
    node.facts.require(groups.shape[0] - depth,
                       {"its g_idx has {} of {} rows", {groups.shape[0], depth}});
    const auto of_group = [&](const Tensor& table) {
      return gathered(node, table, {i[1], 0}, {1}, {groups.at({i[0]})});
    };
    const Tensor zero_points = node.builder.compute(scales.shape, zero_point);
    return tensor::cast(a.type, centred(quantized, of_group(zero_points))) * of_group(scales);
  });
  // `accuracy_level` is the least accuracy that the model accepts. Quantising the activations to
  // int8 is faster only with weights of 4 bits or fewer.
  constexpr int64_t int8_level = 4;
  const bool rounds = node.integer("accuracy_level", 0) == int8_level && bits <= 4;
  require_least_rank(a, 1, "each operand");
  const Tensor rows = rounds ? rounded_in_blocks(node, a, block) : a;
  const Tensor sum = matrix_products(node, rows, weights).sum(node);
  if (!node.has_input(5)) return node.produce(sum);
  const Tensor bias = in_rows(node, node.input_like(5, a), {columns}, "its biases");
  node.produce(map(node, {sum, bias}, [](const Scalars& x) { return x[0] + x[1]; }));
}

/// What each 4-bit code of bitsandbytes stands for, in FP4 or in NF4.
std::vector<float> code_values(int64_t type) {
  if (type == 1) {
    return {-1.0F,         -0.6961928F, -0.52507305F, -0.3949175F, -0.28444138F, -0.18477343F,
            -0.091050036F, 0.0F,        0.0795803F,   0.1609302F,  0.2461123F,   0.33791524F,
            0.44070983F,   0.562617F,   0.72295684F,  1.0F};
  }
  if (type != 0) invalid("its quant_type {} is unknown", type);
  std::vector<float> values;
  for (const float sign : {1.0F, -1.0F}) {
    for (const float twelfths : {0.0F, 0.0625F, 8.0F, 12.0F, 4.0F, 6.0F, 2.0F, 3.0F})
      values.push_back(sign * twelfths / 12);
  }
  return values;
}

/// The blocks run on from one row of [N, K] to the next, and the first code of a byte is its high
/// half.
void matmul_coded(Node& node) {
  node.ignore("training_mode");
  const Tensor a = node.float_input(0);
  const int64_t depth = node.integer("K");
  const int64_t columns = node.integer("N");
  const int64_t block = node.integer("block_size");
  if (depth < 1 || columns < 1 || block < 1)
    invalid("it has K = {}, N = {} and blocks of {}", depth, columns, block);
  if (node.input(1).type != DType::u8) invalid("its weights must be uint8");
  const Expr count = Expr(depth) * columns;
  const Tensor bytes = in_rows(node, node.input(1), {sym::ceil_div(count, 2)}, "its weights");
  const Tensor scales =
      in_rows(node, node.input_like(2, a), {sym::ceil_div(count, block)}, "its scales");
  const Tensor values = list_tensor(node, code_values(node.integer("quant_type")));
  const Tensor weights = node.builder.compute({columns, depth}, [&](const Indices& i) {
    const Expr place = i[0] * depth + i[1];
    const Scalar code = unpacked(bytes, 4, {2 * sym::floor_div(place, 2) + 1 - sym::mod(place, 2)});
    return cast(a.type, gathered(node, values, {0}, {0}, {code})) *
           scales.at({sym::floor_div(place, block)});
  });
  node.produce(
      matrix_products(node, a, node.flag("transB", true) ? move_axis(node, weights, 0, 1) : weights)
          .sum(node));
}

/// A table with a scale, and perhaps a zero point, for each block along one axis.
struct BlockTable {
  Tensor data;
  Tensor scales;
  std::optional<Tensor> zero_points;
  int bits = 8;  ///< Of an element in a byte of `data` or `zero_points`; 8 for one in each.
  Shape shape;
  int axis = 0;
  Expr block;

  explicit BlockTable(Node& node) : data(node.input(0)), scales(node.input(2)), shape(data.shape) {
    node.ignore("bits");
    if (data.type == DType::u8) {
      bits = read_bits(node);
    } else if (size_of(data.type) > 1 || !is_narrow(data.type)) {
      invalid("it cannot take {}", onnx_name(data.type));
    }
    if (!is_real(scales.type)) invalid("its scales must be floats, not {}", onnx_name(scales.type));
    axis = normalize_axis(node.integer("quantize_axis", 1), data.rank());
    shape.back() *= 8 / bits;
    const int64_t size = node.integer("block_size", 128);
    if (size < 0) invalid("it has blocks of {}", size);
    block = size > 0 ? size : sym::max(shape[axis], 1);
    require_rank(scales, data.rank(), "its scales");
    Shape blocks = with(shape, axis, sym::ceil_div(shape[axis], block));
    require_broadcast_to(node.facts, scales.shape, blocks);
    if (!node.has_input(3)) return;
    zero_points = node.input_like(3, data);
    require_rank(*zero_points, data.rank(), "its zero points");
    blocks.back() = sym::ceil_div(blocks.back(), 8 / bits);
    for (int k = 0; k < data.rank(); ++k) {
      node.facts.require_equal(zero_points->shape[k], blocks[k],
                               {"its zero points have a size of {}, but need {}"});
    }
  }

  Scalar at(const Indices& i, const Load& load) const {
    const Shape blocks = with(shape, axis, sym::ceil_div(shape[axis], block));
    const Indices of_block = with(i, axis, sym::floor_div(i[axis], block));
    const Scalar zero_point =
        zero_points ? unpacked(*zero_points, bits, of_block, load)
                    : tensor::constant(DType::i32, data.type == DType::u8 ? 1 << (bits - 1) : 0);
    const Scalar scale = load(scales, broadcast_indices(scales.shape, blocks, of_block));
    return tensor::cast(scales.type, centred(unpacked(data, bits, i, load), zero_point) *
                                         tensor::cast(DType::f32, scale));
  }
};

/// Only the rows that are read are dequantised. Unlike Gather, this operator defines the result of
/// an index outside the table: zeros.
void gather_blocks(Node& node) {
  const BlockTable table(node);
  const Tensor indices = indices_input(node, 1);
  const int axis = normalize_axis(node.integer("gather_axis", 0), table.data.rank());
  if (table.bits < 8 && axis == table.data.rank() - 1) invalid("it gathers along its packed axis");
  const Expr& rows = table.shape[axis];
  node.facts.require(rows - 1, {"its table has {} rows", {rows}});
  const int after = axis + indices.rank();
  const Shape shape =
      join(join(part(table.shape, 0, axis), indices.shape), part(table.shape, axis + 1));
  node.produce(node.builder.compute(shape, [&](const Indices& i) {
    const Scalar index = tensor::cast(DType::i64, indices.at(part(i, axis, after)));
    const Scalar is_inside =
        both(less_equal(tensor::index_value(-rows), index), less(index, tensor::index_value(rows)));
    const Scalar row = node.builder.checked_index(select(is_inside, index, number(index, 0)), rows);
    const Scalar value = table.at(
        join(join(part(i, 0, axis), {tensor::data_index(0)}), part(i, after)),
        [&](const Tensor& source, Indices position) {
          return tensor::indirect_load(source.value, source.type, std::move(position), {row});
        });
    return select(is_inside, value, number(value, 0));
  }));
}

}  // namespace

int read_bits(Node& node, std::string_view name) {
  const int64_t bits = node.integer(name, 4);
  if (bits != 2 && bits != 4 && bits != 8) unsupported("{} bits a weight are not supported", bits);
  return static_cast<int>(bits);
}

Scalar unpacked(const Tensor& bytes, int bits, Indices i, const Load& load) {
  if (bits == 8) return load(bytes, std::move(i));
  const Scalar shift = size_as(DType::i32, sym::mod(i.back(), 8 / bits) * bits);
  i.back() = sym::floor_div(i.back(), 8 / bits);
  const Scalar byte = tensor::cast(DType::i32, load(bytes, std::move(i)));
  return both(tensor::apply(ScalarOp::shift_right, {byte, shift}), number(byte, (1 << bits) - 1));
}

Tensor in_rows(Node& node, const Tensor& x, const Shape& shape, std::string_view role) {
  const std::string message = fmt::format("{} have {{}} elements, but need {{}}", role);
  node.facts.require_equal(sym::product(x.shape), sym::product(shape), {message});
  return node.builder.reshape(x, shape);
}

Operators block_weight_operators() {
  return {
      {"com.microsoft.MatMulBnb4", matmul_coded},
      {"com.microsoft.GatherBlockQuantized", gather_blocks},
      {"com.microsoft.MatMulNBits", matmul_bits},
  };
}

}  // namespace anyshape::onnx
