// Pools over boxes of (x1, y1, x2, y2), each cut into a fixed number of bins.

#include <array>

#include "onnx/control/control_flow.h"
#include "onnx/operators/image/sampling.h"
#include "onnx/operators/nn/positions.h"
#include "onnx/operators/tensor/gather.h"

namespace anyshape::onnx {
namespace {

Tensor images_input(Node& node) {
  Tensor x = node.float_input(0);
  require_rank(x, 4, "its input");
  require_cells(node, x);
  return x;
}

Tensor boxes_input(Node& node, const Tensor& x, int columns) {
  Tensor boxes = node.input_like(1, x);
  require_rank(boxes, 2, "its boxes");
  node.facts.require_equal(boxes.shape[1], columns, {"each box has {} numbers, not {}"});
  require_rows(node, x.shape[0], boxes);
  return boxes;
}

/// The most samples that a bin may have along an axis.
constexpr int64_t most_samples = 1 << 12;

/// The bins of RoiAlign along one axis of the image.
class Bins {
 public:
  Bins(Node& node, const Tensor& boxes, int column, std::string_view attribute)
      : number_(node.integer(attribute, 1)) {
    if (number_ < 1) invalid("its {} is {}", attribute, number_);
    const std::string_view mode = node.text("coordinate_transformation_mode",
                                            node.opset < 16 ? "output_half_pixel" : "half_pixel");
    const bool is_shifted = mode == "half_pixel";
    if (!is_shifted && mode != "output_half_pixel") {
      unsupported("the coordinate_transformation_mode '{}' is not supported", mode);
    }
    const auto c = [&](double value) { return tensor::constant(boxes.type, value); };
    const float scale = node.real("spatial_scale", 1);
    const auto corner = [&](const Indices& box, int at) {
      return boxes.at({box[0], at}) * c(scale) - c(is_shifted ? 0.5 : 0);
    };
    starts_ =
        node.builder.compute({boxes.shape[0]}, [&](const Indices& i) { return corner(i, column); });
    widths_ = node.builder.compute({boxes.shape[0]}, [&](const Indices& i) {
      const Scalar length = corner(i, column + 2) - corner(i, column);
      return (is_shifted ? length : maximum(length, c(1))) / size_as(boxes.type, number_);
    });
  }

  int64_t number() const { return number_; }

  /// The samples that each bin of a box has without a sampling ratio, as an i32.
  Scalar samples(const Expr& box) const {
    const Scalar whole = tensor::cast(DType::i32, unary(ScalarOp::ceil, widths_.at({box})));
    return maximum(whole, onnx::number(whole, 0));
  }

  /// Where the samples of the boxes at `positions` lie, in the shape [box, bin, sample].
  Tensor places(Node& node, const Tensor& positions, const Expr& samples) const {
    return node.builder.compute({positions.shape[0], number_, samples}, [&](const Indices& i) {
      const auto of_box = [&](const Tensor& all) {
        return gathered(node, all, {0}, {0}, {positions.at({i[0]})});
      };
      const Scalar width = of_box(widths_);
      const DType type = width->type;
      return of_box(starts_) + size_as(type, i[1]) * width +
             (size_as(type, i[2]) + onnx::number(width, 0.5)) * width / size_as(type, samples);
    });
  }

 private:
  int64_t number_;
  Tensor starts_;
  Tensor widths_;
};

/// The two cells that each sample reads along an axis, and their weights. All channels share them.
class SampleTaps {
 public:
  /// A sample up to one cell outside the image takes the edge, and one further out is 0.
  SampleTaps(Node& node, const Tensor& places, const Expr& extent) {
    const auto table = [&](const std::function<Scalar(const Tap&, const Scalar&)>& entry) {
      return node.builder.compute(join({2}, places.shape), [&](const Indices& i) {
        const Scalar place = places.at(part(i, 1));
        const Scalar is_near = both(less_equal(number(place, -1), place),
                                    less_equal(place, size_as(place->type, extent)));
        const Taps taps = linear_taps(
            minimum(maximum(place, number(place, 0)), size_as(place->type, extent - 1)));
        return tensor::choose(i[0], {entry(taps[0], is_near), entry(taps[1], is_near)});
      });
    };
    cells_ = table([&](const Tap& tap, const Scalar&) { return clamped_cell(tap.cell, extent); });
    weights_ = table([](const Tap& tap, const Scalar& is_near) {
      return select(is_near, tap.weight, number(tap.weight, -1));
    });
  }

  Scalar cell(int tap, const Indices& sample) const { return cells_.at(join({tap}, sample)); }
  /// Negative for a sample that is too far out.
  Scalar weight(int tap, const Indices& sample) const { return weights_.at(join({tap}, sample)); }

