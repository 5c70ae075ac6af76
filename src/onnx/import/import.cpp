#include "onnx/import/import.h"

#include <exception>
#include <set>

#include "module/dimension_names.h"
#include "module/needs_constants.h"
#include "onnx/import/coverage.h"
#include "onnx/import/declarations.h"
#include "onnx/import/functions.h"
#include "onnx/import/order.h"
#include "onnx/import/scope.h"
#include "onnx/import/sequence_output.h"
#include "onnx/proto/names.h"
#include "onnx/proto/proto.h"
#include "onnx/proto/tensor_reader.h"

namespace anyshape::onnx {
namespace {

using module::DeclaredDimension;
using module::DeclaredTensor;

/// Import repeats until it learns no new fact. Most models need two passes, and a U-Net one for
/// each level. The last pass is not allowed to learn.
constexpr int most_passes = 12;

class Importer {
 public:
  Importer(const Source& source, const ImportOptions& options)
      : options_(options), model_(parse_model(source.model)), tensors_(source) {
    make_names_text(model_);
    if (model_.graph.outputs.empty()) invalid("the model has no outputs");
    inline_functions(model_);
    order_nodes(model_.graph);
    check_coverage(model_);
    sizes_ = fixed_sizes(model_.graph, options);
    for (const ValueInfoProto& output : model_.graph.outputs) {
      if (output.other_kind == sequence_of_maps) continue;
      if (output.element_type != 0 || !output.other_kind.empty()) declared_type(output, "output");
    }
  }

  Imported run() {
    declare_inputs(
        [&](const std::string& name) { return !options_.separate_dimensions.contains(name); });
    try {
      return run_speculatively();
    } catch (const Error& error) {
      if (error.code() != ErrorCode::invalid_model || !shares_names_) throw;
      // Retry with a symbol for each dimension, since operators may need sizes to differ that the
      // file gives one name.
      declare_inputs([](const std::string&) { return false; });
      try {
        return run_speculatively();
      } catch (const Error& second) {
        if (second.code() == ErrorCode::cancelled) throw;
      }
      throw;  // The first error, which has the file's own names.
    }
  }

 private:
  Imported run_speculatively() {
    speculation_ = {};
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
        if (!speculation_.revise()) std::rethrow_exception(first_error);
      }
    }
  }

  Imported run_passes() {
    for (int pass = 1;; ++pass) {
      facts_.start_pass(pass < most_passes);
      Builder builder(facts_, speculation_);
      Context context{builder, tensors_, model_.opset};
      Scope scope(model_.graph, context);
      define_inputs(scope, builder);
      std::vector<Operand> results;
      try {
        results = scope.run();
      } catch (const Error& error) {
        // What was just learned may make an unknown value known, so another pass may succeed.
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
      if (info.shape) output.shape = with_sizes(*info.shape, sizes_);
      signature.outputs.push_back(output);
      if (info.other_kind != "a sequence" && info.other_kind != sequence_of_maps) continue;
      const std::string_view suffix =
          info.other_kind == sequence_of_maps ? keys_suffix : shapes_suffix;
      signature.outputs.push_back({fmt::format("{}{}", info.name, suffix), DType::i64});
    }
    return signature;
  }

  /// Starts afresh. Dimensions of one name get one symbol if `may_share` allows.
  void declare_inputs(const std::function<bool(const std::string&)>& may_share) {
    facts_ = {};
    symbols_.clear();
    model_.signature.inputs.clear();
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
      require_rank_limit(info.shape->size(), fmt::format("input '{}'", name));
      DeclaredTensor input{name, type, with_sizes(*info.shape, sizes_)};
      std::vector<int>& symbols = symbols_.emplace_back();
      for (const DeclaredDimension& dimension : input.shape) {
        if (dimension.size >= 0) {
          symbols.push_back(-1);
        } else if (!module::names_one_size(dimension.name) || !may_share(dimension.name)) {
          symbols.push_back(facts_.add_symbol(fmt::format("{}[{}]", name, symbols.size())));
        } else {
          const auto [entry, is_new] = named.try_emplace(dimension.name);
          if (is_new) entry->second = facts_.add_symbol(dimension.name);
          shares_names_ = shares_names_ || !is_new;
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
    const auto declare = [&](const std::string& name, const Tensor& list) {
      outputs.push_back({name, list.value});
      model_.signature.outputs.push_back(
          {name, list.type, std::vector<DeclaredDimension>(list.rank())});
    };
    if (const auto* maps = std::get_if<Maps>(&sequence)) {
      declare(std::string(info.name), builder.get(maps->values));
      return declare(fmt::format("{}{}", info.name, keys_suffix), builder.get(maps->keys));
    }
    const DType type = info.element_type != 0 ? declared_type(info, "output") : DType::f32;
    const SequenceOutput lists = flatten_sequence(builder, sequence, type);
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
        output.shape = with_sizes(*info.shape, sizes_);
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
  Speculation speculation_;
  Sizes sizes_;
  /// For each axis of each input in the signature, its symbol, or −1 if its size is fixed.
  std::vector<std::vector<int>> symbols_;
  bool shares_names_ = false;
};

}  // namespace

Imported import_model(const Source& source, const ImportOptions& options) {
  return Importer(source, options).run();
}

}  // namespace anyshape::onnx
