#include "ordered/scatter.h"

#include <optional>

#include "ordered/sort.h"
#include "ordered/writer.h"
#include "sym/prove.h"
#include "target/tuning/cpu_schedules.h"
#include "target/tuning/gpu_schedules.h"

namespace anyshape::ordered {
namespace {

struct Scatter {
  Rows rows;
  Strided positions;
  Strided updates;
  Strided destination;
  Reducer reducer = Reducer::none;
};

// On a CPU, an item takes a block of interleaved rows together, as vectors if they share positions.
void add_in_turn(Work& work, const Scatter& scatter, const Expr& condition) {
  constexpr int64_t block = tuning::scatter_interleaved_rows;
  constexpr int64_t lanes = tuning::scatter_lanes;
  const Rows& rows = scatter.rows;
  const bool takes_blocks = rows.are_interleaved && !work.is_gpu;
  Shape shape = rows.shape;
  if (takes_blocks) shape.back() = sym::ceil_div(shape.back(), block);
  const Expr cost = rows.length * (takes_blocks ? sym::min(rows.shape.back(), block) : 1);

  Writer writer(work, "scatter");
  const Buffer positions = writer.input("positions", scatter.positions);
  const Buffer updates = writer.input("updates", scatter.updates);
  const Buffer destination = writer.output("destination", scatter.destination);
  writer.items(sym::product(shape), cost, [&](const Expr& item) {
    const Row first = writer.row(item, shape);
    writer.loop("step", rows.length, [&](const Expr& step) {
      const auto position_in = [&](const Row& row) {
        return writer.read("position", positions.at(scatter.positions.index(row, step)),
                           work.is_gpu ? INT32_MAX : sym::Range::highest);
      };
      const auto update = [&](const Row& row, const Expr& position, const Guards& inside) {
        const Scalar value = updates.at(scatter.updates.index(row, step), inside,
                                        tensor::constant_bits(updates.type, 0));
        writer.store(destination, scatter.destination.index(row, position), value, scatter.reducer,
                     inside);
      };
      if (!takes_blocks) return update(first, position_in(first), {});
      const auto row_at = [&](const Expr& column) {
        Row row = first;
        row.back() = row.back() * block + column;
        return row;
      };
      const Expr columns = sym::min(rows.shape.back() - first.back() * block, block);
      if (!(scatter.positions.strides.back() == 0)) {
        return writer.loop("column", columns, [&](const Expr& column) {
          update(row_at(column), position_in(row_at(column)), {});
        });
      }
      const Expr position = position_in(row_at(0));
      writer.loop("vector", sym::ceil_div(columns, lanes), [&](const Expr& vector) {
        const auto iteration = [&](const Expr& lane) {
          const Expr column = vector * lanes + lane;
          update(row_at(column), position, {columns - 1 - column});
        };
        writer.loop("lane", lanes, iteration, kernel::LoopKind::vector);
      });
    });
  });
  writer.finish(condition);
}

/// A kernel's view of the updates in the order of their positions.
class SortedUpdates {
 public:
  SortedUpdates(Writer& writer, const Scatter& scatter, const Strided& order)
      : writer_(writer),
        scatter_(scatter),
        order_rows_(order),
        order_(writer.input("order", order)),
        positions_(writer.input("positions", scatter.positions)),
        destination_(writer.output("destination", scatter.destination)) {}

  /// Which update comes at `rank`.
  Expr number(const Row& row, const Expr& rank) const {
    return writer_.read("number", order_.at(order_rows_.index(row, rank)));
  }
  Expr position(const Row& row, const Expr& number) const {
    return writer_.read("position", positions_.at(scatter_.positions.index(row, number)));
  }
  void apply(const Row& row, const Expr& position, const Scalar& value, Guards guards) const {
    writer_.store(destination_, scatter_.destination.index(row, position), value, scatter_.reducer,
                  std::move(guards));
  }

