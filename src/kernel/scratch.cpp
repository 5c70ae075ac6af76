#include "kernel/scratch.h"

namespace anyshape::kernel {
namespace {

constexpr int64_t most_stack_buffer_bytes = 4096;
constexpr int64_t most_stack_bytes = 16 * most_stack_buffer_bytes;
constexpr int64_t alignment = 64;

struct Carver {
  const Kernel& kernel;
  ScratchLayout layout;
  int64_t stack_bytes = 0;

  void carve(const Block& block, sym::Expr top) {
    for (const Statement& statement : block) {
      carve(statement.body, top);
      carve(statement.otherwise, top);
      if (statement.kind != StatementKind::allocate) continue;
      const sym::Expr bytes = statement.value * size_of(kernel.buffers[statement.buffer].type);
      if (bytes.is_constant() && bytes.offset() <= most_stack_buffer_bytes &&
          stack_bytes < most_stack_bytes) {
        stack_bytes += bytes.offset();
        continue;
      }
      layout.byte_offsets[statement.buffer] = top;
      top += sym::round_up(bytes, alignment) + private_slack_bytes;
      layout.bytes = sym::max(layout.bytes, top);
    }
  }
};

}  // namespace

ScratchLayout lay_out_scratch(const Kernel& kernel) {
  Carver carver{kernel};
  carver.carve(kernel.body, 0);
  return std::move(carver.layout);
}

}  // namespace anyshape::kernel
