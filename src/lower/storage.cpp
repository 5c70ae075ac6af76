#include "lower/storage.h"

#include <algorithm>

#include "lower/threads.h"
#include "schedule/illegal.h"
#include "target/tuning/padding.h"
#include "tensor/strides.h"

namespace anyshape::lower {
namespace {

sym::Expr padded_row(const sym::Expr& capacity, DType type) {
  const int64_t line = tuning::row_alignment_bytes / size_of(type);
  if (capacity.range().max <= line) return capacity;
  const sym::Expr row = sym::round_up(capacity, line);
  const bool is_critical =
      row.is_constant() && row.offset() * size_of(type) % tuning::critical_stride_bytes == 0;
  return is_critical ? row + line : row;
}

// Rows an odd number of words apart start in different banks. Long ones, which are read as vectors,
// are an odd number of vectors apart.
sym::Expr banked_row(const sym::Expr& capacity, int64_t lanes) {
  const int64_t unit = capacity.offset() >= tuning::least_vector_row ? 4 : lanes;
  return capacity.is_constant() && capacity.offset() % (2 * unit) == 0 ? capacity + unit : capacity;
}

/// Takes an element's indices apart along the stage's splits, into a thread and a slot.
class Spreader {
 public:
  Spreader(const Cursor& cursor, std::vector<int> threads)
      : cursor_(cursor), threads_(std::move(threads)), grid_(thread_grid(cursor, threads_)) {}

  void add(int id, const sym::Expr& value) {
    const schedule::Variable& variable = cursor_.variable(id);
    const std::vector<int> loops = schedule::deciding_loops(cursor_.nest(), id);
    if (const auto found = std::ranges::find(threads_, id); found != threads_.end()) {
      spread.owner += value * grid_.strides[found - threads_.begin()];
    } else if (std::ranges::find_first_of(loops, threads_) == loops.end()) {
      spread.slot = spread.slot * cursor_.capacity(id) + value;
      slots *= cursor_.capacity(id);
    } else if (cursor_.variable(variable.successor).derivation == schedule::Derivation::outer) {
      add(variable.successor, sym::floor_div(value, variable.factor));
      add(variable.successor + 1, sym::mod(value, variable.factor));
    } else {
      schedule::illegal("{} is private, but merged into a thread loop", variable.name);
    }
  }

  Storage::Spread spread;
  sym::Expr slots = 1;

 private:
  const Cursor& cursor_;
  std::vector<int> threads_;
  ThreadGrid grid_;
};

}  // namespace

std::pair<Storage, sym::Expr> stage_storage(const Cursor& cursor, int buffer, MemorySpace space) {
  const tensor::Op& op = cursor.op();
  const tensor::AxisOrder order = tensor::axis_order(op.shape, tensor::strides_of(op));
  Storage storage{.buffer = buffer,
                  .is_private = space == MemorySpace::private_,
                  .is_shared = space == MemorySpace::workgroup};
  for (const Span& span : cursor.region()) {
    storage.origin.push_back(span.first);
    storage.bounds.push_back(span.capacity);
  }

  std::vector<int> threads = schedule::thread_loops(cursor.nest());
  std::erase_if(threads, [&](int loop) { return cursor.variable(loop).reduces; });
  if (storage.is_private && !threads.empty()) {
    Spreader spreader(cursor, std::move(threads));
    for (const int axis : order) spreader.add(axis, sym::symbol(tensor::output_axis_name(axis)));
    if (cursor.nest().is_replicated) {
      spreader.spread.cluster = cursor.capacity(thread_loops(cursor.nest()).back()).offset();
    }
    storage.spread = spreader.spread;
    return {std::move(storage), spreader.slots};
  }

  const int innermost = tensor::innermost_axis(op);
  if (const int64_t lanes = cursor.nest().padded_row_lanes; lanes > 0 && innermost >= 0) {
    sym::Expr& row = storage.bounds[innermost];
    row = storage.is_private ? padded_row(row, op.type) : banked_row(row, lanes);
  }
  storage.strides = tensor::packed_strides(storage.bounds, order);
  const sym::Expr elements = sym::product(storage.bounds);
  return {std::move(storage), elements};
}

sym::Expr place_in(const Storage& storage, const tensor::Shape& indices, const Cursor& cursor) {
  if (!storage.spread) return tensor::linear_index(indices, storage.strides);
  const sym::Substitution at = tensor::at_indices(indices);
  const std::optional<sym::Expr>& thread = cursor.thread();
  if (!thread || sym::floor_div(*thread, storage.spread->cluster) !=
                     sym::substitute(storage.spread->owner, at)) {
    schedule::illegal("{} may touch the private memory of another thread",
                      cursor.nest().variables.at(0).name);
  }
  return sym::substitute(storage.spread->slot, at);
}

}  // namespace anyshape::lower
