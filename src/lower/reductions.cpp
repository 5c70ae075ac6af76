#include "lower/reductions.h"

#include <algorithm>

#include "lower/element.h"
#include "lower/threads.h"
#include "target/tuning/padding.h"

namespace anyshape::lower {

using kernel::Block;
using kernel::LoopKind;
using schedule::Nest;
using tensor::Reducer;
using tensor::Scalar;

namespace {

int first_reduction_loop(const Nest& nest) {
  const auto found =
      std::ranges::find_if(nest.loops, [&](int loop) { return nest.variables[loop].reduces; });
  return found == nest.loops.end() ? -1 : *found;
}

// A CPU reduces the lanes of a vector in one store, which is quicker than taking them one by one.
bool is_folded(const schedule::Schedule& schedule, const schedule::Variable& partial) {
  return partial.kind == LoopKind::unrolled || schedule.has_workgroups();
}

// Whether the accumulators hold whole results, which then need no start of their own.
bool accumulates_all(const schedule::Schedule& schedule, const Nest& nest) {
  return !nest.is_accumulator && nest.accumulates_from == first_reduction_loop(nest) &&
         std::ranges::all_of(nest.partial_loops,
                             [&](int loop) { return is_folded(schedule, nest.variables[loop]); });
}

Scalar identity_of(const Cursor& cursor) {
  return tensor::identity(cursor.op().reducer, cursor.op().type);
}

}  // namespace

bool starts_reduction(const schedule::Schedule& schedule, const Cursor& cursor, size_t position) {
  const Nest& nest = cursor.nest();
  return nest.loops[position] == first_reduction_loop(nest) && !nest.is_accumulator &&
         !accumulates_all(schedule, nest);
}

Block start_reduction(const Cursor& cursor, size_t position, const Storage& storage) {
  return update_outputs(cursor, position, storage, identity_of, Reducer::none);
}

Block update_outputs(const Cursor& cursor, size_t position, const Storage& storage,
                     const Element& element, Reducer reducer) {
  std::vector<int> loops;
  for (const int loop : std::span(cursor.nest().loops).subspan(position)) {
    const schedule::Variable& variable = cursor.variable(loop);
    const bool has_copies = cursor.nest().is_replicated && variable.kind == LoopKind::thread;
    if (!variable.reduces || has_copies) loops.push_back(loop);
  }
  return open_loops(cursor, loops, [&](const Cursor& inner) {
    return Block{store_at(inner, storage, element(inner), reducer, inner.predicates(false))};
  });
}

Block copy_outputs(const Cursor& cursor, const std::vector<Storage>& storage, const Storage& copy) {
  const tensor::Op& op = cursor.op();
  const Scalar own = tensor::load(cursor.stage(), op.type, tensor::output_axes(op.shape));
  const Element element = [&](const Cursor& at) {
    return element_at(at, own, storage, at.predicates(false));
  };
  return update_outputs(cursor, 0, copy, element, Reducer::none);
}

bool starts_accumulators(const Nest& nest, size_t position) {
  if (nest.accumulates_from < 0) return false;
  // Thread loops open together.
  const bool is_bound = nest.variables[nest.accumulates_from].kind == LoopKind::thread;
  return nest.loops[position] ==
         (is_bound ? schedule::thread_loops(nest)[0] : nest.accumulates_from);
}

Accumulators::Accumulators(const schedule::Schedule& schedule, const Cursor& cursor,
                           size_t position, kernel::Kernel& kernel)
    : schedule_(schedule),
      cursor_(cursor),
      kernel_(kernel),
      buffer_(add_buffer(".partial", MemorySpace::private_)) {
  const Nest& nest = cursor.nest();
  for (const int loop : std::span(nest.loops).subspan(position)) {
    const schedule::Variable& variable = nest.variables[loop];
    if (variable.kind == LoopKind::thread) {
      (variable.reduces ? reducing_threads_ : output_threads_).push_back(loop);
    } else if (!variable.reduces || std::ranges::count(nest.partial_loops, loop) > 0) {
      static_loops_.push_back(loop);
      (variable.reduces && is_folded(schedule, variable) ? folded_ : kept_).push_back(loop);
    }
  }
}

int Accumulators::add_buffer(const std::string& suffix, MemorySpace space) const {
  kernel_.buffers.push_back(
      {schedule::stage_name(schedule_, cursor_.stage()) + suffix, cursor_.op().type, space});
  return static_cast<int>(kernel_.buffers.size()) - 1;
}

// By the capacities that the loops had at the allocation: one may be shorter in a last piece.
sym::Expr Accumulators::slot(const Cursor& cursor, const std::vector<int>& loops) const {
  sym::Expr index;
  for (const int loop : loops) index = index * cursor_.capacity(loop) + cursor.value(loop);
  return index;
}

sym::Expr Accumulators::slots(const std::vector<int>& loops) const {
  sym::Expr count = 1;
  for (const int loop : loops) count *= cursor_.capacity(loop);
  return count;
}

Block Accumulators::start() const {
  Block block{kernel::allocate(buffer_, slots(static_loops_))};
  append(block, open_loops(cursor_, static_loops_, [&](const Cursor& inner) {
           return Block{kernel::store(buffer_, slot(inner, static_loops_), identity_of(inner))};
         }));
  return block;
}

kernel::Statement Accumulators::add(const Cursor& cursor, Scalar value,
                                    std::vector<sym::Expr> guards) const {
  return kernel::store(buffer_, slot(cursor, static_loops_), std::move(value), cursor.op().reducer,
                       std::move(guards));
}

Block Accumulators::multiply_by(const Element& factor) const {
  std::vector<int> loops = schedule::thread_loops(cursor_.nest());
  loops.insert(loops.end(), static_loops_.begin(), static_loops_.end());
  return open_loops(cursor_, loops, [&](const Cursor& inner) {
    return Block{
        kernel::store(buffer_, slot(inner, static_loops_), factor(inner), Reducer::product)};
  });
}

// Combines `element` over all iterations of `loops`.
Scalar Accumulators::fold(Cursor cursor, std::span<const int> loops, const Element& element) const {
  if (loops.empty()) return element(cursor);
  Scalar result = identity_of(cursor);
  for (int64_t iteration = 0; iteration < cursor_.capacity(loops[0]).offset(); ++iteration) {
    cursor.open(loops[0], iteration);
    const Scalar part = fold(cursor, loops.subspan(1), element);
    result = iteration == 0 ? part : tensor::combine(cursor.op().reducer, result, part);
  }
  return result;
}

Scalar Accumulators::own_total(const Cursor& cursor) const {
  return fold(cursor, folded_, [&](const Cursor& at) {
    return tensor::load(buffer_, at.op().type, {slot(at, static_loops_)});
  });
}

Block Accumulators::store_results(const Storage& storage, const Element& result) const {
  std::vector<int> loops = output_threads_;
  if (cursor_.nest().is_replicated) loops.push_back(reducing_threads_.at(0));
  loops.insert(loops.end(), kept_.begin(), kept_.end());
  const bool is_whole = accumulates_all(schedule_, cursor_.nest());
  return open_loops(cursor_, loops, [&](const Cursor& inner) {
    return Block{store_at(inner, storage, result(inner),
                          is_whole ? Reducer::none : inner.op().reducer, inner.predicates(false))};
  });
}

// All threads of the workgroup, or of a cluster, reduce into the same results, and each gets them.
Block Accumulators::reduce_in_registers(const Storage& storage) const {
  const int totals = add_buffer(".total", MemorySpace::private_);
  Block block{kernel::allocate(totals, slots(kept_))};
  append(block, open_loops(cursor_, kept_, [&](const Cursor& inner) {
           return Block{kernel::store(totals, slot(inner, kept_), own_total(inner))};
         }));
  block.push_back(kernel::reduce(totals, slots(kept_).offset(), cursor_.op().reducer));
  if (cursor_.nest().is_replicated) {
    block.back().kind = kernel::StatementKind::subgroup_reduce;
    block.back().cluster = static_cast<int>(cursor_.capacity(reducing_threads_.at(0)).offset());
  }
  append(block, store_results(storage, [&](const Cursor& inner) {
           return tensor::load(totals, inner.op().type, {slot(inner, kept_)});
         }));
  return block;
}

// Each result has a few threads. They leave their parts in workgroup memory for one to combine.
Block Accumulators::reduce_some_threads(const Storage& storage) const {
  const std::vector<int> threads = schedule::thread_loops(cursor_.nest());
  const ThreadGrid grid = thread_grid(cursor_, threads);
  const int parts = add_buffer(".parts", MemorySpace::workgroup);
  const sym::Expr thread = sym::symbol(cursor_.variable(threads[0]).name + ".part",
                                       {0, std::max<int64_t>(grid.count - 1, 1)});
  // Where the parts of a result are neighbours, a word of padding after each row of banks keeps
  // the threads that combine them out of one bank.
  const bool is_padded = threads.back() == reducing_threads_.back();
  const auto place = [&](const sym::Expr& number) {
    return is_padded ? number + sym::floor_div(number, tuning::workgroup_banks) : number;
  };
  const sym::Expr pitch = place(grid.count - 1) + 1;
  // What follows in workgroup memory stays aligned for vectors.
  const sym::Expr words = slots(kept_) * pitch;
  Block block{kernel::allocate(parts, is_padded ? sym::round_up(words, 4) : words)};
  block.push_back(kernel::loop(
      LoopKind::thread, thread, grid.count, open_loops(cursor_, kept_, [&](const Cursor& inner) {
        return Block{
            kernel::store(parts, slot(inner, kept_) * pitch + place(thread), own_total(inner))};
      })));
  const Element part = [&](const Cursor& at) {
    sym::Expr number;
    for (size_t i = 0; i < threads.size(); ++i) number += at.value(threads[i]) * grid.strides[i];
    return tensor::load(parts, at.op().type, {slot(at, kept_) * pitch + place(number)});
  };
  append(block, store_results(storage, [&](const Cursor& inner) {
           return fold(inner, reducing_threads_, part);
         }));
  return block;
}

Block Accumulators::finish(const Storage& storage) const {
  if (reducing_threads_.empty()) {
    return store_results(storage, [&](const Cursor& inner) { return own_total(inner); });
  }
  return output_threads_.empty() || cursor_.nest().is_replicated ? reduce_in_registers(storage)
                                                                 : reduce_some_threads(storage);
}

}  // namespace anyshape::lower
