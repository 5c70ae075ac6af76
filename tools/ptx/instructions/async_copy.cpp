// `cp.async`. A copy may write at any moment from its issue to the wait for its group. So it races
// with all that is not ordered before its issue, and its bytes land only at that wait.

#include <fmt/core.h>

#include <algorithm>

#include "ptx/instructions/families.h"
#include "ptx/warp.h"

namespace anyshape::ptx {
namespace {

void commit(Warp& warp, Mask mask) {
  for_each_lane(mask, [&](int lane) { ++warp.pending_copies(lane).committed_groups; });
}

// Copies that are not yet in a group stay pending, as do the newest `kept_groups` groups.
void wait(Warp& warp, Mask mask, uint64_t kept_groups) {
  for_each_lane(mask, [&](int lane) {
    PendingCopies& pending = warp.pending_copies(lane);
    auto copy = pending.copies.begin();
    for (; copy != pending.copies.end() && copy->group + kept_groups < pending.committed_groups;
         ++copy) {
      std::array<std::byte, 16> value{};
      std::copy_n(copy->from, copy->source_bytes, value.begin());
      warp.memory().write(Space::shared, copy->to, copy->bytes,
                          {warp.site(lane).thread, copy->line}, Access::copy_end, value.data());
    }
    pending.copies.erase(pending.copies.begin(), copy);
  });
}

// The source is aligned to the whole copy, but only its first `count` bytes need exist.
const std::byte* read_source(Memory& memory, uint64_t address, uint32_t count, uint32_t bytes,
                             Site site) {
  if (count > bytes) throw Fault{site, fmt::format("a copy of {} bytes reads {}", bytes, count)};
  if (count == 0) return nullptr;
  if (count == bytes) return memory.read(Space::global, address, bytes, site);
  if (address % bytes != 0) {
    throw Fault{site, fmt::format("misaligned copy from global address {:#x}", address)};
  }
  for (uint32_t i = 1; i < count; ++i) memory.read(Space::global, address + i, 1, site);
  return memory.read(Space::global, address, 1, site);
}

void issue(Decoder& d) {
  const bool bypasses_l1 = d.require_any({"ca", "cg"}) == "cg";
  d.require_any({"shared", "shared::cta"});
  d.require("global");
  d.take_any({"L2::64B", "L2::128B", "L2::256B"});
  const Address to = d.address();
  const Address from = d.address();
  const uint32_t bytes = d.integer();
  if (bytes != 16 && (bypasses_l1 || (bytes != 4 && bytes != 8))) d.refuse("its size is not valid");
  // The last operand is the source's size, or a predicate that says to ignore the source.
  const bool is_constant = d.is_next(Operand::integer);
  const Register size = d.has_operand() ? d.source(is_constant ? 4 : 1) : d.constant(bytes);
  d.note_store(Space::shared, bytes);
  d.emit_action([=](Warp& warp, Mask mask) {
    for_each_lane(mask, [&](int lane) {
      const Site site = warp.site(lane);
      uint32_t count = warp.get(size, lane);
      if (size.bytes == 1) count = (count & 1) != 0 ? 0 : bytes;
      const std::byte* source =
          read_source(warp.memory(), warp.get(from, lane), count, bytes, site);
      const uint64_t address = warp.get(to, lane);
      warp.memory().write(Space::shared, address, bytes, site, Access::copy_start);
      PendingCopies& pending = warp.pending_copies(lane);
      pending.copies.push_back(
          {pending.committed_groups, site.line, address, bytes, source, count});
    });
  });
}

void copy(Decoder& d) {
  d.require("async");
  if (d.take("commit_group")) return d.emit_action(commit);
  const bool waits_for_all = d.take("wait_all");
  if (!waits_for_all && !d.take("wait_group")) return issue(d);
  if (waits_for_all) d.emit_action(commit);
  d.emit_action([kept_groups = waits_for_all ? 0 : d.integer()](Warp& warp, Mask mask) {
    wait(warp, mask, kept_groups);
  });
}

}  // namespace

Opcodes async_copy_opcodes() { return {{"cp", copy}}; }

}  // namespace anyshape::ptx
