// Shuffles, votes, matches and reductions among the lanes of a warp. They order no memory.

#include <algorithm>

#include "ptx/instructions/families.h"
#include "ptx/warp.h"

namespace anyshape::ptx {
namespace {

// The result, `operand_count` operands, and then the member mask.
void collective(Decoder& d, uint32_t result_bytes, int operand_count, uint32_t operand_bytes,
                std::function<void(Warp&, Exchange&)> exchange) {
  d.require("sync");
  const auto [result, predicate] = d.result_pair(result_bytes);
  Instruction::Details details{.exchange = std::move(exchange), .predicate = predicate};
  for (int i = 0; i < operand_count; ++i) details.operands[i] = d.source(operand_bytes);
  details.members = d.source(4);
  d.emit({.kind = Instruction::Kind::collective, .result = result}, std::move(details));
}

void shuffle(Decoder& d) {
  const char mode = d.require_any({"up", "down", "bfly", "idx"})[0];
  d.require("b32");
  collective(d, 4, 3, 4, [mode](Warp&, Exchange& exchange) {
    for_each_lane(exchange.members, [&](int lane) {
      const auto& [values, offsets, bounds] = exchange.operands;
      const int offset = offsets[lane] & 31;
      const int segment_mask = bounds[lane] >> 8 & 31;
      const int first = lane & segment_mask;
      const int bound = first | (bounds[lane] & 31 & ~segment_mask);
      int source = mode == 'u'   ? lane - offset
                   : mode == 'd' ? lane + offset
                   : mode == 'b' ? lane ^ offset
                                 : first | (offset & ~segment_mask);
      const bool is_in_range = mode == 'u' ? source >= bound : source <= bound;
      if (!is_in_range) source = lane;
      exchange.results[lane] = (exchange.members >> source & 1) != 0 ? values[source] : UINT32_MAX;
      exchange.predicates |= Mask{is_in_range} << lane;
    });
  });
}

void vote(Decoder& d) {
  const std::string_view mode = d.require_any({"all", "any", "uni", "ballot"});
  d.require(mode == "ballot" ? "b32" : "pred");
  collective(d, mode == "ballot" ? 4 : 1, 1, 1, [mode](Warp&, Exchange& exchange) {
    Mask ballot = 0;
    for_each_lane(exchange.members,
                  [&](int lane) { ballot |= (exchange.operands[0][lane] & 1) << lane; });
    const bool all = ballot == exchange.members;
    const bool holds = mode == "any" ? ballot != 0 : all || (mode == "uni" && ballot == 0);
    exchange.results.fill(mode == "ballot" ? ballot : Mask{holds});
  });
}

void match(Decoder& d) {
  const bool wants_all = d.require_any({"any", "all"}) == "all";
  const uint32_t bytes = d.require_any({"b32", "b64"}) == "b32" ? 4 : 8;
  collective(d, 4, 1, bytes, [wants_all](Warp&, Exchange& exchange) {
    const auto& values = exchange.operands[0];
    for (Mask left = exchange.members; left != 0;) {
      const uint64_t value = values[std::countr_zero(left)];
      Mask alike = 0;
      for_each_lane(left, [&](int lane) { alike |= Mask{values[lane] == value} << lane; });
      left &= ~alike;
      const bool all = alike == exchange.members;
      for_each_lane(alike,
                    [&](int lane) { exchange.results[lane] = wants_all && !all ? 0 : alike; });
      exchange.predicates = all ? all_lanes : 0;
    }
  });
}

void reduce(Decoder& d) {
  const std::string_view name = d.require_any({"add", "min", "max", "and", "or", "xor"});
  const Type type = *parse_type(d.require_any({"u32", "s32", "b32"}));
  collective(d, 4, 1, 4, [=](Warp&, Exchange& exchange) {
    std::optional<int64_t> total;
    for_each_lane(exchange.members, [&](int lane) {
      const auto value = static_cast<int64_t>(type.extend(exchange.operands[0][lane]));
      total = !total          ? value
              : name == "add" ? *total + value
              : name == "min" ? std::min(*total, value)
              : name == "max" ? std::max(*total, value)
              : name == "and" ? *total & value
              : name == "or"  ? *total | value
                              : *total ^ value;
    });
    exchange.results.fill(total.value_or(0));
  });
}

void active_mask(Decoder& d) {
  d.require("b32");
  d.emit_action([result = d.result(4)](Warp& warp, Mask mask) {
    for_each_lane(mask, [&](int lane) { warp.set(result, lane, mask); });
  });
}

}  // namespace

Opcodes collective_opcodes() {
  return {{"shfl", shuffle},
          {"vote", vote},
          {"match", match},
          {"redux", reduce},
          {"activemask", active_mask}};
}

}  // namespace anyshape::ptx
