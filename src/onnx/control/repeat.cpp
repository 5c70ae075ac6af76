#include <algorithm>

#include "onnx/control/control_flow.h"
#include "onnx/import/node.h"
#include "tensor/statements.h"

namespace anyshape::onnx {
namespace {

using Body = std::function<Iteration(const Expr&, const Tensors&)>;

/// A loop-carried value.
struct Carried {
  Tensor start;  ///< Only its type and shape, while it has not been made.
  /// The axes whose extents change from iteration to iteration.
  std::vector<bool> varies;
  /// A 16-bit float that is computed, before the loop or in it, is carried as float32.
  bool is_unrounded = false;

  DType stored_type() const { return is_unrounded ? DType::f32 : start.type; }
};

class LoopBuilder {
 public:
  LoopBuilder(Builder& builder, const Expr& limit, const Tensors& carried)
      : builder_(builder), facts_(builder.facts()), limit_(limit), given_(carried.size()) {
    for (const Tensor& start : carried) {
      carried_.push_back({start, std::vector<bool>(start.rank()), builder.has_unrounded(start)});
    }
  }

  Tensors run(const Body& body) {
    // Iterate to a fixed point: each attempt assumes that an extent is invariant unless an earlier
    // one saw it change.
    Region region;
    do {
      carried_.resize(given_);
      is_settled_ = true;
      region = builder_.region([&] { return build_iteration(body); });
    } while (!is_settled_);

    std::vector<tensor::Value> operands;
    std::vector<tensor::Op> results;
    std::vector<DType> types;
    for (const Carried& value : carried_) {
      const Tensor& start = value.start;
      operands.push_back(start.value >= 0 ? stored(value, start).value
                                          : builder_.alloc(value.stored_type(), start.shape).value);
      results.push_back(port_of(value));
      types.push_back(start.type);
    }
    const tensor::Op loop = tensor::loop_op(iteration_, limit_, proceed_, std::move(operands), {});
    return round_each(builder_, builder_.add_control(loop, {region}, std::move(results)), types);
  }

 private:
  Tensor stored(const Carried& value, const Tensor& tensor) {
    return value.is_unrounded ? builder_.unrounded(tensor) : tensor;
  }

  /// `value` with a fresh symbol for each extent that varies.
  tensor::Op port_of(const Carried& value) {
    tensor::Op port = tensor::result_op(-1, 0, value.stored_type(), value.start.shape);
    for (int axis = 0; axis < port.rank(); ++axis) {
      if (!value.varies[axis]) continue;
      port.shape[axis] = facts_.add_local(any_size);
      port.binds.push_back(port.shape[axis]);
    }
    return port;
  }

  Tensor input_for(const Carried& value) {
    tensor::Op port = port_of(value);
    const Tensor input =
        builder_.carried_input(port.type, std::move(port.shape), std::move(port.binds));
    return value.is_unrounded ? builder_.round(input, value.start.type) : input;
  }

  Tensors build_iteration(const Body& body) {
    inner_ = facts_.symbol_count();
    const int64_t most = std::max<int64_t>(limit_.range().max, 2);
    iteration_ = facts_.add_local({0, most == sym::Range::highest ? most : most - 1});
    if (!limit_.is_constant()) facts_.assume(limit_ - 1 - iteration_);
    Tensors inputs;
    inputs.reserve(carried_.size());
    for (const Carried& value : carried_) inputs.push_back(input_for(value));
    Iteration iteration;
    builder_.in_iteration(iteration_, [&] { iteration = body(iteration_, inputs); });
    if (iteration.carried.size() != given_) internal_error("a loop loses or gains a carried value");
    proceed_ = facts_.holds(iteration.proceed) == sym::Answer::yes ? 0 : iteration.proceed;
    Tensors outputs = std::move(iteration.carried);
    for (size_t i = 0; i < given_; ++i) note_changes(carried_[i], outputs[i]);
    for (const Tensor& part : iteration.stacked) {
      Shape shape = part.shape;
      shape.insert(shape.begin(), 1);
      outputs.push_back(append(builder_.view(
          part, shape, [](const Indices& i) { return Indices(i.begin() + 1, i.end()); })));
    }
    for (const Tensor& part : iteration.joined) outputs.push_back(append(part));
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = stored(carried_[i], outputs[i]);
    return outputs;
  }

  void note_changes(Carried& value, const Tensor& next) {
    const Tensor& start = value.start;
    if (next.type != start.type) {
      invalid("a carried value changes from {} to {}", onnx_name(start.type), onnx_name(next.type));
    }
    if (next.rank() != start.rank()) {
      unsupported("a carried value changes its rank from {} to {}", start.rank(), next.rank());
    }
    if (builder_.has_unrounded(next) && !value.is_unrounded) {
      value.is_unrounded = true;
      is_settled_ = false;
    }
    for (int axis = 0; axis < next.rank(); ++axis) {
      if (value.varies[axis] || next.shape[axis] == facts_.simplify(start.shape[axis])) continue;
      value.varies[axis] = true;
      is_settled_ = false;
    }
  }

  /// Adds a carried accumulator, and gives it with `part` appended to what earlier iterations put
  /// there.
  Tensor append(const Tensor& part) {
    Carried whole{{.type = part.type, .shape = part.shape}, {}, builder_.has_unrounded(part)};
    for (Expr& extent : whole.start.shape) {
      whole.varies.push_back(!Facts::predates(extent, inner_));
      if (whole.varies.back()) extent = 0;
    }
    const bool has_known_size = proceed_ == 0 && std::ranges::count(whole.varies, true) == 0;
    whole.start.shape[0] = has_known_size ? sym::max(limit_, 0) * part.shape[0] : 0;
    whole.varies[0] = !has_known_size;
    carried_.push_back(whole);
    const Tensor before = input_for(whole);
    if (has_known_size) {
      Indices start(part.rank());
      start[0] = iteration_ * part.shape[0];
      return builder_.insert(before, part, std::move(start));
    }
    Shape shape = part.shape;
    shape[0] = before.shape[0];
    for (int axis = 1; axis < part.rank(); ++axis) {
      facts_.require(sym::max(equality(before.shape[axis], shape[axis]), -iteration_),
                     {"its iterations give sizes of {} and {} to be joined",
                      {before.shape[axis], shape[axis]}});
    }
    return builder_.concat({builder_.conform(before, shape), part}, 0);
  }

  Builder& builder_;
  Facts& facts_;
  Expr limit_;
  size_t given_;
  std::vector<Carried> carried_;
  /// The number of the first symbol that is bound only within the loop.
  int inner_ = 0;
  Expr iteration_;
  Expr proceed_;
  bool is_settled_ = true;
};

}  // namespace

Tensors repeat(Builder& builder, const Expr& limit, const Tensors& carried, const Body& body) {
  return LoopBuilder(builder, limit, carried).run(body);
}

}  // namespace anyshape::onnx
