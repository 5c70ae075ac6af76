#include "ordered/runs.h"

#include "ordered/entry.h"

namespace anyshape::ordered {
namespace {

using tensor::apply;
using tensor::ScalarOp;

Entry entry_at(const Sorting& sorting, const Buffer& keys, const Row& row, const Expr& position) {
  const Scalar key = keys.at(sorting.keys.index(row, position));
  return make_entry(tensor::cast(sorting.key_type, key), position, sorting.descending);
}

// An item inserts each element of a run among the least so far. Where few are kept the run is long,
// and most elements cost one comparison.
Expr insert_into_runs(Work& work, const Sorting& sorting) {
  constexpr int short_level = 4;
  constexpr int long_level = 14;
  constexpr int64_t short_run = 1 << short_level;
  constexpr int64_t most_kept = 128;
  const Expr& length = sorting.rows.length;
  const Expr keeps_few =
      sym::min(sym::max(sym::floor_div(length, short_run), short_run), most_kept) - sorting.count;
  Expr level = sym::select(keeps_few, long_level, short_level);
  const Expr width = sym::select(keeps_few, 1 << long_level, short_run);
  const Expr runs = positive(sym::ceil_div(length, width));

  Writer writer(work, "insert");
  const Buffer keys = writer.input("keys", sorting.keys);
  const Entries sorted{writer.output("sorted", sorting.runs(level)), sorting.words};
  writer.items(sorting.rows.count() * runs, 4 * sym::min(width, length), [&](const Expr& item) {
    const Row row = writer.row(sym::floor_div(item, runs), sorting.rows.shape);
    const Expr first = writer.let("first", sym::mod(item, runs) * width);
    const Expr elements = writer.let("elements", sym::min(width, length - first));
    const Expr kept = writer.let("kept", sym::min(elements, sorting.count));
    const Entries least = allocate_entries(writer, sorting.words, most_kept);
    const Entries moving = allocate_entries(writer, sorting.words, 1);
    const auto take = [&](const Expr& position) {
      store(writer, moving, 0, entry_at(sorting, keys, row, first + position));
    };
    const auto sift = [&](const Expr& slots) {
      writer.loop("slot", slots,
                  [&](const Expr& slot) { put_in_order(writer, least, slot, moving, 0); });
    };
    writer.loop("step", kept, [&](const Expr& step) {
      take(step);
      sift(step);
      store(writer, least, step, moving.at(0));
    });
    writer.loop("step", elements - kept, [&](const Expr& step) {
      take(kept + step);
      writer.when(precedes(moving.at(0), least.at(kept - 1)), [&] { sift(kept); });
    });
    writer.loop("slot", kept, [&](const Expr& slot) {
      store(writer, sorted, sorting.entries.index(row, first + slot), least.at(slot));
    });
  });
  writer.finish(sorting.condition);
  return level;
}

/// One step of a bitonic network in which every comparison ascends: the first step of a stage
/// compares mirrored slots.
void compare_pairs(Writer& writer, const Entries& tile, int64_t slots, const Expr& stage,
                   const Expr& step) {
  const Scalar distance = apply(ScalarOp::shift_left, {small(1), small(stage - step)});
  const Scalar flip =
      tensor::select(tensor::holds(-step), distance + distance - small(1), distance);
  writer.threads([&](const Expr& thread) {
    for (int64_t first = 0; first < slots / 2; first += workgroup_threads) {
      const Scalar pair = small(first + thread);
      const Scalar low = pair + pair - apply(ScalarOp::bit_and, {pair, distance - small(1)});
      const Expr low_slot = writer.read("low", low, slots - 1);
      const Expr high_slot = writer.read("high", apply(ScalarOp::bit_xor, {low, flip}), slots - 1);
      put_in_order(writer, tile, low_slot, tile, high_slot);
    }
  });
}

// A workgroup sorts a tile in its own memory: one run of a long row, or several short rows that are
// each padded to a power of two.
Expr sort_tiles(Work& work, const Sorting& sorting) {
  const int level = sorting.words == 1 ? 10 : 9;
  const int64_t slots = int64_t{1} << level;
  const Expr& length = sorting.rows.length;
  Expr padded = 2;
  for (int64_t half = 2; half < slots; half *= 2) {
    padded += sym::select(length - half - 1, half, 0);
  }
  const Expr runs = positive(sym::ceil_div(length, slots));
  const Expr all_runs = sorting.rows.count() * runs;

  Writer writer(work, "bitonic");
  const Buffer keys = writer.input("keys", sorting.keys);
  const Entries sorted{writer.output("sorted", sorting.runs(level)), sorting.words};
  const Expr width = padded.is_constant() ? padded : writer.parameter("width", padded);
  const Expr stages = sym::min(writer.parameter("stages", level_of(length, 1, level)), level);
  const Expr per_tile = positive(sym::floor_div(slots, width));
  writer.tasks(sym::ceil_div(all_runs, per_tile), [&](const Expr& task) {
    const Entries tile = allocate_entries(writer, sorting.words, slots, MemorySpace::workgroup);
    const auto for_slots = [&](const auto& always, const auto& with_element) {
      writer.threads([&](const Expr& thread) {
        writer.loop("turn", slots / workgroup_threads, [&](const Expr& turn) {
          const Expr slot = writer.let("slot", turn * workgroup_threads + thread);
          const Expr run = writer.let("run", task * per_tile + sym::floor_div(slot, width));
          const Expr place = writer.let("place", sym::mod(slot, width));
          const Expr position = writer.let("position", sym::mod(run, runs) * slots + place);
          always(slot);
          writer.when(sym::min(all_runs - run, length - position) - 1, [&] {
            const Row row = writer.row(sym::floor_div(run, runs), sorting.rows.shape);
            with_element(slot, row, position, place);
          });
        });
      });
    };
    for_slots([&](const Expr& slot) { store(writer, tile, slot, last_entry(sorting.words)); },
              [&](const Expr& slot, const Row& row, const Expr& position, const Expr&) {
                store(writer, tile, slot, entry_at(sorting, keys, row, position));
              });
    writer.loop("stage", stages, [&](const Expr& stage) {
      writer.loop("step", stage + 1,
                  [&](const Expr& step) { compare_pairs(writer, tile, slots, stage, step); });
    });
    for_slots([](const Expr&) {},
              [&](const Expr& slot, const Row& row, const Expr& position, const Expr& place) {
                store(writer, sorted, sorting.entries.index(row, position), tile.at(slot),
                      {sorting.count - 1 - place});
              });
  });
  writer.finish(sorting.condition);
  return level;
}

}  // namespace

Strided Sorting::runs(const Expr& level) const {
  Strided half = entries;
  half.operand.byte_offset =
      sym::mod(level, 2) * rows.count() * rows.length * words * size_of(entries.type);
  return half;
}

Expr add_first_runs(Work& work, const Sorting& sorting) {
  return work.is_gpu ? sort_tiles(work, sorting) : insert_into_runs(work, sorting);
}

Expr level_of(const Expr& value, int least, int most) {
  Expr level = least;
  for (int power = least; power < most; ++power) {
    level += sym::select(value - (int64_t{1} << power) - 1, 1, 0);
  }
  return level;
}

}  // namespace anyshape::ordered
