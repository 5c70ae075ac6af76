#pragma once

#include <optional>
#include <string_view>
#include <variant>
#include <vector>

#include "base/error.h"
#include "onnx/import/builder.h"

namespace anyshape::onnx {

struct AttributeProto;
struct NodeProto;
struct SparseArray;
class Scope;

/// A sequence of known length.
using Sequence = std::vector<tensor::Value>;

/// A run of consecutive elements of a sequence, whose number is known only at run time.
struct Stretch {
  /// The elements along a new first axis; or, if it is ragged, flattened one after another.
  tensor::Value elements = -1;
  /// If it is ragged, a row of extents for each element.
  tensor::Value extents = -1;

  bool is_ragged() const { return extents >= 0; }
};

/// A sequence whose length is known only at run time.
struct OpenSequence {
  /// Within a Loop, the carried sequence to which the stretches are appended; else null.
  const void* continues = nullptr;
  std::vector<Stretch> stretches;
};

/// An empty optional.
struct Nothing {};

/// A map, or a sequence of maps that all have the same keys.
struct Maps {
  tensor::Value keys = -1;
  tensor::Value values = -1;  ///< A vector for one map, or a row for each of a sequence.
};

/// What a name in a graph stands for.
using Operand = std::variant<tensor::Value, Sequence, OpenSequence, Nothing, Maps>;

/// An ONNX node as its operator's function sees it. An error thrown while it is imported gets the
/// node's description in front, so messages call it "it".
class Node {
 public:
  Node(const NodeProto& proto, Scope& scope);

  Builder& builder;
  Facts& facts;
  const int opset;

  int input_count() const;
  bool has_input(int position) const;
  Operand operand(int position) const;
  Tensor input(int position) const;
  /// An input that must be of a floating-point type.
  Tensor float_input(int position) const;
  /// An input that must have the type of `other`.
  Tensor input_like(int position, const Tensor& other) const;
  Sequence sequence_input(int position) const;

  // Integer inputs as sizes. Those that only the run knows may be any int64, until more is
  // required. `role` names the input in a message, as "its axes".
  /// A list with an entry or two for each axis of some tensor.
  std::vector<Expr> sizes_input(int position, std::string_view role) const;
  /// A list with an entry for each piece of a tensor, and so maybe a long one.
  std::vector<Expr> lengths_input(int position) const;
  Expr size_input(int position, std::string_view role) const;
  Expr one_size(const Tensor& source, std::string_view role) const;
  // Inputs that must be known without running.
  std::vector<int64_t> integers_input(int position, std::string_view role) const;
  int64_t integer_input(int position, std::string_view role) const;
  /// Says that `tensor` is needed before the run, and how to provide it.
  [[noreturn]] void refuse_unknown(const Tensor& tensor, std::string_view role) const;
  /// Whether `tensor` comes from inputs, all of which are scalars or lists.
  bool comes_from_lists(const Tensor& tensor) const;
  /// The value of a constant of one element.
  std::optional<double> known_number(const Tensor& tensor) const;

  // An attribute without a default is required. One that is never asked for is refused.
  bool has(std::string_view name) const;
  int64_t integer(std::string_view name, std::optional<int64_t> otherwise = {});
  bool flag(std::string_view name, bool otherwise = false);
  float real(std::string_view name, std::optional<float> otherwise = {});
  std::string_view text(std::string_view name, std::optional<std::string_view> otherwise = {});
  /// Empty if it is absent.
  std::vector<int64_t> integers(std::string_view name);
  std::vector<float> reals(std::string_view name);
  std::vector<std::string_view> texts(std::string_view name);
  /// The same as a vector of handles.
  Array strings(std::string_view name);
  /// The handle of a string that the model holds.
  int64_t intern(std::string_view text);
  const Array& array(std::string_view name);
  SparseArray sparse_array(std::string_view name);
  Tensor tensor(std::string_view name) { return builder.constant(array(name)); }
  DType type(std::string_view name, std::optional<DType> otherwise = {});
  /// Imports a subgraph here and now, and gives its outputs.
  std::vector<Operand> call(std::string_view name, const std::vector<Operand>& arguments);
  /// The rank that the subgraph `name` declares for an input, or 0 if it declares none.
  int declared_rank(std::string_view name, size_t input);
  /// Whether to compile for `condition` ≥ 0 or for its opposite, where that decides a rank. A check
  /// guards the choice. `number` tells this node's choices apart. See onnx/control/speculation.h.
  bool guess(const Expr& condition, int number = 0);
  /// The same for a condition that nearly all runs meet, and whose opposite would slow them down.
  /// It is taken to hold unless it cannot, or a run has broken it. `reason` says how that happens.
  bool expect(const Expr& condition, int number, const Reason& reason);
  /// Accepts an attribute that cannot change the result.
  void ignore(std::string_view name);
  /// A list that is an attribute before opset `since`, and an optional input from then on.
  std::vector<int64_t> integers_or_input(std::string_view name, int position, int since);
  /// The same as sizes, which may be left to the run.
  std::vector<Expr> sizes_or_input(std::string_view name, int position, int since);

  /// The first result of ONNX's operator `type`, as opset `version` has it, on `operands` and with
  /// this node's attributes.
  Tensor apply(std::string_view type, const std::vector<Tensor>& operands, int version);

  int output_count() const;
  /// Gives the next output.
  void produce(const Tensor& result) { results_.emplace_back(result.value); }
  void produce_operand(Operand result) { results_.push_back(std::move(result)); }
  /// Ends the import of this node.
  std::vector<Operand> take_results();

 private:
  int64_t choice_of(int number) const;
  void guard(const Expr& condition, int64_t choice, bool holds, Reason reason, bool comes_first);
  const AttributeProto* find(std::string_view name, int kind, bool is_required);

  const NodeProto& proto_;
  Scope& scope_;
  std::vector<bool> attribute_is_used_;
  std::vector<Operand> results_;
};

template <typename... Arguments>
[[noreturn]] void invalid(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  fail(ErrorCode::invalid_model, format, std::forward<Arguments>(arguments)...);
}

template <typename... Arguments>
[[noreturn]] void unsupported(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  fail(ErrorCode::unsupported, format, std::forward<Arguments>(arguments)...);
}

}  // namespace anyshape::onnx
