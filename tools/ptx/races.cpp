#include "ptx/races.h"

#include <sys/mman.h>

#include <algorithm>

#include "base/error.h"

namespace anyshape::ptx {

void Unmap::operator()(Cell* cells) const { munmap(cells, bytes); }

Cells make_cells(size_t count) {
  const size_t bytes = std::max<size_t>(count, 1) * sizeof(Cell);
  void* cells = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (cells == MAP_FAILED) fail(ErrorCode::out_of_memory, "no {} bytes to track races", bytes);
  return {static_cast<Cell*>(cells), Unmap{bytes}};
}

Stamp Races::tick() {
  now_ += Stamp{1} << time_shift;
  if (now_ >= in_flight_bit)
    fail(ErrorCode::unsupported, "a launch has too many barriers to track");
  return now_;
}

void Races::begin_block(uint32_t threads) {
  block_start_ = last_barrier_ = tick();
  block_starts_.push_back(block_start_);
  lane_clocks_.resize(threads);
}

void Races::pass_barrier() { last_barrier_ = tick(); }

void Races::synchronize_lanes(uint32_t warp, Mask lanes) {
  std::array<Stamp, warp_lanes> joined{};
  for_each_lane(lanes, [&](int lane) {
    const auto& clock = lane_clocks_[warp * warp_lanes + lane];
    for (int other = 0; other < warp_lanes; ++other) {
      joined[other] = std::max(joined[other], clock[other]);
    }
  });
  tick();
  for_each_lane(lanes, [&](int lane) { joined[lane] = now_; });
  for_each_lane(lanes, [&](int lane) { lane_clocks_[warp * warp_lanes + lane] = joined; });
}

void Races::require_order(Stamp earlier, const char* kind, Access access, Site site) const {
  if (is_ordered(earlier, site.thread) || (earlier & stamp(access, site) & atomic_bit) != 0) return;
  const char* verb = is_read(access) ? "read" : "write";
  const uint64_t line = earlier & (atomic_bit - 1);
  if (earlier >= in_flight_bit) {
    throw Fault{site, fmt::format("{} before a wait for the cp.async of thread {} at line {}", verb,
                                  thread_of(earlier), line)};
  }
  const auto block = std::ranges::upper_bound(block_starts_, time_of(earlier)) - 1;
  throw Fault{site,
              fmt::format("race: this {} is not ordered after the {} by thread {} of block "
                          "{} at line {}",
                          verb, kind, thread_of(earlier), block - block_starts_.begin(), line)};
}

void Races::write(Cell* cells, size_t count, Access access, Site site, bool changes) const {
  const Stamp now = stamp(access, site) | (access == Access::copy_start ? in_flight_bit : 0);
  for (Cell* cell = cells; cell != cells + count; ++cell) {
    if (access != Access::copy_end) {
      if (!is_settled(cell->write) && (changes || cell->write >= in_flight_bit)) {
        require_order(cell->write, "write", access, site);
      }
      for (const Stamp read : {cell->read, cell->other_read}) {
        if (!is_settled(read)) require_order(read, "read", access, site);
      }
    }
    cell->write = now;
  }
}

}  // namespace anyshape::ptx
