#include "ordered/runs.h"

#include "ordered/entry.h"
#include "sym/prove.h"
#include "target/tuning/cpu_schedules.h"
#include "target/tuning/gpu_schedules.h"

namespace anyshape::ordered {
namespace {

using tensor::apply;
using tensor::ScalarOp;

Entry entry_at(const Sorting& sorting, const Buffer& keys, const Row& row, const Expr& position) {
  const Scalar key = keys.at(sorting.keys.index(row, position));
  return make_entry(tensor::cast(sorting.key_type, key), position, sorting.descending);
}

/// What an item of a CPU does with one run.
struct RunWork {
  Expr elements;
  Expr kept;
  std::function<Entry(const Expr& position)> take;
  std::function<void(const Expr& rank, const Entry&)> give;
};

void sort_by_insertion(Writer& writer, const Sorting& sorting, const RunWork& run) {
  const Entries sorted = allocate_entries(writer, sorting.words, 1 << tuning::insertion_sort_level);
  const Entries moving = allocate_entries(writer, sorting.words, 1);
  writer.loop("step", run.elements, [&](const Expr& step) {
    store(writer, moving, 0, run.take(step));
    writer.loop("slot", step,
                [&](const Expr& slot) { put_in_order(writer, sorted, slot, moving, 0); });
    store(writer, sorted, step, moving.at(0));
  });
  writer.loop("rank", run.kept, [&](const Expr& rank) { run.give(rank, sorted.at(rank)); });
}

constexpr int64_t most_heap_entries = 1 << (tuning::most_heap_depth - 1);

// The least entries so far are a heap with the greatest on top, so most elements cost one
// comparison. Its slots count from 1, and those beyond it hold zeros, which no entry precedes.
void select_by_heap(Writer& writer, const Sorting& sorting, const RunWork& run) {
  const Entry zero{std::vector<Scalar>(sorting.words, tensor::constant_bits(DType::u64, 0))};
  const Expr depth =
      writer.parameter("depth", level_of(sorting.count + 1, 1, tuning::most_heap_depth));
  const Entries heap = allocate_entries(writer, sorting.words, 2 * most_heap_entries + 2);
  const Buffer hole = writer.allocate("hole", DType::i32, 1);
  const auto replace_top = [&](const Entry& entry) {
    writer.store(hole, 0, small(1));
    writer.loop("step", depth, [&](const Expr&) {
      const Expr slot = writer.read("slot", hole.at(0));
      const Entry left = hold(writer, heap.at(2 * slot));
      const Entry right = hold(writer, heap.at(2 * slot + 1));
      const Entry child = select(precedes(left, right), right, left);
      const Scalar below = small(2 * slot) + tensor::cast(DType::i32, precedes(left, right));
      store(writer, heap, slot, select(precedes(entry, child), child, entry));
      writer.store(hole, 0, tensor::select(precedes(entry, child), below, small(slot)));
    });
  };
  writer.loop("slot", 2 * run.kept + 2, [&](const Expr& slot) {
    store(writer, heap, slot,
          select(tensor::holds(run.kept - slot), last_entry(sorting.words), zero));
  });
  writer.loop("step", run.elements, [&](const Expr& step) {
    const Entry entry = hold(writer, run.take(step));
    writer.when(precedes(entry, heap.at(1)), [&] { replace_top(entry); });
  });
  writer.loop("step", run.kept, [&](const Expr& step) {
    run.give(run.kept - 1 - step, heap.at(1));
    replace_top(zero);
  });
}

void add_cpu_runs(Work& work, const Sorting& sorting, int level, const Expr& condition,
                  void (*write_run)(Writer&, const Sorting&, const RunWork&)) {
  if (sym::holds(condition) == sym::Answer::no) return;
  const Expr& length = sorting.rows.length;
  const int64_t width = int64_t{1} << level;
  const Expr runs = positive(sym::ceil_div(length, width));
  Writer writer(work, "runs");
  const Buffer keys = writer.input("keys", sorting.keys);
  const Entries sorted{writer.output("sorted", sorting.runs(level)), sorting.words};
  writer.items(sorting.rows.count() * runs, 4 * sym::min(width, length), [&](const Expr& item) {
    const Row row = writer.row(sym::floor_div(item, runs), sorting.rows.shape);
    const Expr first = writer.let("first", sym::mod(item, runs) * width);
    RunWork run{writer.let("elements", sym::min(width, length - first))};
    run.kept = writer.let("kept", sym::min(run.elements, sorting.count));
    run.take = [&](const Expr& position) { return entry_at(sorting, keys, row, first + position); };
    run.give = [&](const Expr& rank, const Entry& entry) {
      store(writer, sorted, sorting.entries.index(row, first + rank), entry);
    };
    write_run(writer, sorting, run);
  });
  writer.finish(sym::min(sorting.condition, condition));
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
  const int level = tuning::gpu_bitonic_tile_level - (sorting.words == 1 ? 0 : 1);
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
        writer.loop("iteration", slots / workgroup_threads, [&](const Expr& iteration) {
          const Expr slot = writer.let("slot", iteration * workgroup_threads + thread);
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
  if (work.is_gpu) return sort_tiles(work, sorting);
  const Expr keeps_few =
      sym::min(sym::floor_div(sorting.rows.length, tuning::heap_select_row_fraction),
               most_heap_entries) -
      sorting.count;
  add_cpu_runs(work, sorting, tuning::heap_select_level, keeps_few, select_by_heap);
  add_cpu_runs(work, sorting, tuning::insertion_sort_level, -keeps_few - 1, sort_by_insertion);
  return sym::select(keeps_few, tuning::heap_select_level, tuning::insertion_sort_level);
}

Expr level_of(const Expr& value, int least, int most) {
  Expr level = least;
  for (int power = least; power < most; ++power) {
    level += sym::select(value - (int64_t{1} << power) - 1, 1, 0);
  }
  return level;
}

}  // namespace anyshape::ordered
