#include "ordered/scan.h"

#include <algorithm>
#include <optional>

#include "ordered/writer.h"
#include "sym/prove.h"
#include "target/tuning/cpu_schedules.h"
#include "target/tuning/gpu_schedules.h"

namespace anyshape::ordered {
namespace {

using kernel::LoopKind;
using tensor::combine;

/// One launch: over `chunks` pieces of each row, of which all but the last are `chunk` long.
struct Pass {
  Rows rows;
  Expr chunk;
  Expr chunks;
  Reducer reducer = Reducer::sum;
  Strided source;
  Strided destination;
  /// Writes only each chunk's total. All its chunks are whole.
  bool gives_totals = false;
  /// The reduction up to the end of each chunk, from which the next one starts.
  std::optional<Strided> carries;
};

/// A pass's arguments in its kernel.
class Operands {
 public:
  Operands(Writer& writer, const Pass& pass)
      : writer_(writer), pass_(pass), source_(writer.input("source", pass.source)) {
    if (pass.carries) carries_ = writer.input("carries", *pass.carries);
    destination_ = writer.output("destination", pass.destination);
  }

  Scalar identity() const { return tensor::identity(pass_.reducer, source_.type); }
  Scalar element(const Row& row, const Expr& position, Guards guards) const {
    return source_.at(pass_.source.index(row, position), std::move(guards), identity());
  }
  Scalar before(const Row& row, const Expr& chunk, Guards guards) const {
    if (!pass_.carries) return identity();
    guards.push_back(chunk - 1);
    return carries_.at(pass_.carries->index(row, chunk - 1), std::move(guards), identity());
  }
  void give(const Row& row, const Expr& position, const Scalar& value, Guards guards) const {
    writer_.store(destination_, pass_.destination.index(row, position), value, Reducer::none,
                  std::move(guards));
  }

 private:
  Writer& writer_;
  const Pass& pass_;
  Buffer source_;
  Buffer carries_;
  Buffer destination_;
};

// On a CPU, an item walks along one chunk: of one row, or of a vector of interleaved rows.

int64_t lanes_across(const Rows& rows) {
  if (!rows.are_interleaved) return 1;
  int64_t lanes = 2;
  while (lanes < std::min(tuning::scan_lanes, rows.shape.back().range().max)) lanes *= 2;
  return lanes;
}

Shape vectors_of(const Rows& rows) {
  Shape shape = rows.shape;
  if (rows.are_interleaved) shape.back() = sym::ceil_div(shape.back(), lanes_across(rows));
  return shape;
}

void write_cpu_pass(Writer& writer, const Pass& pass) {
  const Operands operands(writer, pass);
  const int64_t lanes = lanes_across(pass.rows);
  const Shape vectors = vectors_of(pass.rows);
  writer.items(sym::product(vectors) * pass.chunks, pass.chunk * lanes, [&](const Expr& item) {
    const Expr chunk = writer.let("chunk", sym::mod(item, pass.chunks));
    const Row vector = writer.row(sym::floor_div(item, pass.chunks), vectors);
    const Expr first = writer.let("first", chunk * pass.chunk);
    const auto for_lanes = [&](const auto& body) {
      if (lanes == 1) return body(Expr(0), vector, Guards());
      const auto iteration = [&](const Expr& lane) {
        Row row = vector;
        row.back() = row.back() * lanes + lane;
        body(lane, row, Guards{pass.rows.shape.back() - 1 - row.back()});
      };
      writer.loop("lane", lanes, iteration, LoopKind::vector);
    };
    const Buffer total = writer.allocate("total", pass.source.type, lanes);
    for_lanes([&](const Expr& lane, const Row& row, const Guards& inside) {
      writer.store(total, lane, operands.before(row, chunk, inside));
    });
    if (pass.gives_totals && lanes == 1) {
      writer.loop("step", sym::floor_div(pass.chunk, tuning::scan_lanes), [&](const Expr& step) {
        const auto add = [&](const Expr& lane) {
          const Expr position = first + step * tuning::scan_lanes + lane;
          writer.store(total, 0, operands.element(vector, position, {}), pass.reducer);
        };
        writer.loop("lane", tuning::scan_lanes, add, LoopKind::vector);
      });
    } else {
      writer.loop("step", sym::min(pass.chunk, pass.rows.length - first), [&](const Expr& step) {
        for_lanes([&](const Expr& lane, const Row& row, const Guards& inside) {
          writer.store(total, lane, operands.element(row, first + step, inside), pass.reducer);
          if (!pass.gives_totals) operands.give(row, first + step, total.at(lane), inside);
        });
      });
    }
    if (!pass.gives_totals) return;
    for_lanes([&](const Expr& lane, const Row& row, const Guards& inside) {
      operands.give(row, chunk, total.at(lane), inside);
    });
  });
}

// On a GPU, a workgroup walks along one chunk of several rows, a tile at a time. Each thread scans
// a run of the tile in registers, and the runs' totals are scanned in workgroup memory.

constexpr int64_t run_length = tuning::gpu_scan_thread_elements;

/// Interleaved rows get fewer, so that neighbouring threads can read neighbouring elements.
Expr threads_per_row(const Rows& rows) {
  const Expr together =
      rows.are_interleaved ? sym::min(rows.shape.back(), tuning::gpu_scan_interleaved_rows) : 1;
  return positive(sym::min(sym::ceil_div(rows.length, run_length),
                           sym::floor_div(workgroup_threads, positive(together))));
}

class GpuPass {
 public:
  GpuPass(Writer& writer, const Pass& pass)
      : writer_(writer),
        pass_(pass),
        operands_(writer, pass),
        team_(threads_per_row(pass.rows)),
        teams_(sym::floor_div(workgroup_threads, team_)),
        distance_(pass.rows.are_interleaved ? teams_ : 1) {}

