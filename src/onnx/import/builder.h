#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "module/host_routines.h"
#include "onnx/control/speculation.h"
#include "onnx/shapes/facts.h"
#include "tensor/function.h"

namespace anyshape::onnx {

using sym::Expr;
using tensor::Reducer;
using tensor::Scalar;
using tensor::ScalarOp;
using tensor::Shape;
using Indices = std::vector<Expr>;

inline constexpr sym::Range any_size{0, sym::Range::highest};

/// A value of the function under construction.
struct Tensor {
  tensor::Value value = -1;
  DType type = DType::f32;
  Shape shape;

  int rank() const { return static_cast<int>(shape.size()); }
  Scalar at(Indices indices) const { return tensor::load(value, type, std::move(indices)); }
};

/// The operations that were made during one call of `Builder::region`.
struct Region {
  int number = 0;
  tensor::Value first = 0;
  std::vector<Tensor> outputs;
  /// `Builder::unrounded` of each output.
  std::vector<Tensor> unrounded_outputs;
};

/// Builds a function with partial evaluation, so that an operator is written once for real tensors,
/// constants and shapes. A small result whose operands are constants becomes a constant; one that
/// also depends on sizes becomes an array of symbolic elements.
class Builder {
 public:
  Builder(Facts& facts, Speculation& speculation);
  ~Builder();
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  Facts& facts() { return facts_; }
  Speculation& speculation() { return speculation_; }
  /// The iteration of each loop around what is being built, the outermost first.
  const Indices& iterations() const { return iterations_; }
  /// How often the model has run before.
  Expr run_number();
  /// Random bits from the system, new for each run, below `module::entropy_limit`.
  Expr run_entropy();
  /// Another number at each call.
  int next_random_stream() { return random_streams_++; }
  /// Calls `body` with `iteration` as the last of `iterations`.
  void in_iteration(const Expr& iteration, const std::function<void()>& body);

  Tensor input(std::string name, DType type, Shape shape);
  Tensor constant(const Array& array);
  /// From row-major elements that load nothing. `shape` is static.
  Tensor from_elements(DType type, Shape shape, std::vector<Scalar> elements);
  Tensor compute(Shape shape, const std::function<Scalar(const Indices&)>& element);
  Tensor reduce(Shape shape, Reducer reducer, Shape reduction,
                const std::function<Scalar(const Indices& outer, const Indices& inner)>& element);
  Tensor view(const Tensor& operand, Shape shape,
              const std::function<Indices(const Indices&)>& map);
  Tensor reshape(const Tensor& operand, Shape shape);
  /// The operands' other extents must have been required to be equal to the first's.
  Tensor concat(const std::vector<Tensor>& operands, int axis);
  /// `operand` with its extents rewritten as those of `shape`, which have been required to be
  /// equal.
  Tensor conform(const Tensor& operand, const Shape& shape);
  /// An index that comes from data. It is bounds-checked at run time, and an error names the
  /// current node.
  Scalar checked_index(const Scalar& index, const Expr& extent);

  // These are the operations of tensor/function.h.
  Tensor alloc(DType type, Shape shape);
  Tensor insert(const Tensor& destination, const Tensor& part, Indices start);
  Tensor scatter(const Tensor& destination, const Tensor& positions, const Tensor& updates,
                 int axis, Reducer reducer);
  Tensor scan(const Tensor& operand, int axis, Reducer reducer);
  Tensor sort(const Tensor& operand, int axis, bool descending, const Expr& count);
  Tensor host_call(module::HostRoutine routine, const std::vector<Tensor>& operands,
                   Indices arguments, DType type, Shape shape);

  // A 16-bit float that a node has computed remembers the float32 that it was rounded from, and so
  // does whatever only moves such data. `finish` keeps whichever of the two is used.
  /// `wide` cast to `type`.
  Tensor round(const Tensor& wide, DType type);
  bool has_unrounded(const Tensor& tensor) const { return notes_[tensor.value].unrounded >= 0; }
  /// For a 16-bit float, the float32 that it remembers, or else itself widened. Any other is
  /// itself.
  Tensor unrounded(const Tensor& tensor);
  /// The same elements without the remembered float32, so that every user sees them rounded.
  Tensor forget_unrounded(const Tensor& tensor);

