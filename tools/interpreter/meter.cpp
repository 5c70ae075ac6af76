#include "interpreter/meter.h"

#include <algorithm>
#include <array>
#include <set>

#include "kernel/workgroup.h"

namespace anyshape::kernel::interpreter {
namespace {

constexpr int64_t sector_bytes = 32;
constexpr int banks = 32;
constexpr int quad = 4;
// A tile's accesses to workgroup memory repeat in each iteration, and are most of what a kernel
// does.
constexpr int most_runs_in_banks = 256;

}  // namespace

void Meter::start_lane(const sym::Expr& variable, int64_t lane) {
  lane_variable_ = variable;
  lane_ = lane;
}

// Mirrors the SPIR-V emitter: adjacent lanes with the same guards become one vector access, in
// workgroup memory only if they fill one aligned quad.
Meter::Site Meter::make_site(const Source& source) const {
  Site site{source};
  if (!lane_variable_.is_symbol()) return site;
  const std::string& lane = lane_variable_.name();
  const auto stride = sym::stride_of(*source.index, lane);
  const bool is_uniform = std::ranges::none_of(
      *source.guards, [&](const sym::Expr& guard) { return sym::depends_on(guard, lane); });
  const int64_t lanes = lane_variable_.range().max + 1;
  const bool fits =
      kernel_.buffers[source.buffer].is_argument()
          ? lanes <= quad
          : lanes == quad && sym::mod(sym::substitute(*source.index, {{lane, 0}}), quad) == 0;
  if (is_uniform && stride == sym::Expr(1) && fits) site.width = static_cast<int>(lanes);
  site.has_one_access = site.width > 1 || (is_uniform && stride == sym::Expr(0));
  return site;
}

void Meter::note(const Source& source, int64_t index, int thread) {
  const MemorySpace space = kernel_.buffers[source.buffer].space;
  if (space == MemorySpace::private_) return;
  if (latest_ == nullptr || latest_->source.identity != source.identity) {
    const auto [entry, is_new] = sites_.try_emplace(source.identity);
    if (is_new) entry->second = make_site(source);
    latest_ = &entry->second;
  }
  if (space == MemorySpace::workgroup && latest_->runs >= most_runs_in_banks) return;
  if (latest_->touches.empty()) touched_.push_back(latest_);
  latest_->touches.push_back({latest_->has_one_access ? 0 : lane_, thread, index});
}

void Meter::count_sectors(const Site& site, std::span<const Touch> access) {
  const int buffer = site.source.buffer;
  const int64_t size = size_of(kernel_.buffers[buffer].type);
  std::set<int64_t> elements;
  std::set<int64_t> sectors;
  for (const Touch& touch : access) {
    elements.insert(touch.index);
    sectors.insert((dispatch_.addresses[buffer].byte_offset + touch.index * size) / sector_bytes);
  }
  const int64_t bytes = size * std::ssize(elements);
  ++traffic_.accesses;
  traffic_.bytes_used += bytes;
  traffic_.bytes_fetched += sector_bytes * std::ssize(sectors);
  (site.source.writes ? traffic_.bytes_stored : bytes_loaded_) += bytes;
}

void Meter::count_conflicts(const Site& site, std::span<const Touch> access) {
  const int words = words_of(kernel_.buffers[site.source.buffer].type);
  std::array<std::set<int64_t>, banks> by_bank;
  for (const Touch& touch : access) {
    std::set<int64_t>& wanted = by_bank[touch.index * words % banks];
    wanted.insert(touch.index);
    traffic_.bank_ways = std::max<int64_t>(traffic_.bank_ways, std::ssize(wanted));
  }
}

void Meter::finish(const Statement& store, int64_t elements) {
  for (Site* site : touched_) {
    const Buffer& buffer = kernel_.buffers[site->source.buffer];
    // The banks serve as many threads at a time as can have a word each.
    const int threads =
        buffer.is_argument()
            ? dispatch_.lanes
            : std::min(dispatch_.lanes, banks / (site->width * words_of(buffer.type)));
    std::ranges::sort(site->touches);
    for (auto first = site->touches.begin(); first != site->touches.end();) {
      const auto end = std::find_if(first, site->touches.end(), [&](const Touch& touch) {
        return touch.lane != first->lane || touch.thread / threads != first->thread / threads;
      });
      if (buffer.is_argument()) {
        count_sectors(*site, {first, end});
      } else {
        count_conflicts(*site, {first, end});
      }
      first = end;
    }
    site->touches.clear();
    ++site->runs;
  }
  touched_.clear();
  start_lane(0, 0);
  if (store.reducer == tensor::Reducer::sum && store.stored->op == tensor::ScalarOp::mul) {
    traffic_.multiply_adds += elements;
    traffic_.operand_bytes = bytes_loaded_;
  }
}

}  // namespace anyshape::kernel::interpreter