  void write() {
    const Expr groups = sym::ceil_div(pass_.rows.count(), teams_);
    writer_.tasks(groups * pass_.chunks, [&](const Expr& task) {
      chunk_ = writer_.let("chunk", sym::mod(task, pass_.chunks));
      first_row_ = writer_.let("first_row", sym::floor_div(task, pass_.chunks) * teams_);
      run_ = writer_.allocate("run", pass_.source.type, run_length);
      carry_ = writer_.allocate("carry", pass_.source.type, 1);
      for_threads([&](const Place& place) {
        writer_.store(carry_, 0, operands_.before(row_of(place), chunk_, place.inside));
      });
      const Expr tile = team_ * run_length;
      writer_.loop("tile", sym::ceil_div(pass_.chunk, tile), [&](const Expr& iteration) {
        const Expr first = writer_.let("first", chunk_ * pass_.chunk + iteration * tile);
        Buffer totals = scan_runs(first);
        for (const auto& [span, count] : {std::pair(1, 4), std::pair(4, 4), std::pair(16, 8)}) {
          totals = widen(totals, span, count);
        }
        finish_runs(first, totals);
      });
      if (!pass_.gives_totals) return;
      for_threads([&](Place place) {
        place.inside.push_back(-place.member);
        operands_.give(row_of(place), chunk_, carry_.at(0), place.inside);
      });
    });
  }

 private:
  /// A thread is a member of the team that has one row.
  struct Place {
    Expr thread;
    Expr team;
    Expr member;
    Guards inside;
  };

  void for_threads(const std::function<void(const Place&)>& body) {
    writer_.threads([&](const Expr& thread) {
      const Expr& period = pass_.rows.are_interleaved ? teams_ : team_;
      Place place{thread, writer_.let("slow", sym::floor_div(thread, period)),
                  writer_.let("fast", sym::mod(thread, period))};
      if (pass_.rows.are_interleaved) std::swap(place.team, place.member);
      place.inside = {team_ * teams_ - 1 - thread,
                      pass_.rows.count() - 1 - first_row_ - place.team};
      body(place);
    });
  }

  Row row_of(const Place& place) { return writer_.row(first_row_ + place.team, pass_.rows.shape); }

  void for_run(const Place& place, const Expr& first,
               const std::function<void(int, const Row&, const Expr&, const Guards&)>& body) {
    const Row row = row_of(place);
    const Expr start = writer_.let("start", first + place.member * run_length);
    for (int step = 0; step < run_length; ++step) {
      Guards inside = place.inside;
      inside.push_back(pass_.rows.length - 1 - start - step);
      body(step, row, start + step, inside);
    }
  }

  Buffer allocate_totals() {
    return writer_.allocate("totals", run_.type, workgroup_threads, MemorySpace::workgroup);
  }

