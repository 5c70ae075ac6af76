#pragma once

// The sliding windows of convolutions and pools.

#include "onnx/operators/common.h"

namespace anyshape::onnx {

/// One spatial axis.
struct WindowAxis {
  Expr input;
  Expr kernel;
  int64_t stride = 1;
  int64_t dilation = 1;
  Expr before;
  Expr after;
  Expr output;
  /// The last window may reach beyond the padding.
  bool overhangs = false;

  Expr span() const { return (kernel - 1) * dilation + 1; }
  /// The input cell under element `tap` of the window at `index`.
  Expr cell(const Expr& index, const Expr& tap) const {
    return index * stride + tap * dilation - before;
  }
};

using Window = std::vector<WindowAxis>;

enum class AutoPad { none, same_upper, same_lower };

/// Reads strides, dilations, pads and auto_pad for an input of [batch, channels, spatial…]. Leaves
/// `output` and automatic padding to the caller.
std::pair<Window, AutoPad> read_window(Node& node, const Tensor& input, const Shape& kernel);
/// Divides `total` padding between the two ends.
void share_padding(WindowAxis& axis, const Expr& total, bool odd_cell_goes_last);

/// Whether the first window may reach beyond the padded input, or the last one too.
enum class WindowFit { whole, first_may_overhang, rounds_up };
/// The whole window of a convolution or a pool.
Window sliding_window(Node& node, const Tensor& input, const Shape& kernel,
                      WindowFit fit = WindowFit::whole);

Shape output_extents(const Window& window);
/// Loads `input` under `taps` of the window at `position`, or `fill` where that is padding.
/// `leading` is the batch and the channel.
Scalar load_window(const Tensor& input, const Window& window, Indices leading,
                   const Indices& position, const Indices& taps, const Scalar& fill);

}  // namespace anyshape::onnx
