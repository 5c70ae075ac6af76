#include <algorithm>
#include <cmath>
#include <filesystem>

#include "base/error.h"
#include "base/narrow.h"
#include "base/os/files.h"
#include "base/text.h"
#include "cli/arrays.h"
#include "cli/bisection.h"
#include "cli/commands/commands.h"
#include "cli/compare.h"
#include "cli/every_value.h"
#include "cli/feed.h"
#include "cli/linked_compiler.h"
#include "cli/onnxruntime.h"
#include "cli/tensor_file.h"
#include "onnx/import/import.h"
#include "onnx/proto/proto.h"
#include "runtime/load/recompilation.h"
#include "tensor/eval/evaluate.h"

namespace anyshape::cli {
namespace {

namespace fs = std::filesystem;

// Inputs, with the outputs that they should give if those are stored.
struct Trial {
  std::string name;
  Feed feed;
  std::vector<Array> outputs;
};

std::optional<Array> read_numbered(const fs::path& folder, const char* kind, size_t number) {
  for (const char* extension : {"pb", "npy"}) {
    const std::string path = folder / fmt::format("{}_{}.{}", kind, number, extension);
    if (os::exists(path)) return read_tensor_file(path);
  }
  return std::nullopt;
}

std::optional<Trial> read_trial(const std::string& folder, const module::Signature& signature) {
  Trial trial{folder};
  for (size_t i = 0; i < signature.inputs.size(); ++i) {
    if (auto input = read_numbered(folder, "input", i)) {
      trial.feed[signature.inputs[i].name] = *input;
    }
  }
  while (auto output = read_numbered(folder, "output", trial.outputs.size())) {
    trial.outputs.push_back(*output);
  }
  if (!trial.outputs.empty() && trial.outputs.size() != signature.outputs.size()) {
    fail(ErrorCode::invalid_input, "'{}' holds {} outputs, but the model has {}", folder,
         trial.outputs.size(), signature.outputs.size());
  }
  if (trial.feed.empty() && trial.outputs.empty()) return std::nullopt;
  return trial;
}

std::vector<Trial> read_trials(const std::string& folder, const module::Signature& signature) {
  if (auto trial = read_trial(folder, signature)) return {*trial};
  std::vector<Trial> trials;
  for (const os::FolderEntry& entry : os::list_folder(folder)) {
    if (!entry.is_folder) continue;
    if (auto trial = read_trial(fs::path(folder) / entry.name, signature)) trials.push_back(*trial);
  }
  if (trials.empty()) {
    fail(ErrorCode::invalid_input,
         "neither '{}' nor a folder in it holds input_0.pb or output_0.pb", folder);
  }
  return trials;
}

bool has_graph(const runtime::Source& source) {
  return !module::is_module(source.bytes) || module::read_module(source.bytes).graph;
}

// The options that the code is compiled with, as far as they are known.
module::CompileOptions options_in_force(const runtime::Source& source,
                                        const module::CompileOptions& added) {
  return has_graph(source) ? runtime::compilable(source, added).options : added;
}

bool has_nan(const Array& array) {
  for (size_t i = 0; is_real(array.type) && i < element_count(array); ++i) {
    if (std::isnan(element_value(array, i))) return true;
  }
  return false;
}

bool rounds_activations(const onnx::GraphProto& graph) {
  return std::ranges::any_of(graph.nodes, [](const onnx::NodeProto& node) {
    const bool rounds_in_attribute =
        std::ranges::any_of(node.attributes, [](const auto& attribute) {
          if (attribute.graph != nullptr) return rounds_activations(*attribute.graph);
          return attribute.name == "accuracy_level" && attribute.integer == 4;  // Of MatMulNBits.
        });
    return rounds_in_attribute || node.type == "QuantizeLinear" || node.type == "QGemm" ||
           node.type.starts_with("DynamicQuantize") || node.type.starts_with("QLinear");
  });
}

class ModelVerifier {
 public:
  ModelVerifier(const Arguments& arguments, Report& report)
      : arguments_(arguments),
        report_(report),
        source_(runtime::open_source(arguments.model, runtime::Copies::cached)),
        model_(runtime::open_model(source_, arguments.options)) {
    for (const module::DeclaredTensor& output : model_->signature().outputs) {
      if (output.type != DType::string) continue;
      fail(ErrorCode::unsupported, "output '{}' holds strings, which cannot be verified",
           output.name);
    }
  }

