#include "runtime/load/weights.h"

#include <algorithm>
#include <cstring>

#include "base/align.h"
#include "base/os/files.h"
#include "base/os/memory.h"
#include "base/pieces.h"
#include "runtime/exec/executor.h"

namespace anyshape::runtime {
namespace {

std::vector<Bytes> allocate_together(const std::vector<size_t>& sizes) {
  size_t total = 0;
  for (const size_t size : sizes) total += align_up(size, cache_line_bytes);
  const std::shared_ptr<std::byte> memory = os::allocate_pages(total + cache_line_bytes);
  std::vector<Bytes> blocks;
  const std::byte* next = memory.get();
  for (const size_t size : sizes) {
    blocks.push_back({memory, next, size});
    next += align_up(size, cache_line_bytes);
  }
  return blocks;
}

std::vector<DeviceMemory> on_host(std::span<const Bytes> blocks) {
  std::vector<DeviceMemory> memories;
  memories.reserve(blocks.size());
  for (const Bytes& block : blocks) {
    memories.push_back({block.owner, host_address(block.data), block.size});
  }
  return memories;
}

std::vector<bool> weights_read_by(const module::Plan& plan, size_t count) {
  std::vector<bool> is_read(count);
  for (const module::Buffer& buffer : plan.buffers) {
    if (buffer.kind == module::BufferKind::weight) is_read[buffer.index] = true;
  }
  return is_read;
}

std::vector<size_t> prepared_sizes(const module::Program& program, int threads) {
  const module::Signature none;
  const SizedPlan sized = Sizer(program.prepare, program.kernels, none, threads).size({});
  return {sized.output_bytes.begin(), sized.output_bytes.end()};
}

void run_prepare_plan(const module::Program& program, Device& device, Code& code,
                      const Weights& weights) {
  const module::Plan& plan = program.prepare;
  std::vector<Destination> destinations;
  destinations.reserve(weights.prepared.size());
  for (const DeviceMemory& memory : weights.prepared) {
    destinations.push_back({.capacity = memory.size, .device_address = memory.address});
  }
  // Drops each weight's pages once it has been packed, so that it is not resident in both forms.
  const auto release_sources = [&](size_t dispatch) {
    for (const module::Address& address : plan.dispatches[dispatch].addresses) {
      const module::Buffer& buffer = plan.buffers[address.buffer];
      if (buffer.kind == module::BufferKind::weight) {
        os::release_pages(program.weights[buffer.index]);
      }
    }
  };
  const module::Signature none;
  Executor(plan, none, {device, code, program.kernels, weights.stored})
      .run({}, {.destinations = destinations, .after_dispatch = release_sources});
}

// Fills in each of `memories` that is wanted and still empty.
void upload(std::span<const Bytes> blocks, const std::vector<bool>& wanted, Device& device,
            Code& code, std::vector<DeviceMemory>& memories) {
  const RunOptions options;
  const std::unique_ptr<Queue> queue = code.make_queue();
  queue->begin(options);
  memories.resize(blocks.size());
  for (size_t i = 0; i < blocks.size(); ++i) {
    if (!wanted[i] || memories[i].owner != nullptr) continue;
    memories[i] = device.allocate(blocks[i].size);
    queue->upload(memories[i].address, blocks[i].data, blocks[i].size);
    os::release_pages(blocks[i]);
  }
  queue->finish();
}

Weights upload_weights(const module::StoredProgram& stored, Device& device, Code& code) {
  const module::Program& program = stored.program;
  const size_t count = program.weights.size();
  const std::vector<bool> is_kept = weights_read_by(program.run, count);
  Weights weights;
  upload(program.weights, is_kept, device, code, weights.stored);
  if (stored.prepared) {
    upload(*stored.prepared, std::vector(stored.prepared->size(), true), device, code,
           weights.prepared);
    return weights;
  }
  // The buffers that outlive preparation are allocated first, so that freeing the others leaves no
  // holes between them.
  for (const size_t size : prepared_sizes(program, device.threads())) {
    weights.prepared.push_back(device.allocate(size));
  }
  Weights all = weights;
  upload(program.weights, weights_read_by(program.prepare, count), device, code, all.stored);
  run_prepare_plan(program, device, code, all);
  return weights;
}

}  // namespace

void prepare(module::StoredProgram& stored, Device& host, Code& code) {
  if (stored.prepared) return;
  module::Program& program = stored.program;
  std::vector<Bytes> prepared = allocate_together(prepared_sizes(program, host.threads()));
  run_prepare_plan(program, host, code, {on_host(program.weights), on_host(prepared)});
  stored.prepared = std::move(prepared);
  program.prepare = {.outputs = std::move(program.prepare.outputs)};
  const std::vector<bool> is_kept = weights_read_by(program.run, program.weights.size());
  for (size_t i = 0; i < is_kept.size(); ++i) {
    if (!is_kept[i]) program.weights[i] = {};
  }
}

Weights load_weights(module::StoredProgram& stored, Device& device, Code& code) {
  if (!device.is_host()) return upload_weights(stored, device, code);
  prepare(stored, device, code);
  // Biases and the like lie scattered and unaligned in their file. Large weights that needed no
  // packing are mostly tables, of which a run reads a few rows, and stay mapped.
  constexpr size_t largest_gathered = size_t{1} << 20U;
  gather(stored.program.weights, largest_gathered);
  return {on_host(stored.program.weights), on_host(*stored.prepared)};
}

void gather(std::vector<Bytes>& blocks, size_t largest) {
  std::vector<Bytes> sources;
  std::vector<size_t> sizes;
  for (const Bytes& block : blocks) {
    if (block.size > largest) continue;
    sources.push_back(block);
    sizes.push_back(block.size);
  }
  const std::vector<Bytes> copies = allocate_together(sizes);
  read_in_pieces(sources, [&](size_t block, size_t offset, const Bytes& piece) {
    std::memcpy(const_cast<std::byte*>(copies[block].data) + offset, piece.data, piece.size);
  });
  auto copy = copies.begin();
  for (Bytes& block : blocks) {
    if (block.size <= largest) block = *copy++;
  }
}

}  // namespace anyshape::runtime
