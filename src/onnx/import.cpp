#include "onnx/import.h"

#include <algorithm>
#include <exception>
#include <set>

#include "module/needs_constants.h"
#include "onnx/functions.h"
#include "onnx/operators/registry.h"
#include "onnx/order.h"
#include "onnx/proto.h"
#include "onnx/scope.h"
#include "onnx/sequence_output.h"
#include "onnx/tensor_reader.h"

namespace anyshape::onnx {
namespace {

using module::DeclaredDimension;
using module::DeclaredTensor;
using Sizes = std::map<std::string, int64_t>;

constexpr int oldest_opset = 7;
constexpr int newest_opset = 26;
/// Most models need two passes, and a U-Net one for each level. The last may not learn.
constexpr int most_passes = 12;

void count_unsupported(const GraphProto& graph, std::map<std::string, int>& counts) {
  for (const NodeProto& node : graph.nodes) {
    if (find_operator(node.domain, node.type) == nullptr) {
      ++counts[fmt::format("{}{}{}", node.domain, node.domain.empty() ? "" : ".", node.type)];
    }
    for (const AttributeProto& attribute : node.attributes) {
      if (attribute.graph != nullptr) count_unsupported(*attribute.graph, counts);
    }
  }
}

void check_operators(const ModelProto& model) {
  std::map<std::string, int> counts;
  count_unsupported(model.graph, counts);
  std::string list;
  for (const auto& [name, count] : counts) {
    list += fmt::format("{}{} ({} node{})", list.empty() ? "" : ", ", name, count,
                        count == 1 ? "" : "s");
  }
  if (!list.empty()) unsupported("the model uses operators that are not supported: {}", list);
  if (model.opset == 0) invalid("the model names no opset; it may be truncated");
  if (model.opset < oldest_opset || model.opset > newest_opset) {
    unsupported(
        "the model uses opset {}, and {} to {} are supported; onnx.version_converter can change it",
        model.opset, oldest_opset, newest_opset);
  }
}

/// Whether dimensions with this name are one size. Exporters write the others for "unknown".
bool is_shared(const std::string& name) {
  return !name.empty() && name != "?" && name != "*" && name != "-1" && name != "None";
}

bool is_container(const ValueInfoProto& info) {
  return info.other_kind == "a sequence" || info.other_kind == "an optional";
}

DType declared_type(const ValueInfoProto& info, std::string_view role) {
  const std::string label = fmt::format("{} '{}'", role, info.name);
  if (is_container(info) && role == "input") {
    unsupported("{} is {}, which only anyshape.backend takes", label, info.other_kind);
  }
  if (!info.other_kind.empty() && !is_container(info)) {
    unsupported("{} is {}, and only tensors are supported", label, info.other_kind);
  }
  return element_type(info.element_type, label);
}

/// Checks a value given for an input, and fixes the named dimensions that it has.
void bind_constant(const ValueInfoProto& input, const Array& array, Sizes& sizes) {
  constexpr ErrorCode code = ErrorCode::invalid_input;
  const DType type = declared_type(input, "input");
  if (array.type != type) {
    fail(code, "input '{}' is {}, but the constant given for it is {}", input.name, onnx_name(type),
         onnx_name(array.type));
  }
  if (!input.shape) return;
  if (input.shape->size() != array.shape.size()) {
    fail(code, "input '{}' has rank {}, but the constant given for it has rank {}", input.name,
         input.shape->size(), array.shape.size());
  }
  for (size_t axis = 0; axis < array.shape.size(); ++axis) {
    const DeclaredDimension& dimension = (*input.shape)[axis];
    int64_t wanted = dimension.size;
    if (is_shared(dimension.name)) {
      wanted = sizes.try_emplace(dimension.name, array.shape[axis]).first->second;
    }
    if (wanted >= 0 && wanted != array.shape[axis]) {
      fail(code, "input '{}' has size {} on axis {}, but the constant given for it has {}",
           input.name, wanted, axis, array.shape[axis]);
    }
  }
}

/// The named dimensions whose sizes the options give, directly or through a constant.
Sizes fixed_sizes(const GraphProto& graph, const ImportOptions& options) {
  constexpr ErrorCode code = ErrorCode::invalid_input;
  std::set<std::string> names;
  for (const ValueInfoProto& input : graph.inputs) {
    if (!input.shape) continue;
    for (const DeclaredDimension& dimension : *input.shape) names.insert(dimension.name);
  }
  names.erase("");
  for (const auto& [name, size] : options.fixed_dimensions) {
    if (size < 0) fail(code, "dimension '{}' cannot be fixed to {}", name, size);
    if (names.contains(name)) continue;
    std::string list;
    for (const std::string& other : names) list += (list.empty() ? "'" : ", '") + other + "'";
    fail(code, "no input has a dimension named '{}'; the model has {}", name,
         list.empty() ? "no named dimensions" : list);
  }
  Sizes sizes = options.fixed_dimensions;
  for (const auto& constant : options.constants) {
    const auto input = std::find_if(graph.inputs.begin(), graph.inputs.end(),
                                    [&](const auto& info) { return info.name == constant.first; });
    if (input == graph.inputs.end()) {
      fail(code, "a constant is given for '{}', which is not an input", constant.first);
    }
    bind_constant(*input, constant.second, sizes);
  }
  return sizes;
}

std::vector<DeclaredDimension> fix(std::vector<DeclaredDimension> shape, const Sizes& sizes) {
  for (DeclaredDimension& dimension : shape) {
    if (const auto found = sizes.find(dimension.name); found != sizes.end()) {
      dimension = {.size = found->second};
    }
  }
  return shape;
}

class Importer {
 public:
  Importer(const Source& source, const ImportOptions& options)
      : options_(options), model_(parse_model(source.model)), tensors_(source) {
    if (model_.graph.outputs.empty()) invalid("the model has no outputs");
    inline_functions(model_);
    order_nodes(model_.graph);
    check_operators(model_);
    sizes_ = fixed_sizes(model_.graph, options);
    declare_inputs();
    for (const ValueInfoProto& output : model_.graph.outputs) {
      if (output.element_type != 0 || !output.other_kind.empty()) declared_type(output, "output");
    }
  }

