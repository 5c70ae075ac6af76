#include "runtime/weights.h"

#include <algorithm>
#include <cstring>

#include "base/align.h"
#include "base/os/files.h"
#include "base/os/memory.h"
#include "base/pieces.h"
#include "runtime/cpu/executor.h"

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

std::vector<Bytes> run_prepare_plan(const module::Program& program,
                                    std::span<const module::CpuKernel> kernels, int threads) {
  const module::Plan& plan = program.prepare;
  const module::Signature none;
  cpu::Executor executor(plan, none, {program.kernels, kernels, program.weights}, threads);
  const std::vector<int64_t> sizes = executor.sizer().size({}).output_bytes;
  std::vector<Bytes> prepared = allocate_together({sizes.begin(), sizes.end()});
  std::vector<Destination> destinations;
  destinations.reserve(prepared.size());
  for (const Bytes& bytes : prepared) {
    destinations.push_back({const_cast<std::byte*>(bytes.data), bytes.size});
  }
  // So that the weights are never resident both as stored and as packed.
  const auto release_sources = [&](size_t dispatch) {
    for (const module::Address& address : plan.dispatches[dispatch].addresses) {
      const module::Buffer& buffer = plan.buffers[address.buffer];
      if (buffer.kind == module::BufferKind::weight) {
        os::release_pages(program.weights[buffer.index]);
      }
    }
  };
  executor.run({}, {.destinations = destinations, .after_dispatch = release_sources});
  return prepared;
}

}  // namespace

void prepare(module::StoredProgram& stored, std::span<const module::CpuKernel> kernels,
             int threads) {
  if (stored.prepared) return;
  module::Program& program = stored.program;
  stored.prepared = run_prepare_plan(program, kernels, threads);
  program.prepare = {.outputs = std::move(program.prepare.outputs)};
  std::vector<Bytes> still_read(program.weights.size());
  for (const module::Buffer& buffer : program.run.buffers) {
    if (buffer.kind == module::BufferKind::weight) {
      still_read[buffer.index] = program.weights[buffer.index];
    }
  }
  program.weights = std::move(still_read);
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
