#include "onnx/operators/nn/recurrence.h"

#include <array>

#include "onnx/control/control_flow.h"
#include "onnx/operators/math/activation.h"
#include "onnx/operators/nn/positions.h"
#include "onnx/operators/quant/quantize.h"
#include "onnx/operators/tensor/permute.h"

namespace anyshape::onnx {
namespace {

/// `product`, plus the elements of any `bias` from `offset` on.
Tensor plus_bias(Node& node, const Tensor& product, const std::optional<Tensor>& bias,
                 const Expr& offset) {
  if (!bias) return product;
  return node.builder.compute(product.shape, [&](const Indices& i) {
    return product.at(i) + bias->at({offset + i.back()});
  });
}

Product float_product(Node& node, const Tensor& weights) {
  return [&node, weights](const Tensor& x, const Expr& first, const Expr& count) {
    const Tensor rows = narrow(node, weights, 0, first, count);
    const int last = x.rank() - 1;
    return node.builder.reduce(with(x.shape, last, count), Reducer::sum, {x.shape[last]},
                               [&](const Indices& i, const Indices& r) {
                                 return x.at(with(i, last, r[0])) * rows.at({i[last], r[0]});
                               });
  };
}

/// With the weights at `position`, which are [directions, depth, columns].
Product quantized_product(Node& node, int position, int direction, const Shape& shape) {
  const auto of_direction = [&](const Tensor& all, const Shape& rest) {
    if (all.rank() != 1)
      require_rank(all, static_cast<int>(rest.size()) + 1, "its weights and their parameters");
    node.facts.require_equal(all.shape[0], shape[0], {"it has weights for {} directions, not {}"});
    const Tensor one = take(node, all, 0, direction);
    require_broadcast_to(node.facts, one.shape, rest);
    return node.builder.compute(rest, [&](const Indices& i) { return broadcast_at(one, rest, i); });
  };
  const Tensor values = of_direction(node.input(position), part(shape, 1));
  const Quantized weights{
      values, of_direction(node.input_like(6 + 2 * position, node.input(0)), {shape[2]}),
      of_direction(node.input_like(7 + 2 * position, values), {shape[2]})};
  return [&node, weights](const Tensor& x, const Expr& first, const Expr& count) {
    return narrow(node, real_product(node, quantize_dynamically(node, x), weights), x.rank() - 1,
                  first, count);
  };
}

/// Those of all directions. Each takes the next alpha and beta if it has a use for them.
std::vector<Unary> read_activations(Node& node, const Cell& cell, int directions) {
  std::vector<std::string_view> names = node.texts("activations");
  const size_t count = cell.activations.size() * directions;
  if (names.empty()) {
    for (size_t i = 0; i < count; ++i) {
      names.push_back(cell.activations[i % cell.activations.size()]);
    }
  }
  // RNN's default names two even for one direction, and exporters write that out.
  if (names.size() != count && names.size() != 2 * cell.activations.size()) {
    invalid("it has {} activations, not {}", names.size(), count);
  }
  const std::array<std::vector<float>, 2> given{node.reals("activation_alpha"),
                                                node.reals("activation_beta")};
  std::array<size_t, 2> used{};
  const auto next_parameter = [&](int which, float otherwise) {
    const size_t position = used.at(which)++;
    return position < given.at(which).size() ? given.at(which)[position] : otherwise;
  };
  std::vector<Unary> functions;
  functions.reserve(names.size());
  for (const std::string_view name : names) {
    functions.push_back(find_activation(name, next_parameter));
  }
  return functions;
}

std::optional<Tensor> read_lengths(Node& node, const Expr& steps, const Expr& batch) {
  if (!node.has_input(4)) return std::nullopt;
  Tensor lengths = node.input(4);
  require_rank(lengths, 1, "its sequence lengths");
  if (lengths.type != DType::i32) {
    invalid("its sequence lengths must be int32, not {}", onnx_name(lengths.type));
  }
  node.facts.require_equal(lengths.shape[0], batch,
                           {"it has {} sequence lengths for a batch of {}"});
  const Expr excess = read_greatest(node, {batch}, [&](const Indices& i) {
    const Scalar length = cast(DType::i64, lengths.at(i));
    return maximum(unary(ScalarOp::neg, length), length - tensor::index_value(steps));
  });
  node.facts.require(-excess, {"its sequence lengths must lie between 0 and {}", {steps}});
  return lengths;
}

class Recurrence {
 public:
  Recurrence(Node& node, Cell cell)
      : node_(node), cell_(std::move(cell)), is_batch_first_(node.flag("layout")) {
    const std::string_view direction = node.text("direction", "forward");
    if (direction != "forward" && direction != "reverse" && direction != "bidirectional") {
      invalid("its direction '{}' is unknown", direction);
    }
    directions_ = direction == "bidirectional" ? 2 : 1;
    ends_reversed_ = direction != "forward";
    require_rank(node.float_input(0), 3, "its input");
    x_ = swap_batch(node.input(0));
    require_rank(node.input(2), 3, "its recurrence weights");
    hidden_ = node.has("hidden_size") ? node.integer("hidden_size")
                                      : node.input(2).shape[cell_.is_quantized ? 1 : 2];
    activations_ = read_activations(node, cell_, directions_);
    lengths_ = read_lengths(node, x_.shape[0], x_.shape[1]);
  }