  std::vector<Trial> trials() {
    if (!arguments_.data_folder.empty()) {
      return read_trials(arguments_.data_folder, model_->signature());
    }
    // Small, since the evaluator is slow, and odd, to reach the kernels' tails.
    constexpr Guess guesses[] = {{2, 7}, {7, 7}, {2, 32}, {1, 224}, {1, 1}};
    const Feed feed = make_feed(*model_, arguments_, guesses);
    report_inputs(feed, report_);
    return {{arguments_.model, feed}};
  }

  void check(const Trial& trial) {
    const std::vector<Array> actual =
        model_->run(inputs_of(trial.feed), {.seeds_as_evaluator = true});
    const std::vector<Array> expected = expected_of(trial);
    const std::string oracle = oracle_of(trial) == "stored"      ? "the stored outputs"
                               : oracle_of(trial) == "evaluator" ? "the evaluator"
                                                                 : "onnxruntime";
    std::vector<std::string> flips;
    for (size_t i = 0; i < actual.size(); ++i) {
      const std::optional<std::string> wrong = difference(actual[i], expected[i], tolerance_);
      if (!wrong) continue;
      const std::string& output = model_->signature().outputs[i].name;
      if (const auto size = as_flipped_roundings(actual[i], expected[i]); size && allows_flips()) {
        flips.push_back(fmt::format("'{}' by {}", output, *size));
        continue;
      }
      const std::string cause = explain(trial, i, actual[i]);
      record(trial, Json::object({{"output", output}, {"how", *wrong}, {"cause", cause}}), flips);
      fail(ErrorCode::internal, "{}: output '{}' differs from {}: {}; {}", trial.name, output,
           oracle, *wrong, cause);
    }
    record(trial, {}, flips);
    report_.line(
        fmt::format("{}: all outputs agree with {}{}{}", trial.name, oracle,
                    flips.empty() ? "" : ", but for flipped roundings, which move ", join(flips)),
        Style::success);
    for (size_t i = 0; i < actual.size(); ++i) {
      if (!has_nan(actual[i])) continue;
      report_.print("but output '{}' has NaN in both{}", model_->signature().outputs[i].name,
                    oracle_of(trial) == "evaluator" ? "; try --against onnxruntime" : "");
    }
  }

 private:
  std::string oracle_of(const Trial& trial) const {
    return arguments_.oracle == "evaluator" && !trial.outputs.empty() ? "stored"
                                                                      : arguments_.oracle;
  }

  std::vector<Array> expected_of(const Trial& trial) {
    if (oracle_of(trial) == "stored") return trial.outputs;
    if (oracle_of(trial) == "evaluator") return evaluate(trial.feed);
    if (module::is_module(source_.bytes) || options_.last_logits) {
      fail(ErrorCode::unsupported, "onnxruntime takes only an ONNX file, and not --last-logits");
    }
    return ask_onnxruntime(source_.bytes, trial.feed, model_->signature().outputs.size());
  }

  std::vector<Array> ask_onnxruntime(const Bytes& model, Feed feed, size_t outputs) const {
    feed.insert(options_.constants.begin(), options_.constants.end());
    return run_in_onnxruntime(model, arguments_.model, feed, outputs);
  }