  /// The elements of an integer or bool tensor, if they are known without running.
  std::optional<std::vector<Expr>> known_sizes(const Tensor& source);
  /// The same, with a fresh symbol for each that only the run knows. `source` has a static shape,
  /// and its elements are sure to lie within `promised`.
  std::vector<Expr> read_sizes(const Tensor& source, sym::Range promised = {});
  /// A local symbol for `size`, which is sure to lie within `range`.
  Expr define(const Expr& size, sym::Range range);
  /// A symbol for `size`, if that comes from data; else `size`. It is sure to lie within `range`.
  Expr name_size(const Expr& size, sym::Range range);
  /// Requires `size` ≥ 0, and gives it in a form whose range says so.
  Expr require_extent(const Expr& size, const Reason& reason);

  // The primitives behind onnx/control/control_flow.h. `region` runs `body` in a new region, whose
  // outputs are what `body` gives. What `body` makes and requires holds only inside it.
  Region region(const std::function<std::vector<Tensor>()>& body);
  /// The next input of the loop's region that is being made.
  Tensor carried_input(DType type, Shape shape, std::vector<Expr> binds);
  /// Adds an `if_` or `loop`, whose operands are only the carried ones, and gives its results.
  std::vector<Tensor> add_control(tensor::Op op, std::vector<Region> regions,
                                  std::vector<tensor::Op> results);

  /// With its shape simplified by what has been learned since it was made.
  Tensor get(tensor::Value value);
  /// The row-major elements, if they are known without running and are not very many.
  std::optional<std::vector<Scalar>> elements(const Tensor& tensor);
  /// The constant that it is filled with, as by ConstantOfShape, whatever its sizes; or null.
  Scalar fill_of(const Tensor& tensor) const;
  /// The inputs whose contents `tensor` depends on.
  std::vector<std::string> inputs_behind(const Tensor& tensor) const;

  /// The function, with only the inputs and the operations that `outputs` need.
  tensor::Function finish(std::vector<tensor::Output> outputs);

 private:
  struct Notes {
    std::optional<std::vector<Scalar>> elements;
    int learned = 0;  ///< `Facts::learned` when it was last simplified.
    int region = 0;   ///< The number of the one that it was made in; 0 outside any.
    tensor::Value unrounded = -1;
    /// Those of an `if_` or `loop`. Until `finish`, their outputs count among its operands.
    std::vector<Region> regions;
  };
  /// What has been bound in the function, or in a region that is being made.
  struct Level {
    int region = 0;
    std::map<tensor::Value, std::vector<Expr>> reads;
    std::vector<std::pair<Expr, Expr>> names;
  };
  class Finisher;

  Tensor add(tensor::Op op);
  Tensor fold_or_append(tensor::Op op);
  /// `op` on unrounded operands, if it only moves 16-bit floats and some have been rounded.
  std::optional<tensor::Op> unrounded_move(tensor::Op op);
  Tensor append(tensor::Op op, std::optional<std::vector<Scalar>> elements = {});
  bool is_known(tensor::Value value) const;
  Scalar element(tensor::Value value, const Indices& indices) const;
  std::optional<std::vector<Scalar>> fold_elements(const tensor::Op& op, int64_t count);
  Scalar fold_body(const Scalar& body, const sym::Substitution& position);
  bool is_constant_expression(const tensor::Op& op) const;
  std::optional<std::vector<Expr>> traced_sizes(tensor::Value value);

  Facts& facts_;
  Speculation& speculation_;
  std::vector<Level> levels_;
  int regions_ = 0;
  int random_streams_ = 0;
  Indices iterations_;
  /// Holds every value, dead or folded, until `finish`.
  tensor::Function function_;
  std::vector<Notes> notes_;
};

}  // namespace anyshape::onnx