 private:
  Tensor cells_;
  Tensor weights_;
};

class RoiAligner {
 public:
  explicit RoiAligner(Node& node)
      : node_(node),
        x_(images_input(node)),
        boxes_(boxes_input(node, x_, 4)),
        images_(indices_input(node, 2)),
        rows_(node, boxes_, 1, "output_height"),
        columns_(node, boxes_, 0, "output_width") {
    require_rank(images_, 1, "its batch indices");
    node.facts.require_equal(images_.shape[0], boxes_.shape[0],
                             {"it has {} batch indices for {} boxes"});
    const std::string_view mode = node.text("mode", "avg");
    if (mode != "avg" && mode != "max") invalid("'{}' is not a mode", mode);
    reducer_ = mode == "avg" ? Reducer::sum : Reducer::max;
    // With the channels innermost, each tap is a run of memory. Only a copy can join these axes.
    const Shape& shape = x_.shape;
    const Tensor moved =
        node.builder.view(x_, {shape[0], shape[2], shape[3], shape[1]},
                          [](const Indices& i) { return Indices{i[0], i[3], i[1], i[2]}; });
    pixels_ = node.builder.reshape(moved, {shape[0], shape[2] * shape[3] * shape[1]});
  }

  Tensor align() const {
    const Expr& count = boxes_.shape[0];
    const Shape shape{count, x_.shape[1], rows_.number(), columns_.number()};
    if (const int64_t ratio = node_.integer("sampling_ratio", 0); ratio > 0) {
      const Tensor pooled = pool(iota(node_, count), ratio, ratio);
      return node_.builder.compute(
          shape, [&](const Indices& i) { return pooled.at({i[0], i[2], i[3], i[1]}); });
    }
    // Boxes are taken in groups that have equally many samples.
    const Tensor keys = node_.builder.compute({count}, [&](const Indices& i) {
      const auto bounded = [](const Scalar& samples) {
        return minimum(samples, number(samples, most_samples + 1));
      };
      return bounded(rows_.samples(i[0])) * tensor::integer_constant(DType::i32, key_base) +
             bounded(columns_.samples(i[0]));
    });
    const Tensor order = sorted_positions(node_, keys, 0, false, count);
    const Tensor pooled = pool_groups(slices_at(node_, keys, 0, order), order);
    const Tensor ranks = sorted_positions(node_, order, 0, false, count);
    return node_.builder.compute(shape, [&](const Indices& i) {
      return gathered(node_, pooled, {0, i[2], i[3], i[1]}, {0}, {ranks.at({i[0]})});
    });
  }

 private:
  static constexpr int64_t key_base = 2 * most_samples;

  /// `keys` rise, and are those of the boxes in `order`.
  Tensor pool_groups(const Tensor& keys, const Tensor& order) const {
    Builder& builder = node_.builder;
    const Expr& count = order.shape[0];
    const auto group = [&](const Expr&, const Tensors& carried) -> Iteration {
      const Tensor& done = carried[0];
      const Expr start = sym::min(done.shape[0], count - 1);
      const Tensor key = builder.compute({}, [&](const Indices&) { return keys.at({start}); });
      const Tensor equals =
          builder.reduce({}, Reducer::sum, {count}, [&](const Indices&, const Indices& r) {
            return tensor::cast(DType::i32, equal(keys.at(r), key.at({})));
          });
      const Expr both_counts = builder.read_sizes(key, {0, key_base * key_base}).at(0);
      const Expr length = builder.read_sizes(equals, any_size).at(0);
      const std::array samples{sym::floor_div(both_counts, key_base),
                               sym::mod(both_counts, key_base)};
      for (const Expr& along : samples) {
        node_.facts.require(most_samples - along,
                            {"a box has bins of over {} cells", {most_samples}});
      }
      const Tensor positions =
          builder.compute({length}, [&](const Indices& i) { return order.at({start + i[0]}); });
      return {{builder.concat({done, pool(positions, samples[0], samples[1])}, 0)},
              {},
              count - start - length - 1};
    };
    const Tensor none = builder.alloc(x_.type, {0, rows_.number(), columns_.number(), x_.shape[1]});
    return repeat(builder, count, {none}, group).at(0);
  }

