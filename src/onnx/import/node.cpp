#include "onnx/import/node.h"

#include <algorithm>

#include "base/hash.h"
#include "module/needs_constants.h"
#include "onnx/import/scope.h"
#include "onnx/limits.h"
#include "onnx/proto/proto.h"
#include "onnx/proto/tensor_reader.h"
#include "tensor/arithmetic.h"

namespace anyshape::onnx {
namespace {

using Kind = AttributeProto::Kind;

constexpr int code(Kind kind) { return static_cast<int>(kind); }

template <typename T>
T only(const std::vector<T>& values, std::string_view role) {
  if (values.size() != 1) invalid("{} must be one value, not {}", role, values.size());
  return values[0];
}

void require_integers(const Tensor& source, std::string_view role) {
  if (is_float(source.type) || source.type == DType::string)
    invalid("{} must be integers, not {}", role, onnx_name(source.type));
}

Tensor list_input(const Node& node, int position, std::string_view role) {
  Tensor source = node.input(position);
  require_integers(source, role);
  if (!tensor::static_shape(source.shape)) {
    node.refuse_unknown(source, fmt::format("the length of {}", role));
  }
  return source;
}

}  // namespace

Node::Node(const NodeProto& proto, Scope& scope)
    : builder(scope.context().builder),
      facts(builder.facts()),
      opset(scope.context().opset),
      proto_(proto),
      scope_(scope),
      attribute_is_used_(proto.attributes.size()) {}

int Node::input_count() const { return static_cast<int>(proto_.inputs.size()); }

int Node::output_count() const { return static_cast<int>(proto_.outputs.size()); }

bool Node::has_input(int position) const {
  return position < input_count() && !proto_.inputs[position].empty();
}

Operand Node::operand(int position) const {
  if (!has_input(position)) invalid("its input {} is missing", position);
  return scope_.look_up(proto_.inputs[position]);
}

Tensor Node::input(int position) const {
  const Operand found = operand(position);
  if (const auto* value = std::get_if<tensor::Value>(&found)) return builder.get(*value);
  if (std::holds_alternative<Maps>(found)) {
    invalid("'{}' must be a tensor, but holds maps", proto_.inputs[position]);
  }
  invalid("'{}' must be a tensor, but is {}", proto_.inputs[position],
          std::holds_alternative<Nothing>(found) ? "an empty optional" : "a sequence");
}

Sequence Node::sequence_input(int position) const {
  const Operand found = operand(position);
  if (const auto* sequence = std::get_if<Sequence>(&found)) return *sequence;
  if (std::holds_alternative<OpenSequence>(found)) {
    unsupported("the length of '{}' must be known when compiling", proto_.inputs[position]);
  }
  if (std::holds_alternative<Maps>(found)) unsupported("a sequence of maps can only be returned");
  invalid("'{}' must be a sequence, but is {}", proto_.inputs[position],
          std::holds_alternative<Nothing>(found) ? "an empty optional" : "a tensor");
}

Tensor Node::float_input(int position) const {
  Tensor result = input(position);
  if (!is_float(result.type)) {
    unsupported("'{}' is {}, and only floating-point types are supported", proto_.inputs[position],
                onnx_name(result.type));
  }
  return result;
}

Tensor Node::input_like(int position, const Tensor& other) const {
  Tensor result = input(position);
  if (result.type != other.type) {
    invalid("'{}' is {}, but must be {} like the other operands", proto_.inputs[position],
            onnx_name(result.type), onnx_name(other.type));
  }
  return result;
}

void Node::refuse_unknown(const Tensor& tensor, std::string_view role) const {
  const std::vector<std::string> inputs = builder.inputs_behind(tensor);
  if (inputs.empty()) {
    unsupported("{} must be known when compiling; fix the dimensions behind that with --fix-dim",
                role);
  }
  std::string names;
  for (const std::string& name : inputs) names += (names.empty() ? "'" : ", '") + name + "'";
  throw module::NeedsConstants(
      fmt::format("{} must be known when compiling; fix the input{} {} with --const", role,
                  inputs.size() == 1 ? "" : "s", names),
      inputs);
}

bool Node::comes_from_lists(const Tensor& tensor) const {
  const std::vector<std::string> inputs = builder.inputs_behind(tensor);
  return !inputs.empty() && std::ranges::all_of(inputs, [&](const std::string& name) {
    const Operand input = scope_.look_up(name);
    const auto* value = std::get_if<tensor::Value>(&input);
    return value != nullptr && builder.get(*value).rank() <= 1;
  });
}

int64_t Node::choice_of(int number) const {
  // Unlike a node's own name, that of its output is never missing or repeated.
  const std::string_view name = proto_.outputs.empty() ? "" : proto_.outputs[0];
  return static_cast<int64_t>(hash_text(fmt::format("{} {}", name, number)).low >> 24U);
}

void Node::guard(const Expr& condition, int64_t choice, bool holds, Reason reason,
                 bool comes_first) {
  const std::string message = fmt::format("{}{}", reason.message, module::guess_suffix);
  reason.message = message;
  reason.values.insert(reason.values.end(), {choice, holds ? 1 : 0});
  const Expr wanted = holds ? condition : -condition - 1;
  comes_first ? facts.require_guess(wanted, reason) : facts.require(wanted, reason);
}

bool Node::guess(const Expr& condition, int number) {
  if (const sym::Answer answer = facts.holds(condition); answer != sym::Answer::unknown) {
    return answer == sym::Answer::yes;
  }
  const int64_t choice = choice_of(number);
  const bool holds = builder.speculation().take(choice);
  guard(condition, choice, holds, {"this run gives its result another rank"}, true);
  return holds;
}

bool Node::expect(const Expr& condition, int number, const Reason& reason) {
  if (const sym::Answer answer = facts.holds(condition); answer != sym::Answer::unknown) {
    return answer == sym::Answer::yes;
  }
  const int64_t choice = choice_of(number);
  const bool holds = builder.speculation().prefer(choice);
  guard(condition, choice, holds, holds ? reason : Reason{"this run has usual sizes"}, !holds);
  return holds;
}

std::vector<Expr> Node::sizes_input(int position, std::string_view role) const {
  const Tensor source = list_input(*this, position, role);
  const int64_t count = sym::product(source.shape).offset();
  if (std::cmp_greater(count, 2 * highest_rank)) {
    fail(ErrorCode::unsupported, "{} entries in {} are too many for a rank within the limit of {}",
         count, role, highest_rank);
  }
  return builder.read_sizes(source);
}

std::vector<Expr> Node::lengths_input(int position) const {
  return builder.read_sizes(list_input(*this, position, "its lengths"));
}

Expr Node::size_input(int position, std::string_view role) const {
  return one_size(input(position), role);
}

Expr Node::one_size(const Tensor& source, std::string_view role) const {
  require_integers(source, role);
  const std::string message = fmt::format("{} must be one value, not {{}}", role);
  for (const Expr& extent : source.shape) {
    facts.require_equal(extent, 1, {message, {sym::product(source.shape)}});
  }
  return builder.read_sizes(builder.conform(source, Shape(source.rank(), 1)))[0];
}

std::vector<int64_t> Node::integers_input(int position, std::string_view role) const {
  const Tensor source = input(position);
  require_integers(source, role);
  const auto sizes = builder.known_sizes(source);
  const auto values = sizes ? tensor::static_shape(*sizes) : std::nullopt;
  if (!values) refuse_unknown(source, role);
  return *values;
}

int64_t Node::integer_input(int position, std::string_view role) const {
  return only(integers_input(position, role), role);
}

std::optional<double> Node::known_number(const Tensor& tensor) const {
  if (!(sym::product(tensor.shape) == 1)) return std::nullopt;
  const auto elements = builder.elements(tensor);
  if (!elements || elements->at(0)->op != ScalarOp::constant) return std::nullopt;
  return tensor::to_double(tensor.type, elements->at(0)->bits);
}

bool Node::has(std::string_view name) const {
  return std::any_of(proto_.attributes.begin(), proto_.attributes.end(),
                     [&](const AttributeProto& attribute) { return attribute.name == name; });
}

void Node::ignore(std::string_view name) {
  for (size_t i = 0; i < proto_.attributes.size(); ++i) {
    if (proto_.attributes[i].name == name) attribute_is_used_[i] = true;
  }
}

const AttributeProto* Node::find(std::string_view name, int kind, bool is_required) {
  ignore(name);
  for (const AttributeProto& attribute : proto_.attributes) {
    if (attribute.name != name) continue;
    if (code(attribute.kind) != kind) invalid("its attribute '{}' has the wrong type", name);
    return &attribute;
  }
  if (is_required) invalid("its attribute '{}' is missing", name);
  return nullptr;
}

int64_t Node::integer(std::string_view name, std::optional<int64_t> otherwise) {
  const AttributeProto* found = find(name, code(Kind::integer), !otherwise);
  return found != nullptr ? found->integer : otherwise.value_or(0);
}

bool Node::flag(std::string_view name, bool otherwise) {
  return integer(name, otherwise ? 1 : 0) != 0;
}

float Node::real(std::string_view name, std::optional<float> otherwise) {
  const AttributeProto* found = find(name, code(Kind::real), !otherwise);
  return found != nullptr ? found->real : otherwise.value_or(0);
}

std::string_view Node::text(std::string_view name, std::optional<std::string_view> otherwise) {
  const AttributeProto* found = find(name, code(Kind::text), !otherwise);
  return found != nullptr ? found->bytes : otherwise.value_or("");
}

std::vector<int64_t> Node::integers(std::string_view name) {
  const AttributeProto* found = find(name, code(Kind::integers), false);
  return found != nullptr ? found->integers : std::vector<int64_t>();
}

std::vector<float> Node::reals(std::string_view name) {
  const AttributeProto* found = find(name, code(Kind::reals), false);
  return found != nullptr ? found->reals : std::vector<float>();
}

std::vector<std::string_view> Node::texts(std::string_view name) {
  const AttributeProto* found = find(name, code(Kind::texts), false);
  return found != nullptr ? found->texts : std::vector<std::string_view>();
}

Array Node::strings(std::string_view name) {
  std::vector<int64_t> handles;
  for (const std::string_view text : texts(name)) handles.push_back(intern(text));
  return {DType::string,
          {std::ssize(handles)},
          Bytes::copy(handles.data(), handles.size() * sizeof(int64_t))};
}

int64_t Node::intern(std::string_view text) {
  return scope_.context().tensors.strings().intern(text);
}

const Array& Node::array(std::string_view name) {
  return scope_.context().tensors.read(find(name, code(Kind::tensor), true)->bytes);
}

SparseArray Node::sparse_array(std::string_view name) {
  return scope_.context().tensors.read_sparse(find(name, code(Kind::other), true)->bytes);
}

DType Node::type(std::string_view name, std::optional<DType> otherwise) {
  const int64_t number = integer(name, otherwise ? std::optional<int64_t>(0) : std::nullopt);
  return number == 0 && otherwise ? *otherwise : element_type(number, "its result");
}

std::vector<Operand> Node::call(std::string_view name, const std::vector<Operand>& arguments) {
  const GraphProto* graph = find(name, code(Kind::graph), true)->graph.get();
  if (graph == nullptr) invalid("its attribute '{}' holds no graph", name);
  if (graph->inputs.size() != arguments.size()) {
    invalid("its {} has {} inputs, but must have {}", name, graph->inputs.size(), arguments.size());
  }
  Scope inner(*graph, scope_.context(), &scope_);
  for (size_t i = 0; i < arguments.size(); ++i) inner.define(graph->inputs[i].name, arguments[i]);
  return inner.run();
}

int Node::declared_rank(std::string_view name, size_t input) {
  const GraphProto* graph = find(name, code(Kind::graph), true)->graph.get();
  if (graph == nullptr || input >= graph->inputs.size()) return 0;
  const auto& shape = graph->inputs[input].shape;
  if (!shape) return 0;
  require_rank_limit(shape->size(), fmt::format("input {} of its {}", input, name));
  return static_cast<int>(shape->size());
}

std::vector<int64_t> Node::integers_or_input(std::string_view name, int position, int since) {
  if (opset < since) return integers(name);
  if (!has_input(position)) return {};
  return integers_input(position, fmt::format("its {}", name));
}

std::vector<Expr> Node::sizes_or_input(std::string_view name, int position, int since) {
  if (opset >= since && has_input(position)) {
    return sizes_input(position, fmt::format("its {}", name));
  }
  const std::vector<int64_t> values = integers_or_input(name, position, since);
  return {values.begin(), values.end()};
}

std::vector<Operand> Node::take_results() {
  for (size_t i = 0; i < proto_.attributes.size(); ++i) {
    const std::string_view name = proto_.attributes[i].name;
    // ONNX leaves names that start with two underscores to tools.
    if (!attribute_is_used_[i] && !name.starts_with("__")) {
      unsupported("its attribute '{}' is not supported in opset {}", name, opset);
    }
  }
  return std::move(results_);
}

}  // namespace anyshape::onnx