  std::string first_apart_from_onnxruntime(const Feed& feed) const {
    const EveryValue probe = with_every_value(source_.bytes);
    const std::vector<Array> theirs = ask_onnxruntime(probe.model, feed, probe.origins.size());
    const auto model =
        runtime::open_model({probe.model, source_.open_external}, arguments_.options);
    const std::vector<Array> ours = model->run(inputs_of(feed));
    for (size_t i = 0; i < theirs.size(); ++i) {
      const std::optional<std::string> wrong = difference(ours.at(i), theirs[i], tolerance_);
      if (!wrong || (as_flipped_roundings(ours[i], theirs[i]) && allows_flips())) continue;
      return fmt::format("the first to differ is {}: {}", probe.origins[i], *wrong);
    }
    return "no node differs once all results are stored";
  }

  // A tolerance that the user gives is the only one.
  bool allows_flips() const {
    if (tolerance_.relative || tolerance_.absolute || !has_graph(source_)) return false;
    return rounds_activations(onnx::parse_model(runtime::compilable(source_, {}).onnx.bytes).graph);
  }

  void record(const Trial& trial, Json difference, const std::vector<std::string>& flips) {
    results_.append(Json::object({{"name", trial.name},
                                  {"oracle", oracle_of(trial)},
                                  {"difference", std::move(difference)},
                                  {"flipped_roundings", Json::array(flips)}}));
    report_.set("trials", results_);
  }

  const onnx::Imported& imported(const Feed& feed) {
    const runtime::DimensionNames separated =
        runtime::contradicted_names(model_->signature(), inputs_of(feed));
    if (std::exchange(separated_, separated) != separated || !imported_) {
      const auto [onnx, options] = runtime::compilable(source_, arguments_.options.compile);
      imported_ = onnx::import_model({onnx.bytes, onnx.open_external},
                                     {.fixed_dimensions = options.fixed_dimensions,
                                      .constants = options.constants,
                                      .separate_dimensions = separated,
                                      .last_logits = options.last_logits});
      linked_compiler().convert(imported_->function, options_.precision);
    }
    return *imported_;
  }

  std::vector<Array> in_order(const Feed& feed) const {
    std::vector<Array> inputs;
    for (const auto& input : model_->signature().inputs) inputs.push_back(feed.at(input.name));
    return inputs;
  }

  std::vector<Array> evaluate(const Feed& feed) {
    return tensor::evaluate(imported(feed).function, in_order(feed));
  }

  std::string explain(const Trial& trial, size_t output, const Array& actual) {
    const auto execute = [&](const tensor::Function& function) {
      module::Program program =
          linked_compiler().compile_function(function, model_->stored().program.target, options_);
      runtime::Model probe(model_->signature(), {std::move(program)}, model_->device());
      return probe.run(inputs_of(trial.feed), {.seeds_as_evaluator = true})[0];
    };
    try {
      if (oracle_of(trial) != "evaluator" &&
          !difference(actual, evaluate(trial.feed)[output], tolerance_)) {
        if (oracle_of(trial) == "onnxruntime") return first_apart_from_onnxruntime(trial.feed);
        return "the evaluator agrees with the compiled code, so the stored output is wrong or the "
               "model was imported wrongly; --against onnxruntime can find the node";
      }
      return bisect(imported(trial.feed).function, in_order(trial.feed), output, execute,
                    tolerance_);
    } catch (const Error& error) {
      return fmt::format("cannot look for the node: {}", error.what());
    }
  }

  const Arguments& arguments_;
  Report& report_;
  Json results_ = Json::array();
  runtime::Source source_;
  std::unique_ptr<runtime::Model> model_;
  std::optional<onnx::Imported> imported_;
  runtime::DimensionNames separated_;  ///< In `imported_`.
  module::CompileOptions options_ = options_in_force(source_, arguments_.options.compile);
  Tolerance tolerance_{options_.precision, arguments_.relative_tolerance,
                       arguments_.absolute_tolerance};
};

}  // namespace

void verify(const Arguments& arguments, Report& report) {
  ModelVerifier verifier(arguments, report);
  for (const Trial& trial : verifier.trials()) verifier.check(trial);
}

}  // namespace anyshape::cli
