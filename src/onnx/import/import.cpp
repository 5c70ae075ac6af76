#include "onnx/import/import.h"

#include <exception>

#include "module/needs_constants.h"
#include "onnx/import/coverage.h"
#include "onnx/import/declarations.h"
#include "onnx/import/functions.h"
#include "onnx/import/inputs.h"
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

ModelProto read_model(const Source& source) {
  ModelProto model = parse_model(source.model);
  make_names_text(model);
  if (model.graph.outputs.empty()) invalid("the model has no outputs");
  inline_functions(model);
  order_nodes(model.graph);
  check_coverage(model);
  for (const ValueInfoProto& output : model.graph.outputs) {
    if (output.element_type != 0 || output.kind != ValueKind::tensor)
      declared_type(output, "output");
  }
  return model;
}

class Importer {
 public:
  Importer(const Source& source, const ImportOptions& options)
      : options_(options),
        model_(read_model(source)),
        tensors_(source),
        sizes_(fixed_sizes(model_.graph, options)),
        inputs_(model_, options, sizes_) {}

  Imported run() {
    try {
      if (!inputs_.unknown_form().empty()) throw module::NeedsConstants(inputs_.unknown_form(), {});
      return run_with_shared_names();
    } catch (module::NeedsConstants& error) {
      error.signature = declared_signature();
      throw;
    } catch (const Error& error) {
      if (error.code() != ErrorCode::invalid_model || !inputs_.has_empty_optional() ||
          !options_.input_ranks.empty()) {
        throw;
      }
      // It may be valid once its optionals hold something.
      throw module::NeedsConstants(error.what(), {}, declared_signature());
    }
  }

 private:
  Imported run_with_shared_names() {
    const bool shares_names = inputs_.add_symbols(facts_, [&](const std::string& name) {
      return !options_.separate_dimensions.contains(name);
    });
    try {
      return run_speculatively();
    } catch (const Error& error) {
      if (error.code() != ErrorCode::invalid_model || !shares_names) throw;
      // Retry with a symbol for each dimension, since operators may need sizes to differ that the
      // file gives one name.
      facts_ = {};
      inputs_.add_symbols(facts_, [](const std::string&) { return false; });
      try {
        return run_speculatively();
      } catch (const Error& second) {
        if (second.code() == ErrorCode::cancelled) throw;
      }
      throw;  // The first error, which has the file's own names.
    }
  }

  Imported run_speculatively() {
    speculation_ = Speculation(options_.choices);
    const Facts unlearned = facts_;
    std::exception_ptr first_error;
    for (;; facts_ = unlearned) {
      try {
        return run_passes();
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
      inputs_.define(scope, builder);
      std::vector<Operand> results;
      try {
        results = scope.run();
        if (options_.last_logits) keep_last_logits(results, builder);
      } catch (const Error& error) {
        // What was just learned may make an unknown value known, so another pass may succeed.
        if (error.code() != ErrorCode::unsupported || facts_.learned() == 0) throw;
      }
      if (facts_.learned() > 0) continue;
      tensor::Function function = builder.finish(declare_outputs(results, builder));
      // Handle 0 is the empty string in any table.
      for (int64_t handle = 1; handle < tensors_.strings().size(); ++handle) {
        model_.signature.strings.push_back(tensors_.strings().at(handle));
      }
      return {std::move(function), std::move(model_.signature)};
    }
  }

  // Logits of rank 2 have only one position already.
  void keep_last_logits(std::vector<Operand>& results, Builder& builder) {
    const size_t position = module::logits_position(model_.graph.outputs);
    ValueInfoProto& info = model_.graph.outputs[position];
    auto* value = std::get_if<tensor::Value>(&results[position]);
    if (value == nullptr || builder.get(*value).rank() != 3) return;
    facts_.set_origin(fmt::format("output '{}'", info.name));
    facts_.require(builder.get(*value).shape[1] - 1, {"it has no last token"});
    const Tensor all = builder.get(*value);
    const auto at_last = [&](const Indices& i) { return Indices{i[0], all.shape[1] - 1, i[2]}; };
    *value = builder.view(all, {all.shape[0], 1, all.shape[2]}, at_last).value;
    if (info.shape && info.shape->size() == 3) (*info.shape)[1] = {1};
  }

  /// For a graph that gives no results to learn the outputs from.
  module::Signature declared_signature() const {
    module::Signature signature = model_.signature;
    signature.outputs.clear();
    for (const ValueInfoProto& info : model_.graph.outputs) {
      DeclaredTensor output{std::string(info.name)};
      if (info.element_type != 0) output.type = declared_type(info, "output");
      const bool are_maps = info.kind == ValueKind::sequence_of_maps;
      const bool is_sequence = are_maps || info.kind == ValueKind::sequence;
      if (info.shape && !is_sequence) output.shape = with_sizes(*info.shape, sizes_);
      signature.outputs.push_back(output);
      if (!is_sequence) continue;
      signature.outputs.push_back(
          {fmt::format("{}{}", info.name, are_maps ? module::keys_suffix : module::shapes_suffix),
           are_maps ? element_type(info.key_type, "a map") : DType::i64});
    }
    return signature;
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
      return declare(fmt::format("{}{}", info.name, module::keys_suffix), builder.get(maps->keys));
    }
    const DType type = info.element_type != 0 ? declared_type(info, "output") : DType::f32;
    const SequenceOutput lists = flatten_sequence(builder, sequence, type);
    declare(std::string(info.name), lists.elements);
    declare(fmt::format("{}{}", info.name, module::shapes_suffix), lists.shapes);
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
  Sizes sizes_;
  Inputs inputs_;
  Facts facts_;
  Speculation speculation_;
};

}  // namespace

module::Signature declared_ports(const Bytes& model) {
  ModelProto parsed = parse_model(model);
  make_names_text(parsed);
  const auto declare = [](const ValueInfoProto& info, std::vector<DeclaredTensor>& ports) {
    const bool is_text = info.element_type == static_cast<int64_t>(DType::string);
    const std::optional<DType> type = is_text ? DType::string : dtype_from_onnx(info.element_type);
    if (!type) return;
    ports.push_back({.name = std::string(info.name),
                     .type = *type,
                     .shape = info.shape.value_or(std::vector<DeclaredDimension>()),
                     .has_rank = info.shape.has_value()});
  };
  module::Signature signature;
  for (const ValueInfoProto& info : parsed.graph.inputs) {
    if (!parsed.graph.initializers.contains(info.name)) declare(info, signature.inputs);
  }
  for (const ValueInfoProto& info : parsed.graph.outputs) declare(info, signature.outputs);
  return signature;
}

Imported import_model(const Source& source, const ImportOptions& options) {
  return Importer(source, options).run();
}

}  // namespace anyshape::onnx