  Scalar earlier(const Buffer& totals, const Place& place, int members) const {
    return totals.at(place.thread - members * distance_, {place.member - members},
                     operands_.identity());
  }

  Buffer scan_runs(const Expr& first) {
    const Buffer totals = allocate_totals();
    for_threads([&](const Place& place) {
      for_run(place, first, [&](int step, const Row& row, const Expr& at, const Guards& inside) {
        const Scalar element = operands_.element(row, at, inside);
        writer_.store(run_, step,
                      step == 0 ? element : combine(pass_.reducer, run_.at(step - 1), element));
      });
      writer_.store(totals, place.thread, run_.at(run_length - 1));
    });
    return totals;
  }

  /// From totals that each cover `span` members, those that cover `count` times as many.
  Buffer widen(const Buffer& totals, int span, int count) {
    if (sym::proves_nonnegative(span - team_)) return totals;
    const Buffer wider = allocate_totals();
    for_threads([&](const Place& place) {
      Scalar total = totals.at(place.thread);
      for (int back = 1; back < count; ++back) {
        total = combine(pass_.reducer, earlier(totals, place, back * span), total);
      }
      writer_.store(wider, place.thread, total);
    });
    return wider;
  }

  void finish_runs(const Expr& first, const Buffer& totals) {
    for_threads([&](const Place& place) {
      if (!pass_.gives_totals) {
        const Buffer before = writer_.allocate("before", run_.type, 1);
        writer_.store(before, 0, combine(pass_.reducer, carry_.at(0), earlier(totals, place, 1)));
        for_run(place, first, [&](int step, const Row& row, const Expr& at, const Guards& inside) {
          operands_.give(row, at, combine(pass_.reducer, before.at(0), run_.at(step)), inside);
        });
      }
      const Expr last = place.thread + (team_ - 1 - place.member) * distance_;
      writer_.store(carry_, 0, totals.at(last, place.inside, operands_.identity()), pass_.reducer);
    });
  }

  Writer& writer_;
  const Pass& pass_;
  const Operands operands_;
  const Expr team_;
  const Expr teams_;
  const Expr distance_;  ///< Between the threads of neighbouring members.
  Expr chunk_;
  Expr first_row_;
  Buffer run_;
  Buffer carry_;
};

/// A row in several chunks is read twice, so only a few long rows are split.
Expr chunk_length(const Work& work, const Rows& rows) {
  if (!work.is_gpu) {
    return sym::select(sym::product(vectors_of(rows)) - tuning::scan_enough_rows,
                       positive(rows.length),
                       sym::min(positive(rows.length), tuning::scan_chunk_elements));
  }
  const Expr team = threads_per_row(rows);
  const Expr tile = team * run_length;
  const Expr groups = sym::ceil_div(rows.count(), sym::floor_div(workgroup_threads, team));
  const Expr chunks =
      positive(sym::floor_div(tuning::gpu_scan_enough_workgroups, positive(groups)));
  return positive(sym::min(sym::ceil_div(rows.length, tile * chunks),
                           tuning::gpu_scan_most_chunk_tiles)) *
         tile;
}

void add_pass(Work& work, const Pass& pass, const Expr& condition) {
  Writer writer(work, pass.gives_totals ? "totals" : "scan");
  if (work.is_gpu) {
    GpuPass(writer, pass).write();
  } else {
    write_cpu_pass(writer, pass);
  }
  writer.finish(condition);
}

}  // namespace

void add_scan(Work& work, const Rows& rows, const Strided& source, const Strided& destination,
              Reducer reducer) {
  const Expr chunk = chunk_length(work, rows);
  const Expr chunks = positive(sym::ceil_div(rows.length, chunk));
  Pass last{rows, chunk, chunks, reducer, source, destination};
  const Expr is_split = chunks - 2;
  if (sym::holds(is_split) != sym::Answer::no) {
    const Rows short_rows{rows.shape, positive(chunks - 1)};
    const Strided totals = work.add_scratch(source.type, short_rows, is_split);
    last.carries = work.add_scratch(source.type, short_rows, is_split);
    add_pass(work, {rows, chunk, short_rows.length, reducer, source, totals, true}, is_split);
    add_pass(work, {short_rows, short_rows.length, 1, reducer, totals, *last.carries}, is_split);
  }
  add_pass(work, last, 0);
}

}  // namespace anyshape::ordered