  Imported run() {
    const Facts unlearned = facts_;
    std::exception_ptr first_error;
    for (;; facts_ = unlearned) {
      try {
        return run_passes();
      } catch (module::NeedsConstants& error) {
        error.signature = declared_signature();
        throw;
      } catch (const Error& error) {
        if (error.code() != ErrorCode::invalid_model) throw;
        if (!first_error) first_error = std::current_exception();
        if (!guesses_.revise()) std::rethrow_exception(first_error);
      }
    }
  }

 private:
  Imported run_passes() {
    for (int pass = 1;; ++pass) {
      facts_.start_pass(pass < most_passes);
      Builder builder(facts_, guesses_);
      Context context{builder, tensors_, model_.opset};
      Scope scope(model_.graph, context);
      define_inputs(scope, builder);
      std::vector<Operand> results;
      try {
        results = scope.run();
      } catch (const Error& error) {
        // What has just been learned may make known what was not.
        if (error.code() != ErrorCode::unsupported || facts_.learned() == 0) throw;
      }
      if (facts_.learned() > 0) continue;
      tensor::Function function = builder.finish(declare_outputs(results, builder));
      return {std::move(function), std::move(model_.signature)};
    }
  }

  /// For a graph that gives no results to learn the outputs from.
  module::Signature declared_signature() const {
    module::Signature signature = model_.signature;
    signature.outputs.clear();
    for (const ValueInfoProto& info : model_.graph.outputs) {
      DeclaredTensor output{std::string(info.name)};
      if (info.element_type != 0) output.type = declared_type(info, "output");
      if (info.shape) output.shape = fix(*info.shape, sizes_);
      signature.outputs.push_back(output);
      if (info.other_kind != "a sequence") continue;
      signature.outputs.push_back({fmt::format("{}{}", info.name, shapes_suffix), DType::i64});
    }
    return signature;
  }

