#include "runtime/model.h"

#include <algorithm>

#include "base/error.h"
#include "base/os/files.h"
#include "base/os/memory.h"
#include "base/os/threads.h"
#include "base/text.h"
#include "runtime/cpu/pool.h"
#include "runtime/weights.h"

namespace anyshape::runtime {

int thread_count(int wanted) {
  if (wanted < 0 || wanted > cpu::most_threads) {
    fail(ErrorCode::invalid_input, "the number of threads is {}, but must be from 0 to {}", wanted,
         cpu::most_threads);
  }
  return wanted == 0 ? std::min(os::available_cpus(), cpu::most_threads) : wanted;
}

Model::Model(module::Signature signature, module::StoredProgram stored, int threads,
             uint64_t memory_limit)
    : signature_(std::move(signature)),
      stored_(std::move(stored)),
      threads_(thread_count(threads)),
      image_(cpu::load_image(stored_.program)) {
  prepare(stored_, image_.kernels, threads_);
  module::Program& program = stored_.program;
  // Biases and the like lie scattered and unaligned in their file. Large weights that needed no
  // packing are mostly tables, of which a run reads a few rows, and stay mapped.
  constexpr size_t largest_gathered = size_t{1} << 20U;
  gather(program.weights, largest_gathered);
  executor_.emplace(program.run, signature_,
                    cpu::Resources{program.kernels, image_.kernels, program.weights,
                                   stored_.prepared ? *stored_.prepared : std::span<const Bytes>()},
                    threads_, memory_limit);
}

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
  executor_->release_memory();
  for (const Bytes& weight : stored_.program.weights) os::release_pages(weight);
  os::trim_heap();
}

}  // namespace anyshape::runtime