  void produce() {
    std::vector<std::vector<Tensor>> results(1 + cell_.states);
    for (int direction = 0; direction < directions_; ++direction) {
      const std::vector<Tensor> parts = run(direction);
      results[0].push_back(insert_axes(node_, parts.back(), {1}));
      for (int state = 0; state < cell_.states; ++state) {
        // An empty sequence has no last state, and gets zeros as in ONNX Runtime.
        const Tensor last = node_.builder.compute(parts[state].shape, [&](const Indices& i) {
          return select(is_inside(0, i[0]), parts[state].at(i), zero());
        });
        results[1 + state].push_back(insert_axes(node_, last, {0}));
      }
    }
    const Tensor y = concatenate(node_, results[0], 1);
    node_.produce(is_batch_first_ ? permute(node_, y, {2, 0, 1, 3}) : y);
    for (int state = 0; state < cell_.states; ++state) {
      node_.produce(swap_batch(concatenate(node_, results[1 + state], 0)));
    }
  }

 private:
  Scalar zero() const { return tensor::constant(x_.type, 0); }

  Indices swap_batch(const Indices& list) const {
    return is_batch_first_ ? Indices{list[1], list[0], list[2]} : list;
  }

  Tensor swap_batch(const Tensor& operand) const {
    return node_.builder.view(operand, swap_batch(operand.shape),
                              [&](const Indices& i) { return swap_batch(i); });
  }

  Scalar is_inside(const Expr& time, const Expr& sequence) const {
    if (!lengths_) return tensor::holds(x_.shape[0] - 1 - time);
    return less(size_as(DType::i32, time), lengths_->at({sequence}));
  }

  Tensor weights(int position, int direction, const Shape& shape, std::string_view role) const {
    return take(node_, shaped_input(node_, position, join({directions_}, shape), role), 0,
                direction);
  }

  Product product(int position, int direction, const Expr& depth, std::string_view role) const {
    const Expr width = cell_.gates * hidden_;
    if (cell_.is_quantized)
      return quantized_product(node_, position, direction, {directions_, depth, width});
    return float_product(node_, weights(position, direction, {width, depth}, role));
  }

  Tensor initial_state(int state, int direction) const {
    const Shape shape{x_.shape[1], hidden_};
    if (!node_.has_input(5 + state)) {
      return node_.builder.compute(shape, [&](const Indices&) { return zero(); });
    }
    const Shape all = swap_batch(join({directions_}, shape));
    return take(node_, swap_batch(shaped_input(node_, 5 + state, all, "its initial state")), 0,
                direction);
  }

  /// Beyond the end of its sequence, a state stays as it is and the output is zero.
  Iteration masked(const Expr& time, const States& before, const States& after) const {
    if (!lengths_) return {after, {after[0]}};
    const auto inside_or = [&](const Tensor& value, const Tensor* otherwise) {
      return node_.builder.compute(value.shape, [&](const Indices& i) {
        return select(is_inside(time, i[0]), value.at(i),
                      otherwise != nullptr ? otherwise->at(i) : zero());
      });
    };
    Iteration iteration{{}, {inside_or(after[0], nullptr)}};
    for (int state = 0; state < cell_.states; ++state) {
      iteration.carried.push_back(inside_or(after[state], &before[state]));
    }
    return iteration;
  }

  /// The last states, and then the outputs of all steps.
  std::vector<Tensor> run(int direction) {
    const Expr width = cell_.gates * hidden_;
    TimeStep step{node_, direction, hidden_};
    step.recurrence = product(2, direction, hidden_, "its recurrence weights");
    std::optional<Tensor> bias;
    if (node_.has_input(3)) {
      bias = weights(3, direction, {2 * width}, "its bias");
      step.recurrence_bias = narrow(node_, *bias, 0, width, width);
    }
    const auto first = activations_.begin() + direction * std::ssize(cell_.activations);
    step.activations.assign(first, first + std::ssize(cell_.activations));
    if (node_.has("clip")) step.clip = node_.real("clip");
    const Tensor projected =
        plus_bias(node_, product(1, direction, x_.shape[2], "its weights")(x_, 0, width), bias, 0);

    States initial;
    for (int state = 0; state < cell_.states; ++state) {
      initial.push_back(initial_state(state, direction));
    }
    const bool is_reversed = ends_reversed_ && direction == directions_ - 1;
    const Expr& steps = x_.shape[0];
    std::vector<Tensor> results =
        repeat(node_.builder, steps, initial, [&](const Expr& iteration, const States& states) {
          const Expr time = is_reversed ? steps - 1 - iteration : iteration;
          step.projected = take(node_, projected, 0, time);
          return masked(time, states, cell_.step(step, states));
        });
    if (is_reversed) results.back() = flip(node_, results.back(), 0);
    return results;
  }

  Node& node_;
  Cell cell_;
  bool is_batch_first_;
  int directions_ = 1;
  bool ends_reversed_ = false;
  Tensor x_;  ///< [steps, batch, inputs]
  Expr hidden_;
  std::vector<Unary> activations_;
  std::optional<Tensor> lengths_;
};

}  // namespace

Scalar TimeStep::gate(const Tensor& gates, int number, const Indices& i) const {
  return gates.at({i[0], number * hidden + i[1]});
}

Scalar TimeStep::activate(int function, const Scalar& x) const {
  if (!clip) return activations[function](x);
  return activations[function](minimum(maximum(x, number(x, -*clip)), number(x, *clip)));
}

Tensor TimeStep::recurrent_part(const Tensor& state, int first, int count) const {
  return plus_bias(node, recurrence(state, first * hidden, count * hidden), recurrence_bias,
                   first * hidden);
}

Tensor TimeStep::gates(const Tensor& state) const {
  const Tensor memory =
      plus_bias(node, recurrence(state, 0, projected.shape[1]), recurrence_bias, 0);
  return node.builder.compute(memory.shape,
                              [&](const Indices& i) { return memory.at(i) + projected.at(i); });
}

void recur(Node& node, Cell cell) { Recurrence(node, std::move(cell)).produce(); }

}  // namespace anyshape::onnx