  void declare_inputs() {
    std::map<std::string, int> named;
    std::set<std::string_view> seen;
    for (const ValueInfoProto& info : model_.graph.inputs) {
      const std::string name(info.name);
      if (!seen.insert(info.name).second) invalid("the model has two inputs named '{}'", name);
      if (model_.graph.initializers.contains(name) || options_.constants.contains(name)) continue;
      const DType type = declared_type(info, "input");
      if (!info.shape) {
        unsupported("input '{}' declares no rank; give it a shape, whose sizes may be open", name);
      }
      DeclaredTensor input{name, type, fix(*info.shape, sizes_)};
      std::vector<int>& symbols = symbols_.emplace_back();
      for (const DeclaredDimension& dimension : input.shape) {
        if (dimension.size >= 0) {
          symbols.push_back(-1);
        } else if (!is_shared(dimension.name)) {
          symbols.push_back(facts_.add_symbol(fmt::format("{}[{}]", name, symbols.size())));
        } else {
          const auto [entry, is_new] = named.try_emplace(dimension.name);
          if (is_new) entry->second = facts_.add_symbol(dimension.name);
          symbols.push_back(entry->second);
        }
      }
      model_.signature.inputs.push_back(std::move(input));
    }
  }

  void define_inputs(Scope& scope, Builder& builder) const {
    const std::vector<DeclaredTensor>& inputs = model_.signature.inputs;
    std::vector<Tensor> ports;
    std::vector<Shape> shapes(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      Shape declared;
      for (size_t axis = 0; axis < inputs[i].shape.size(); ++axis) {
        const int symbol = symbols_[i][axis];
        declared.push_back(symbol < 0 ? inputs[i].shape[axis].size : facts_.port(symbol));
        shapes[i].push_back(symbol < 0 ? declared.back() : facts_.size(symbol));
      }
      ports.push_back(builder.input(inputs[i].name, inputs[i].type, std::move(declared)));
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      scope.define(inputs[i].name, builder.conform(ports[i], shapes[i]).value);
    }
    for (const auto& [name, array] : options_.constants) {
      scope.define(name, builder.constant(array).value);
    }
  }

  void declare_sequence(const ValueInfoProto& info, const Operand& sequence, Builder& builder,
                        std::vector<tensor::Output>& outputs) {
    const DType type = info.element_type != 0 ? declared_type(info, "output") : DType::f32;
    const SequenceOutput lists = flatten_sequence(builder, sequence, type);
    const auto declare = [&](const std::string& name, const Tensor& list) {
      outputs.push_back({name, list.value});
      model_.signature.outputs.push_back({name, list.type, {DeclaredDimension()}});
    };
    declare(std::string(info.name), lists.elements);
    declare(fmt::format("{}{}", info.name, shapes_suffix), lists.shapes);
  }

  std::vector<tensor::Output> declare_outputs(const std::vector<Operand>& results,
                                              Builder& builder) {
    std::vector<tensor::Output> outputs;
    model_.signature.outputs.clear();
    auto operand = results.begin();
    for (const ValueInfoProto& info : model_.graph.outputs) {
      const auto* value = std::get_if<tensor::Value>(&*operand++);
      if (value == nullptr) {
        declare_sequence(info, operand[-1], builder, outputs);
        continue;
      }
      const Tensor result = builder.get(*value);
      if (info.element_type != 0 && declared_type(info, "output") != result.type) {
        invalid("output '{}' is declared as {}, but the graph gives {}", info.name,
                onnx_name(declared_type(info, "output")), onnx_name(result.type));
      }
      DeclaredTensor output{std::string(info.name), result.type};
      if (info.shape) {
        output.shape = fix(*info.shape, sizes_);
      } else {
        for (const Expr& extent : result.shape) {
          output.shape.push_back({extent.constant().value_or(-1)});
        }
      }
      outputs.push_back({output.name, *value});
      model_.signature.outputs.push_back(std::move(output));
    }
    return outputs;
  }

  const ImportOptions& options_;
  ModelProto model_;
  TensorReader tensors_;
  Facts facts_;
  Guesses guesses_;
  Sizes sizes_;
  /// For each axis of each input in the signature, its symbol, or −1 if its size is fixed.
  std::vector<std::vector<int>> symbols_;
};

}  // namespace

Imported import_model(const Source& source, const ImportOptions& options) {
  return Importer(source, options).run();
}

}  // namespace anyshape::onnx
