// Pools over boxes of (x1, y1, x2, y2), each cut into a fixed number of bins.

#include "onnx/operators/image/sampling.h"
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

/// The samples of RoiAlign along one axis of the image.
class Samples {
 public:
  Samples(Node& node, const Tensor& boxes, int column, std::string_view bins_attribute)
      : bins_(node.integer(bins_attribute, 1)), ratio_(node.integer("sampling_ratio", 0)) {
    if (bins_ < 1) invalid("its {} is {}", bins_attribute, bins_);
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
      return (is_shifted ? length : maximum(length, c(1))) / size_as(boxes.type, bins_);
    });
    most_ = ratio_ > 0 ? ratio_ : read_most(node);
  }

  int64_t bins() const { return bins_; }
  /// The most samples that a bin of any box has.
  const Expr& most() const { return most_; }

  Scalar count(const Expr& box) const {
    if (ratio_ > 0) return size_as(widths_.type, ratio_);
    const Scalar whole = unary(ScalarOp::ceil, widths_.at({box}));
    return maximum(whole, number(whole, 0));
  }

  Scalar exists(const Expr& box, const Expr& sample) const {
    return ratio_ > 0 ? tensor::holds(0) : less(size_as(widths_.type, sample), count(box));
  }

  /// A sample up to one cell outside the image takes the edge, and one further out is 0.
  Taps taps(const Expr& box, const Expr& bin, const Expr& sample, const Expr& extent) const {
    const Scalar width = widths_.at({box});
    const Scalar place = starts_.at({box}) + size_as(width->type, bin) * width +
                         (size_as(width->type, sample) + number(width, 0.5)) * width / count(box);
    const Scalar is_near =
        both(less_equal(number(place, -1), place), less_equal(place, size_as(width->type, extent)));
    Taps taps =
        linear_taps(minimum(maximum(place, number(place, 0)), size_as(width->type, extent - 1)));
    for (Tap& tap : taps) tap.is_read = both(is_near, exists(box, sample));
    return taps;
  }

 private:
  Expr read_most(Node& node) const {
    const Tensor most = node.builder.reduce(
        {}, Reducer::max, starts_.shape,
        [&](const Indices&, const Indices& r) { return tensor::cast(DType::i32, count(r[0])); });
    constexpr int64_t limit = 1 << 12;
    Expr samples = sym::max(node.builder.read_sizes(most).at(0), 1);
    node.facts.require(limit - samples,
                       {"a box has bins of {} cells, and {} is the most", {samples, limit}});
    return samples;
  }

  int64_t bins_;
  int64_t ratio_;
  Tensor starts_;
  Tensor widths_;
  Expr most_;
};

void roi_align(Node& node) {
  const Tensor x = images_input(node);
  const Tensor boxes = boxes_input(node, x, 4);
  const Tensor images = indices_input(node, 2);
  require_rank(images, 1, "its batch indices");
  node.facts.require_equal(images.shape[0], boxes.shape[0],
                           {"it has {} batch indices for {} boxes"});
  const std::string_view mode = node.text("mode", "avg");
  if (mode != "avg" && mode != "max") invalid("'{}' is not a mode", mode);
  const Reducer reducer = mode == "avg" ? Reducer::sum : Reducer::max;
  const Samples rows(node, boxes, 1, "output_height");
  const Samples columns(node, boxes, 0, "output_width");

  const auto sample = [&](const Indices& i, const Indices& r) {
    const Taps down = rows.taps(i[0], i[2], r[0], x.shape[2]);
    const Taps across = columns.taps(i[0], i[3], r[1], x.shape[3]);
    const auto weighted = [&](const std::vector<Taps>& taps) {
      return interpolate_taps(taps, part(x.shape, 2), [&](const Scalars& cells) {
        return gathered(node, x, {0, i[1], 0, 0}, {0, 2, 3},
                        {images.at({i[0]}), cells[0], cells[1]});
      });
    };
    if (reducer == Reducer::sum) return weighted({down, across});
    // The specification takes the greatest of the four weighted cells, not their sum.
    const Scalar none = identity(reducer, x.type);
    Scalar most = none;
    for (const Tap& row : down) {
      for (const Tap& column : across) most = maximum(most, weighted({{row}, {column}}));
    }
    return select(both(rows.exists(i[0], r[0]), columns.exists(i[0], r[1])), most, none);
  };
  const Shape shape{boxes.shape[0], x.shape[1], rows.bins(), columns.bins()};
  const Tensor pooled = node.builder.reduce(shape, reducer, {rows.most(), columns.most()}, sample);
  node.produce(node.builder.compute(shape, [&](const Indices& i) {
    const Scalar count = rows.count(i[0]) * columns.count(i[0]);
    const Scalar value = reducer == Reducer::sum ? pooled.at(i) / count : pooled.at(i);
    return select(equal(count, number(count, 0)), count, value);
  }));
}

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
