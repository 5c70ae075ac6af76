#include "runtime/model.h"

#include <algorithm>

#include "base/error.h"
#include "base/os/files.h"
#include "base/os/memory.h"
#include "base/text.h"
#include "runtime/devices/devices.h"
#include "runtime/load/recompilation.h"
#include "runtime/text/ports.h"
#include "runtime/text/state.h"

namespace anyshape::runtime {
namespace {

std::vector<Bytes> one_of_each_mapping(const module::StoredProgram& stored) {
  std::vector<Bytes> found;
  const auto add = [&](const Bytes& block) {
    if (os::is_mapped(block) && std::ranges::count(found, block.owner, &Bytes::owner) == 0) {
      found.push_back(block);
    }
  };
  std::ranges::for_each(stored.program.weights, add);
  if (stored.prepared) std::ranges::for_each(*stored.prepared, add);
  return found;
}

}  // namespace

Model::Model(module::Signature signature, module::StoredProgram stored,
             std::shared_ptr<Device> device, std::shared_ptr<MemoryLimit> limit)
    : signature_(std::move(signature)),
      stored_(std::move(stored)),
      device_(std::move(device)),
      code_(device_->load(stored_.program)),
      weights_(load_weights(stored_, *device_, *code_)),
      executor_(
          stored_.program.run, signature_,
          {*device_, *code_, stored_.program.kernels, weights_.stored, weights_.prepared, device_},
          std::move(limit)),
      mapped_(device_->is_host() ? one_of_each_mapping(stored_) : std::vector<Bytes>()),
      text_(TextModel::of(signature_, stored_.program.run)) {}

Model::Model(module::Signature signature, module::StoredProgram stored, int threads)
    : Model(std::move(signature), std::move(stored), open_device("cpu", threads)) {}

Model::~Model() = default;

size_t Model::output_position(std::string_view name) const {
  const auto& outputs = stored_.program.run.outputs;
  const auto found = std::ranges::find(outputs, name, &module::Port::name);
  if (found == outputs.end()) {
    fail(ErrorCode::invalid_input, "the model has no output '{}'; its outputs are {}", name,
         join(outputs, [](const module::Port& port) { return "'" + port.name + "'"; }));
  }
  return found - outputs.begin();
}

std::vector<Array> Model::run(std::span<const Input> inputs, const RunOptions& options) {
  std::ranges::for_each(mapped_, os::require_unchanged);
  try {
    std::vector<Array> outputs = execute(inputs, options);
    std::ranges::for_each(mapped_, os::require_unchanged);
    return outputs;
  } catch (const Error& error) {
    const auto other = error.code() == ErrorCode::invalid_input ? recompiled_for(inputs) : nullptr;
    if (other == nullptr) throw;
    return other->run(inputs, options);
  }
}

std::vector<Array> Model::execute(std::span<const Input> inputs, const RunOptions& options) {
  if (text_ == nullptr) return executor_.run(inputs, options);
  const auto is_string = [&](size_t output) {
    return signature_.outputs.at(output).type == DType::string;
  };
  for (size_t i = 0; i < options.destinations.size(); ++i) {
    const Destination& given = options.destinations[i];
    if (is_string(i) && (given.data != nullptr || given.tensor != nullptr)) {
      fail(ErrorCode::invalid_input, "output '{}' holds strings, so the run must allocate it",
           signature_.outputs[i].name);
    }
  }
  TextRun text(*text_);
  std::vector<std::vector<int64_t>> handles;
  std::vector<Input> interned(inputs.begin(), inputs.end());
  for (Input& input : interned) {
    if (input.type != DType::string) continue;
    input.data = handles.emplace_back(intern_all(input, text.strings)).data();
    input.byte_strides = {};
  }
  RunOptions with_text = options;
  with_text.text = &text;
  std::vector<Array> outputs = executor_.run(interned, with_text);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (is_string(i)) outputs[i] = strings_of(outputs[i], text.strings);
  }
  return outputs;
}

void Model::fall_back_on(std::unique_ptr<Recompiler> recompiler) {
  recompiler_ = std::move(recompiler);
}

std::shared_ptr<Model> Model::recompiled_for(std::span<const Input> inputs) {
  if (recompiler_ == nullptr) return nullptr;
  try {
    std::vector<const Input*> ordered;
    std::vector<int64_t> sizes;
    sizer().binder().bind(inputs, ordered, sizes);
    return nullptr;
  } catch (const Error& refusal) {
    return recompiler_->model_for(inputs, refusal);
  }
}

void Model::release_memory() {
  if (recompiler_ != nullptr) recompiler_->release_memory();
  executor_.release_memory();
  for (const Bytes& weight : stored_.program.weights) os::release_pages(weight);
  os::trim_heap();
}

}  // namespace anyshape::runtime