  /// The bins of the boxes at `positions`, in the shape [box, row, column, channel].
  Tensor pool(const Tensor& positions, const Expr& samples_down, const Expr& samples_across) const {
    const SampleTaps down(node_, rows_.places(node_, positions, samples_down), x_.shape[2]);
    const SampleTaps across(node_, columns_.places(node_, positions, samples_across), x_.shape[3]);
    const Tensor images = node_.builder.compute(positions.shape, [&](const Indices& i) {
      return node_.builder.checked_index(
          tensor::cast(DType::i64, gathered(node_, images_, {0}, {0}, {positions.at(i)})),
          x_.shape[0]);
    });
    const Expr& channels = x_.shape[1];
    const auto sample = [&](const Indices& i, const Indices& r) {
      const Indices row{i[0], i[1], r[0]};
      const Indices column{i[0], i[2], r[1]};
      const Expr place =
          (tensor::data_index(1) * x_.shape[3] + tensor::data_index(2)) * channels + i[3];
      // The specification takes the greatest of the four weighted cells, not their sum.
      Scalar value;
      for (int tap = 0; tap < 4; ++tap) {
        const Scalar cell = tensor::indirect_load(
            pixels_.value, x_.type, {tensor::data_index(0), place},
            {images.at({i[0]}), down.cell(tap / 2, row), across.cell(tap % 2, column)});
        const Scalar term = cell * (down.weight(tap / 2, row) * across.weight(tap % 2, column));
        value = value ? tensor::combine(reducer_, value, term) : term;
      }
      const Scalar zero = number(value, 0);
      return select(
          both(less_equal(zero, down.weight(0, row)), less_equal(zero, across.weight(0, column))),
          value, zero);
    };
    const Shape shape{positions.shape[0], rows_.number(), columns_.number(), channels};
    const Tensor pooled =
        node_.builder.reduce(shape, reducer_, {samples_down, samples_across}, sample);
    const Expr samples = samples_down * samples_across;
    return map(node_, pooled, [&](const Scalar& total) {
      const Scalar value = reducer_ == Reducer::sum ? total / size_as(x_.type, samples) : total;
      return select(tensor::holds(samples - 1), value, number(value, 0));
    });
  }

  Node& node_;
  Tensor x_;
  Tensor boxes_;
  Tensor images_;
  Bins rows_;
  Bins columns_;
  Reducer reducer_ = Reducer::sum;
  Tensor pixels_;
};

void roi_align(Node& node) { node.produce(RoiAligner(node).align()); }

Scalar round_away_from_zero(const Scalar& x) {
  const Scalar magnitude = unary(ScalarOp::floor, unary(ScalarOp::abs, x) + number(x, 0.5));
  return select(less(x, number(x, 0)), unary(ScalarOp::neg, magnitude), magnitude);
}

/// Each bin looks at a whole row or column, since its own cells are known only from the data.
void max_roi_pool(Node& node) {
  const Tensor x = images_input(node);
  const Tensor boxes = boxes_input(node, x, 5);
  const std::vector<int64_t> bins = node.integers("pooled_shape");
  if (bins.size() != 2 || bins[0] < 1 || bins[1] < 1) {
    invalid("its pooled_shape must be two positive numbers");
  }
  const auto c = [&](double value) { return tensor::constant(x.type, value); };
  const float scale = node.real("spatial_scale", 1);
  const auto is_in_bin = [&](const Indices& i, int axis, const Expr& cell) {
    const auto corner = [&](int column) {
      return round_away_from_zero(boxes.at({i[0], column}) * c(scale));
    };
    const Scalar start = corner(4 - axis);
    const Scalar width =
        maximum(corner(6 - axis) - start + c(1), c(1)) / size_as(x.type, bins[axis - 2]);
    const Scalar place = size_as(x.type, cell) - start;
    return both(less_equal(unary(ScalarOp::floor, size_as(x.type, i[axis]) * width), place),
                less(place, size_as(x.type, i[axis] + 1) * width));
  };
  const Scalar none = identity(Reducer::max, x.type);
  const Shape shape{boxes.shape[0], x.shape[1], bins[0], bins[1]};
  const Tensor strips = node.builder.reduce(
      with(shape, 3, x.shape[3]), Reducer::max, {x.shape[2]},
      [&](const Indices& i, const Indices& r) {
        const Scalar value = gathered(node, x, with(i, 2, r[0]), {0}, {boxes.at({i[0], 0})});
        return select(is_in_bin(i, 2, r[0]), value, none);
      });
  const Tensor maxima = node.builder.reduce(
      shape, Reducer::max, {x.shape[3]}, [&](const Indices& i, const Indices& r) {
        return select(is_in_bin(i, 3, r[0]), strips.at(with(i, 3, r[0])), none);
      });
  node.produce(
      map(node, maxima, [&](const Scalar& most) { return select(equal(most, none), c(0), most); }));
}

}  // namespace

Operators roi_operators() { return {{"MaxRoiPool", max_roi_pool}, {"RoiAlign", roi_align}}; }

}  // namespace anyshape::onnx