 private:
  Writer& writer_;
  const Scatter& scatter_;
  const Strided& order_rows_;
  Buffer order_;
  Buffer positions_;
  Buffer destination_;
};

/// An item for each of `count` pieces of each row, in the order in which they lie in memory.
void for_pieces(Writer& writer, const Rows& rows, const Expr& count,
                const std::function<void(const Row&, const Expr& piece)>& body) {
  writer.items(rows.count() * count, 1, [&](const Expr& item) {
    const Expr period = rows.are_interleaved ? positive(rows.count()) : count;
    Expr row = sym::floor_div(item, period);
    Expr piece = sym::mod(item, period);
    if (rows.are_interleaved) std::swap(row, piece);
    const Row indices = writer.row(row, rows.shape);
    body(indices, writer.let("piece", piece));
  });
}

void add_last_writes(Work& work, const Scatter& scatter, const Strided& order,
                     const Expr& condition) {
  Writer writer(work, "last_writes");
  const SortedUpdates sorted(writer, scatter, order);
  const Buffer updates = writer.input("updates", scatter.updates);
  const Expr length = positive(scatter.rows.length);
  for_pieces(writer, scatter.rows, length, [&](const Row& row, const Expr& rank) {
    const Expr number = sorted.number(row, rank);
    const Expr position = sorted.position(row, number);
    const Expr next = sorted.position(row, sorted.number(row, sym::min(rank + 1, length - 1)));
    writer.when(sym::max(next - position - 1, rank + 1 - length), [&] {
      sorted.apply(row, position, updates.at(scatter.updates.index(row, number)), {});
    });
  });
  writer.finish(condition);
}

constexpr int64_t cells_per_piece = tuning::gpu_scatter_fan_in;

/// The cells of one level of a reducing scatter. A cell has the position of the first of the `span`
/// sorted updates that it stands for. Those of the first level are the updates themselves.
struct Level {
  int64_t span = 1;
  Expr cells;
  std::optional<Strided> values;
};

// A thread owns each position that first occurs in its piece of cells, and applies those cells. The
// ones that continue the position of the piece before are combined into a cell of the next level.
void write_level(Writer& writer, const Scatter& scatter, const Strided& order, const Level& level,
                 const Level& next) {
  const SortedUpdates sorted(writer, scatter, order);
  const Strided& value_rows = level.values ? *level.values : scatter.updates;
  const Buffer values = writer.input("values", value_rows);
  const Buffer leftovers = writer.output("leftovers", *next.values);
  const Expr span = level.values ? writer.parameter("span", level.span) : 1;
  const Expr cells = writer.parameter("cells", level.cells);
  const Expr pieces = positive(sym::ceil_div(cells, cells_per_piece));
  for_pieces(writer, scatter.rows, pieces, [&](const Row& row, const Expr& piece) {
    const Expr first = writer.let("first", piece * cells_per_piece);
    const Expr previous = sorted.position(row, sorted.number(row, sym::max(first - 1, 0) * span));
    const Expr continued = writer.let("continued", sym::select(first - 1, previous, -1));
    const Buffer leftover = writer.allocate("leftover", values.type, 1);
    writer.store(leftover, 0, tensor::identity(scatter.reducer, values.type));
    writer.loop("step", sym::min(cells - first, cells_per_piece), [&](const Expr& step) {
      const Expr number = sorted.number(row, (first + step) * span);
      const Expr position = sorted.position(row, number);
      const Scalar value = values.at(value_rows.index(row, level.values ? first + step : number));
      writer.store(leftover, 0, value, scatter.reducer, {continued - position});
      sorted.apply(row, position, value, {position - continued - 1});
    });
    writer.store(leftovers, next.values->index(row, piece), leftover.at(0));
  });
}

void add_levels(Work& work, const Scatter& scatter, const Strided& order, const Expr& condition) {
  const Rows& rows = scatter.rows;
  for (Level level{1, positive(rows.length)}; level.span <= INT32_MAX;) {
    const Expr is_needed = sym::min(condition, rows.length - level.span - 1);
    if (sym::holds(is_needed) == sym::Answer::no) break;
    Level next{level.span * cells_per_piece};
    next.cells = positive(sym::ceil_div(rows.length, next.span));
    next.values = work.add_scratch(scatter.updates.type, {rows.shape, next.cells}, is_needed);
    // With the rows interleaved, no stride depends on the level, and the levels share a kernel.
    next.values->strides = tensor::row_major_strides(rows.shape);
    next.values->step = rows.count();
    Writer writer(work, "combine");
    write_level(writer, scatter, order, level, next);
    writer.finish(is_needed);
    level = std::move(next);
  }
}

/// Sorts the positions, once for all the rows that share them.
Strided add_order(Work& work, const Scatter& scatter, const Expr& condition) {
  Rows rows = scatter.rows;
  const auto is_shared = [&](size_t axis) { return scatter.positions.strides[axis] == 0; };
  for (size_t axis = 0; axis < rows.shape.size(); ++axis) {
    if (is_shared(axis)) rows.shape[axis] = 1;
  }
  Strided order = work.add_scratch(DType::i32, rows, condition);
  // No buffer of a GPU has 2³¹ elements.
  add_sort(work, {rows, scatter.positions, DType::i32, false, rows.length, condition}, order);
  for (size_t axis = 0; axis < rows.shape.size(); ++axis) {
    if (is_shared(axis)) order.strides[axis] = 0;
  }
  return order;
}

}  // namespace

void add_scatter(Work& work, const Rows& rows, const Strided& positions, const Strided& updates,
                 const Strided& destination, Reducer reducer) {
  const Scatter scatter{rows, positions, updates, destination, reducer};
  // Many rows keep a GPU busy without a sort, as long as no thread takes too many iterations.
  const Expr longest_in_turn = sym::min(sym::max(rows.count(), tuning::gpu_scatter_always_serial),
                                        tuning::gpu_scatter_longest_serial);
  const Expr is_long = work.is_gpu ? rows.length - longest_in_turn - 1 : -1;
  if (sym::holds(is_long) != sym::Answer::yes) add_in_turn(work, scatter, -is_long - 1);
  if (sym::holds(is_long) == sym::Answer::no) return;
  const Strided order = add_order(work, scatter, is_long);
  if (reducer == Reducer::none) {
    add_last_writes(work, scatter, order, is_long);
  } else {
    add_levels(work, scatter, order, is_long);
  }
}

}  // namespace anyshape::ordered
