#include "runtime/model.h"

#include <algorithm>

#include "base/error.h"
#include "base/os/files.h"
#include "base/os/memory.h"
#include "base/text.h"
#include "runtime/devices.h"

namespace anyshape::runtime {

Model::Model(module::Signature signature, module::StoredProgram stored,
             std::shared_ptr<Device> device, uint64_t memory_limit)
    : signature_(std::move(signature)),
      stored_(std::move(stored)),
      device_(std::move(device)),
      code_(device_->load(stored_.program)),
      weights_(load_weights(stored_, *device_, *code_)),
      executor_(
          stored_.program.run, signature_,
          {*device_, *code_, stored_.program.kernels, weights_.stored, weights_.prepared, device_},
          memory_limit) {}

Model::Model(module::Signature signature, module::StoredProgram stored, int threads,
             uint64_t memory_limit)
    : Model(std::move(signature), std::move(stored), open_device("cpu", threads), memory_limit) {}

size_t Model::output_position(std::string_view name) const {
  const auto& outputs = stored_.program.run.outputs;
  const auto found = std::ranges::find(outputs, name, &module::Port::name);
  if (found == outputs.end()) {
    fail(ErrorCode::invalid_input, "the model has no output '{}'; its outputs are {}", name,
         join(outputs, [](const module::Port& port) { return "'" + port.name + "'"; }));
  }
  return found - outputs.begin();
}

void Model::release_memory() {
  executor_.release_memory();
  for (const Bytes& weight : stored_.program.weights) os::release_pages(weight);
  os::trim_heap();
}

}  // namespace anyshape::runtime
