#include "runtime/model.h"

#include <algorithm>

#include "base/error.h"
#include "base/os/files.h"
#include "base/os/memory.h"
#include "base/text.h"
#include "runtime/devices/devices.h"
#include "runtime/load/recompilation.h"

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
      mapped_(device_->is_host() ? one_of_each_mapping(stored_) : std::vector<Bytes>()) {}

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
    std::vector<Array> outputs = executor_.run(inputs, options);
    std::ranges::for_each(mapped_, os::require_unchanged);
    return outputs;
  } catch (const Error& error) {
    const auto other = error.code() == ErrorCode::invalid_input ? recompiled_for(inputs) : nullptr;
    if (other == nullptr) throw;
    return other->run(inputs, options);
  }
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
