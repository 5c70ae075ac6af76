#include "ordered/sort.h"

#include "ordered/entry.h"
#include "ordered/runs.h"
#include "sym/prove.h"
#include "target/tuning/cpu_schedules.h"
#include "target/tuning/gpu_schedules.h"

namespace anyshape::ordered {
namespace {

constexpr int most_levels = 31;

/// A sorted run in a buffer of entries.
struct Run {
  Entries entries;
  Expr start;
  Expr length;

  Entry at(const Expr& index) const { return entries.at(start + index); }
  Entry at_or_last(const Expr& index) const {
    return entries.at(start + index, {length - 1 - index});
  }
};

/// Finds, by bisection, how many of the `merged` least entries of both runs are from `left`, and
/// gives a private buffer that holds this number.
Buffer count_from_left(Writer& writer, const Run& left, const Run& right, const Expr& merged,
                       const Expr& steps) {
  const Buffer least = writer.allocate("least", DType::i32, 1);
  const Buffer most = writer.allocate("most", DType::i32, 1);
  writer.store(least, 0, small(sym::max(merged - right.length, 0)));
  writer.store(most, 0, small(sym::min(merged, left.length)));
  writer.when(merged - 1, [&] {
    writer.loop("step", steps, [&](const Expr&) {
      const Expr low = writer.read("low", least.at(0));
      const Expr high = writer.read("high", most.at(0));
      writer.when(high - low - 1, [&] {
        const Expr middle = writer.let("middle", sym::floor_div(low + high, 2));
        const Entry a = hold(writer, left.at(middle));
        const Scalar is_taken = precedes(a, hold(writer, right.at(merged - 1 - middle)));
        writer.store(least, 0, tensor::select(is_taken, small(middle + 1), small(low)));
        writer.store(most, 0, tensor::select(is_taken, small(high), small(middle)));
      });
    });
  });
  return least;
}

// An item writes one piece of the merge of two runs, so even the last merge is shared evenly.
void write_merge(Writer& writer, const Sorting& sorting, int level, int64_t piece) {
  const Entries source{writer.input("source", sorting.runs(level)), sorting.words};
  const Entries merged{writer.output("merged", sorting.runs(level + 1)), sorting.words};
  const Expr width = writer.parameter("width", int64_t{1} << level);
  const Expr steps = writer.parameter("steps", level + 1);
  const Expr& length = sorting.rows.length;
  const Expr kept = sym::min(width, sorting.count);
  const Expr longest = positive(sym::min(2 * width, sorting.count));
  const Expr pieces = positive(sym::ceil_div(longest, piece));
  const Expr pairs = positive(sym::ceil_div(length, 2 * width));
  const Expr items = sorting.rows.count() * pairs * pieces;
  writer.items(items, 4 * sym::min(longest, piece), [&](const Expr& item) {
    const Expr pair = writer.let("pair", sym::floor_div(item, pieces));
    const Expr first = writer.let("first", sym::mod(pair, pairs) * 2 * width);
    const Expr start = writer.let("start", sym::floor_div(pair, pairs) * length + first);
    const Run left{source, start, writer.let("left", sym::min(kept, length - first))};
    const Run right{source, start + width,
                    writer.let("right", sym::max(sym::min(kept, length - first - width), 0))};
    const Expr before = writer.let("before", sym::mod(item, pieces) * piece);
    const Expr rest = writer.let("rest", sym::min(left.length + right.length, longest) - before);
    writer.when(rest - 1, [&] {
      const Buffer taken = count_from_left(writer, left, right, before, steps);
      writer.loop("step", sym::min(rest, piece), [&](const Expr& step) {
        const Expr from_left = writer.read("from_left", taken.at(0));
        const Entry a = hold(writer, left.at_or_last(from_left));
        const Entry b = hold(writer, right.at_or_last(before + step - from_left));
        store(writer, merged, start + before + step, select(precedes(a, b), a, b));
        writer.store(taken, 0, tensor::cast(DType::i32, precedes(a, b)), Reducer::sum);
      });
    });
  });
}

void add_positions(Work& work, const Sorting& sorting, const Expr& level,
                   const Strided& positions) {
  Writer writer(work, "positions");
  const Entries sorted{writer.input("sorted", sorting.runs(level)), sorting.words};
  const Buffer result = writer.output("positions", positions);
  const int64_t piece = work.is_gpu ? 1 : tuning::sort_item_elements;
  const Expr pieces = positive(sym::ceil_div(sorting.count, piece));
  const Expr cost = sym::min(sorting.count, piece);
  writer.items(sorting.rows.count() * pieces, cost, [&](const Expr& item) {
    const Row row = writer.row(sym::floor_div(item, pieces), sorting.rows.shape);
    const Expr first = writer.let("first", sym::mod(item, pieces) * piece);
    writer.loop("step", sym::min(sorting.count - first, piece), [&](const Expr& step) {
      const Entry entry = sorted.at(sorting.entries.index(row, first + step));
      writer.store(result, positions.index(row, first + step),
                   tensor::cast(result.type, entry.position()));
    });
  });
  writer.finish(sorting.condition);
}

}  // namespace

void add_sort(Work& work, const Sort& sort, const Strided& positions) {
  const Rows& rows = sort.rows;
  const Sorting sorting{sort, work.add_scratch(DType::u64, rows, sort.condition),
                        entry_words(sort.key_type)};
  work.recipe.scratch_bytes.back() *= 2 * sorting.words;

  const Expr first_level = add_first_runs(work, sorting);
  const auto least_level = static_cast<int>(first_level.range().min);
  for (int level = least_level; level < most_levels; ++level) {
    const Expr has_pairs = rows.length - (int64_t{1} << level) - 1;
    const Expr is_needed = sym::min(sort.condition, sym::min(has_pairs, level - first_level));
    if (sym::holds(has_pairs) == sym::Answer::no) break;
    Writer writer(work, "merge");
    write_merge(writer, sorting, level,
                work.is_gpu ? tuning::gpu_merge_thread_elements : tuning::sort_item_elements);
    writer.finish(is_needed);
  }
  const Expr last_level = sym::max(first_level, level_of(rows.length, least_level, most_levels));
  add_positions(work, sorting, last_level, positions);
}

}  // namespace anyshape::ordered
