#include "onnx/operators/microsoft/grouped_cache.h"

#include "onnx/operators/math/cast.h"
#include "onnx/operators/tensor/gather.h"

namespace anyshape::onnx {
namespace {

constexpr int past_keys_input = 3;
constexpr int key_scale_input = 12;

/// How many of `count` tokens a sliding window holds. When it is full, it drops at once all that
/// have left the window.
Scalar resident(Node& node, const Scalar& count) {
  const Tensor past = node.input(past_keys_input);
  require_rank(past, 4, "its past");
  const int64_t window = node.integer("local_window_size", -1);
  if (window < 1) invalid("it has a sliding_window_cache, but no local_window_size");
  const Expr& capacity = past.shape[2];
  node.facts.require(capacity - window,
                     {"its cache has room for {} tokens of a window of {}", {capacity, window}});
  const Scalar at_once = tensor::index_value(capacity - window + 1);
  const Scalar excess = maximum(count - tensor::index_value(window), number(count, 0));
  return count - excess / at_once * at_once;
}

/// Between floats and the integers of a quantised cache: int8, or two of 4 bits in a uint8.
class CacheCodec {
 public:
  CacheCodec(Node& node, int scale_input, const Tensor& fresh)
      : node_(node),
        type_(fresh.type),
        size_(fresh.shape[3]),
        bits_(node.integer("kv_cache_bit_width", 8)) {
    if (bits_ != 4 && bits_ != 8) invalid("its kv_cache_bit_width is {}", bits_);
    const Tensor given = cast_tensor(node, node.float_input(scale_input), type_);
    const Expr count = sym::product(given.shape);
    const Shape shape = count == 1 ? Shape{1, 1} : Shape{fresh.shape[1], size_};
    node.facts.require_equal(count, sym::product(shape), {"it has {} scales for {} channels"});
    scales_ = node.builder.reshape(given, shape);
  }

  Tensor encode(const Tensor& x) const {
    const double half = bits_ == 8 ? 128 : 8;
    const auto level = [&](const Indices& i) {
      const Scalar rounded = unary(ScalarOp::round, x.at(i) / scale(i));
      return minimum(maximum(rounded, number(rounded, -half)), number(rounded, half - 1));
    };
    if (bits_ == 8) {
      return node_.builder.compute(
          x.shape, [&](const Indices& i) { return tensor::cast(DType::i8, level(i)); });
    }
    node_.facts.require_equal(sym::mod(size_, 2), 0, {"its heads have an odd size, {}", {size_}});
    return node_.builder.compute(with(x.shape, 3, sym::floor_div(size_, 2)), [&](const Indices& i) {
      const Scalar low = level(with(i, 3, 2 * i[3]));
      const Scalar high = level(with(i, 3, 2 * i[3] + 1));
      return tensor::cast(DType::u8, low + high * number(low, 16) + number(low, 17 * half));
    });
  }

  Tensor decode(const Tensor& stored) const {
    return node_.builder.compute(with(stored.shape, 3, size_), [&](const Indices& i) {
      if (bits_ == 8) return tensor::cast(type_, stored.at(i)) * scale(i);
      const Scalar pair = tensor::cast(DType::i32, stored.at(with(i, 3, sym::floor_div(i[3], 2))));
      const Scalar high = pair / number(pair, 16);
      const Scalar level =
          select(tensor::holds(sym::mod(i[3], 2) - 1), high, pair - high * number(pair, 16));
      return tensor::cast(type_, level - number(level, 8)) * scale(i);
    });
  }

 private:
  Scalar scale(const Indices& i) const {
    return scales_.at({scales_.shape[0] == 1 ? 0 : i[1], scales_.shape[1] == 1 ? 0 : i[3]});
  }

  Node& node_;
  DType type_;
  Expr size_;
  int64_t bits_;
  Tensor scales_;
};

/// The past, lengthened to `counts.most` if it is shorter, with `fresh` written after each
/// sequence's rows.
Tensor append(Node& node, const Tensor& past, const Tensor& fresh, const TokenCounts& counts) {
  const Tensor room =
      node.builder.compute(with(fresh.shape, 2, sym::max(counts.most - past.shape[2], 0)),
                           [&](const Indices&) { return tensor::constant_bits(past.type, 0); });
  const Tensor all = concatenate(node, {past, room}, 2);
  // Padding may go beyond the longest sequence.
  const Expr bound = node.has_input(16) ? all.shape[2] : counts.most;
  const Tensor rows = node.builder.compute(fresh.shape, [&](const Indices& i) {
    return node.builder.checked_index(counts.before(i[0]) + tensor::index_value(i[2]), bound);
  });
  return node.builder.scatter(all, rows, cast_tensor(node, fresh, past.type), 2, Reducer::none);
}

}  // namespace

CacheRows cache_rows(Node& node, const TokenCounts& counts, const Expr& tokens) {
  if (!node.flag("sliding_window_cache")) return {counts, {}};
  const Tensor past = node.input(past_keys_input);
  require_rank(past, 4, "its past");
  const Tensor evicted = node.builder.compute({past.shape[0]}, [&](const Indices& i) {
    const Scalar before = counts.before(i[0]);
    return before - resident(node, before);
  });
  return {
      {[=](const Expr& b) { return counts.before(b) - evicted.at({b}); },
       [=](const Expr& b) { return counts.after(b) - evicted.at({b}); }, past.shape[2] + tokens},
      [=](const Expr& b) { return evicted.at({b}); }};
}

UpdatedCache update_cache(Node& node, bool are_keys, const Tensor& fresh,
                          const TokenCounts& counts) {
  const int side = are_keys ? 0 : 1;
  std::optional<CacheCodec> codec;
  if (node.text(are_keys ? "k_quant_type" : "v_quant_type", "NONE") != "NONE") {
    codec.emplace(node, key_scale_input + side, fresh);
  }
  node.ignore("kv_cache_bit_width");
  const Tensor stored = codec ? codec->encode(fresh) : fresh;
  const Tensor past = node.has_input(past_keys_input + side)
                          ? cache_input(node, past_keys_input + side, stored)
                          : narrow(node, stored, 2, 0, 0);
  require_rank(past, 4, "its past");
  node.facts.require_equal(past.shape[0], fresh.shape[0], {"its past has a batch of {}, not {}"});

  const CacheRows layout = cache_rows(node, counts, fresh.shape[2]);
  const Tensor all = append(node, past, stored, layout.counts);
  const Tensor rows = narrow(node, all, 2, 0, layout.counts.most);
  UpdatedCache result{all, codec ? codec->decode(rows) : rows};
  if (!layout.evicted) return result;
  result.present = node.builder.compute(past.shape, [&](const Indices& i) {
    const Scalar first = layout.counts.after(i[0]) - resident(node, counts.after(i[0]));
    const Scalar row =
        minimum(first + tensor::index_value(i[2]), tensor::index_value(all.shape[2] - 1));
    return gathered(node, all, i, {2}, {row});
  });
  return result;
}

}  // namespace anyshape::onnx
