// Branches, exits and barriers.

#include "ptx/instructions/families.h"
#include "ptx/warp.h"

namespace anyshape::ptx {
namespace {

using Kind = Instruction::Kind;

void branch(Decoder& d) {
  d.take("uni");
  d.emit({.kind = Kind::branch, .target = static_cast<uint32_t>(d.label())});
}

void leave(Decoder& d) {
  d.take("uni");
  d.emit({.kind = Kind::exit});
}

void trap(Decoder& d) {
  d.emit_action(
      [](Warp& warp, Mask mask) { throw Fault{warp.site(std::countr_zero(mask)), "trap"}; });
}

// Only barriers of the whole block: a count of threads is one operand too many.
void block_barrier(Decoder& d, bool is_aligned) {
  d.take("cta");
  d.require("sync");
  d.emit({.kind = Kind::barrier, .target = static_cast<uint32_t>(d.integer())},
         {.is_aligned = is_aligned});
}

void bar(Decoder& d) {
  if (!d.take("warp")) return block_barrier(d, true);
  d.require("sync");
  const auto synchronize = [](Warp& warp, Exchange& exchange) {
    warp.memory().races().synchronize_lanes(warp.index(), exchange.members);
  };
  d.emit({.kind = Kind::collective}, {.exchange = synchronize, .members = d.source(4)});
}

void barrier(Decoder& d) { block_barrier(d, d.take("aligned")); }

}  // namespace

Opcodes control_opcodes() {
  return {{"bra", branch}, {"ret", leave}, {"exit", leave},
          {"trap", trap},  {"bar", bar},   {"barrier", barrier}};
}

}  // namespace anyshape::ptx
