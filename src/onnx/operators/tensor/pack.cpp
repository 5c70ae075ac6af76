// Pack and Unpack: small codes as a stream of bits, the least significant first.

#include <bit>

#include "onnx/operators/common.h"
#include "onnx/operators/registry.h"

namespace anyshape::onnx {
namespace {

/// Runs of `size` codes are the digits of numbers of `width` bits.
struct Groups {
  int64_t radix = 2;
  int64_t size = 1;
  int width = 1;
  Scalars powers;

  explicit Groups(Node& node) {
    if (node.has("bits") == node.has("radix") || node.has("radix") != node.has("group_size")) {
      invalid("it needs either bits, or radix and group_size");
    }
    const int64_t bits = node.integer("bits", 1);
    if (bits < 1 || bits > 8) invalid("it has {} bits a code", bits);
    radix = node.integer("radix", int64_t{1} << bits);
    size = node.integer("group_size", 1);
    if (radix < 2 || radix > 256 || size < 1)
      invalid("it has groups of {} to the radix {}", size, radix);
    int64_t power = 1;
    for (int64_t digit = 0; digit < size; ++digit) {
      powers.push_back(tensor::index_value(power));
      if (__builtin_mul_overflow(power, radix, &power)) invalid("its groups do not fit an int64");
    }
    width = std::bit_width(static_cast<uint64_t>(power - 1));
  }
};

Scalar load_or_zero(const Tensor& x, const Indices& i, int axis, const Expr& position) {
  return cast(DType::i64,
              tensor::guarded_load(x.value, with(i, axis, position), {x.shape[axis] - 1 - position},
                                   tensor::constant(x.type, 0)));
}

/// The same bits along `axis` as `count` i64s of `to` bits each, where `x` has `from` in each.
Tensor regroup(Node& node, const Tensor& x, int axis, int from, int to, const Expr& count) {
  return node.builder.compute(with(x.shape, axis, count), [&](const Indices& i) {
    const Expr first = sym::floor_div(i[axis] * to, from);
    const Expr skipped = sym::mod(i[axis] * to, from);
    Scalar bits = tensor::apply(ScalarOp::shift_right,
                                {load_or_zero(x, i, axis, first), tensor::index_value(skipped)});
    for (int64_t next = 1; next * from < to + from - 1; ++next) {
      const Expr place = next * from - skipped;
      const Scalar part =
          tensor::apply(ScalarOp::shift_left,
                        {load_or_zero(x, i, axis, first + next), tensor::index_value(place)});
      bits = either(bits, select(tensor::holds(to - 1 - place), part, number(part, 0)));
    }
    return both(bits, tensor::constant_bits(DType::i64, (uint64_t{1} << to) - 1));
  });
}

int word_bits(DType type) {
  if (type != DType::u8 && type != DType::u32) invalid("its words cannot be {}", onnx_name(type));
  return 8 * size_of(type);
}

void pack(Node& node) {
  const Tensor codes = node.input(0);
  if (codes.type != DType::u8) invalid("its codes must be uint8, not {}", onnx_name(codes.type));
  const int axis = normalize_axis(node.integer("axis", -1), codes.rank());
  const DType type = node.type("output_type", DType::u8);
  const Groups groups(node);
  const Expr count = sym::ceil_div(codes.shape[axis], groups.size);
  const Tensor numbers =
      node.builder.compute(with(codes.shape, axis, count), [&](const Indices& i) {
        Scalar sum = tensor::index_value(0);
        for (int64_t digit = 0; digit < groups.size; ++digit) {
          sum = sum +
                load_or_zero(codes, i, axis, i[axis] * groups.size + digit) * groups.powers[digit];
        }
        return sum;
      });
  const int bits = word_bits(type);
  const Tensor words =
      regroup(node, numbers, axis, groups.width, bits, sym::ceil_div(count * groups.width, bits));
  node.produce(map(node, words, [&](const Scalar& word) { return cast(type, word); }));
}

void unpack(Node& node) {
  const Tensor words = node.input(0);
  const int bits = word_bits(words.type);
  const int axis = normalize_axis(node.integer("axis", -1), words.rank());
  const Groups groups(node);
  const Expr given = node.size_input(1, "its count");
  const Expr codes = node.builder.require_extent(given, {"its count is {}", {given}});
  const Expr count = sym::ceil_div(codes, groups.size);
  node.facts.require_equal(words.shape[axis], sym::ceil_div(count * groups.width, bits),
                           {"it has {} words, but its count needs {}"});
  const Tensor numbers = regroup(node, words, axis, bits, groups.width, count);
  node.produce(node.builder.compute(with(words.shape, axis, codes), [&](const Indices& i) {
    const Scalar rest = numbers.at(with(i, axis, sym::floor_div(i[axis], groups.size))) /
                        tensor::choose(sym::mod(i[axis], groups.size), groups.powers);
    return cast(DType::u8, tensor::apply(ScalarOp::rem, {rest, tensor::index_value(groups.radix)}));
  }));
}

}  // namespace

Operators pack_operators() { return {{"Pack", pack}, {"Unpack", unpack}}; }

}  // namespace anyshape::onnx
