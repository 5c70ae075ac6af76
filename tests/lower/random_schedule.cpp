#include "random_schedule.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <functional>

#include "base/error.h"
#include "lower/loops.h"
#include "schedule/restructure.h"
#include "sym/text.h"

namespace anyshape::testing {

using schedule::Loop;
using schedule::Schedule;
using schedule::Tail;
using tensor::Value;

namespace {

class StageScheduler {
 public:
  StageScheduler(Schedule& schedule, Value stage, Random& random, std::string& steps)
      : schedule_(schedule), stage_(stage), random_(random), steps_(steps) {}

  void run() {
    if (loops().empty()) schedule_.outermost_unit_loop(stage_);
    divide(random_.below(4));
    arrange();
    accumulate();
    if (stage_ != schedule_.result()) return place();
    if (!variable(loops()[0]).reduces && !variable(loops()[0]).is_static() && random_.one_in(2)) {
      schedule_.bind_tasks(loops()[0]);
      note("bind_tasks", {loops()[0]});
    }
  }

  void run_on_gpu() {
    is_for_gpu_ = true;
    if (stage_ != schedule_.result()) place();
    if (loops().empty()) schedule_.outermost_unit_loop(stage_);
    divide(random_.between(1, 4));
    std::vector<Loop> threads = random_.shuffled(short_loops_);
    threads.resize(std::min<size_t>(threads.size(), random_.pick({0, 1, 1, 1, 2, 2, 3})));
    if (random_.one_in(4)) threads = threads_of_both_sorts();
    if (runs_in_thread(schedule_, stage_)) threads.clear();
    for (const Loop loop : threads) std::erase(short_loops_, loop);
    arrange();
    bind_threads(threads);
    if (stage_ == schedule_.result()) return bind_workgroups();
    if (random_.one_in(8)) keep_private(stage_);
  }

  // Spreads the result and the stage that it copies over the threads in the same way, so that the
  // stage can stay in their private memory.
  void run_as_register_tile() {
    const Value tile = stage_ - 1;
    std::vector<Loop> pieces;
    std::array<std::vector<Loop>, 2> threads;
    std::array<std::vector<Loop>, 2> registers;
    for (const Loop axis : loops()) {
      const int across = random_.between(1, 4);
      const int each = random_.between(1, 3);
      const bool interleaves = random_.one_in(2);
      const schedule::Split block = schedule_.split(
          axis, across * each, random_.pick({Tail::guard, Tail::guard, Tail::peel}));
      pieces.push_back(block.outer);
      note(fmt::format("tile by {} threads of {}{}", across, each,
                       interleaves ? ", interleaved," : ""),
           {axis});
      for (const int part : {0, 1}) {
        const schedule::Split halves = schedule_.split(
            part == 0 ? block.inner : Loop{tile, axis.id}, interleaves ? across : each);
        threads.at(part).push_back(interleaves ? halves.inner : halves.outer);
        registers.at(part).push_back(interleaves ? halves.outer : halves.inner);
      }
    }
    if (pieces.empty()) pieces.push_back(schedule_.outermost_unit_loop(stage_));
    std::vector<Loop> steps = schedule_.loops(tile);
    std::erase_if(steps, [&](Loop loop) { return !variable(loop).reduces; });
    for (const int part : {0, 1}) {
      std::vector<Loop> order = part == 0 ? pieces : steps;
      order.insert(order.begin() + (part == 0 ? order.size() : random_.below(order.size() + 1)),
                   threads.at(part).begin(), threads.at(part).end());
      order.insert(order.end(), registers.at(part).begin(), registers.at(part).end());
      schedule_.reorder(order);
      note("reorder", order);
      schedule_.bind_threads(threads.at(part));
      for (const Loop loop : registers.at(part)) schedule_.unroll(loop);
    }
    schedule_.compute_at(tile, pieces.back());
    keep_private(tile);
    bind_workgroups();
  }

 private:
  void divide(int times) {
    for (; times > 0; --times) {
      if (random_.one_in(3)) {
        merge();
      } else {
        split();
      }
    }
  }

  std::vector<Loop> threads_of_both_sorts() {
    std::vector<Loop> threads;
    for (const bool reduces : {false, true}) {
      std::vector<Loop> choices = loops();
      std::erase_if(choices, [&](Loop loop) { return variable(loop).reduces != reduces; });
      if (!choices.empty())
        threads.push_back(split_by(random_.pick(choices), random_.between(2, 5)));
    }
    return random_.shuffled(threads);
  }

  // Threads go anywhere before the unrolled loops. Those that reduce need all serial output loops
  // outside.
  void bind_threads(const std::vector<Loop>& threads) {
    const auto reduces = [&](Loop loop) { return variable(loop).reduces; };
    const bool cooperate = std::ranges::any_of(threads, reduces);
    std::vector<Loop> order = loops();
    for (const Loop loop : threads) std::erase(order, loop);
    const auto end =
        std::ranges::find_if(order, [&](Loop loop) { return variable(loop).is_static(); });
    const auto first =
        cooperate ? std::stable_partition(order.begin(), end, std::not_fn(reduces)) : order.begin();
    order.insert(random_.one_in(2) ? end : first + random_.below(end - first + 1), threads.begin(),
                 threads.end());
    schedule_.reorder(order);
    note("reorder", order);
    schedule_.bind_threads(threads);
    note("bind_threads", threads);
    accumulate();
    if (!cooperate) return;
    const Loop from = *std::ranges::find_if(order, reduces);
    std::vector<Loop> partial;
    for (const int id : schedule_.nest(stage_).partial_loops) partial.push_back({stage_, id});
    schedule_.rfactor(from, partial);
    note("rfactor instead from", {from});
  }

  // Stages that have no place yet wait in the workgroup loop.
  void bind_workgroups() {
    const schedule::Variable& first = variable(loops()[0]);
    if (first.reduces || first.kind != kernel::LoopKind::serial)
      schedule_.outermost_unit_loop(stage_);
    schedule_.bind_workgroups(loops()[0]);
    note("bind_workgroups", {loops()[0]});
    for (Value stage = 0; stage < stage_; ++stage) {
      if (schedule_.group()[stage].kind == tensor::OpKind::compute &&
          !schedule_.nest(stage).place) {
        schedule_.compute_at(stage, loops()[0]);
      }
    }
  }

  void keep_private(Value stage) {
    schedule_.store_in(stage, MemorySpace::private_);
    note("store_in private " + stage_name(schedule_, stage), {});
  }

  std::vector<Loop> loops() const { return schedule_.loops(stage_); }
  const schedule::Variable& variable(Loop loop) const {
    return schedule_.nest(loop.stage).variables[loop.id];
  }
  void note(const std::string& step, const std::vector<Loop>& operands) {
    steps_ += step;
    for (const Loop loop : operands) steps_ += " " + variable(loop).name;
    steps_ += "\n";
  }

  void split() {
    const Loop loop = random_.pick(loops());
    const int factor = random_.pick({1, 2, 2, 3, 4, 4, 5, 8, 12});
    std::erase(short_loops_, loop);
    if (is_for_gpu_ && random_.one_in(8)) {
      const sym::Expr size = random_.pick(schedule_.group()[0].shape);
      short_loops_.push_back(schedule_.split(loop, schedule_.parameter(size, 3) * factor).inner);
      return note(fmt::format("split by {} * min({}, 3)", factor, sym::to_string(size)), {loop});
    }
    if (!is_for_gpu_ && random_.one_in(8)) {
      const sym::Expr threads = sym::symbol(std::string(module::threads_symbol));
      schedule_.split(loop, schedule_.parameter(threads) * factor);
      return note(fmt::format("split by {} * threads", factor), {loop});
    }
    split_by(loop, factor);
  }

  // Gives the inner half.
  Loop split_by(Loop loop, int factor) {
    std::erase(short_loops_, loop);
    const auto [tail, name] =
        random_.pick({std::pair(Tail::guard, "guard"), std::pair(Tail::peel, "peel"),
                      std::pair(factor <= 4 ? Tail::every : Tail::guard, "every or guard")});
    short_loops_.push_back(schedule_.split(loop, factor, tail).inner);
    note(fmt::format("split by {}, {},", factor, name), {loop});
    return short_loops_.back();
  }

  void merge() {
    const Loop outer = random_.pick(loops());
    const Loop inner = random_.pick(loops());
    if (outer == inner || variable(outer).reduces != variable(inner).reduces) return;
    const size_t were_short = std::erase(short_loops_, outer) + std::erase(short_loops_, inner);
    const Loop merged = schedule_.merge({outer, inner});
    if (were_short == 2) short_loops_.push_back(merged);
    note("merge", {outer, inner});
  }

  // Short loops may go innermost, to be unrolled or vectors.
  void arrange() {
    std::vector<Loop> order = random_.one_in(2) ? random_.shuffled(loops()) : loops();
    std::vector<Loop> inner = random_.shuffled(short_loops_);
    inner.resize(random_.below(std::min<size_t>(inner.size(), 2) + 1));
    for (const Loop loop : inner) {
      std::erase(order, loop);
      order.push_back(loop);
    }
    schedule_.reorder(order);
    note("reorder", order);
    for (const Loop loop : inner) {
      const bool is_vector = loop == inner.back() && !random_.one_in(4);
      is_vector ? schedule_.vectorize(loop) : schedule_.unroll(loop);
      note(is_vector ? "vectorize" : "unroll", {loop});
    }
  }

  void accumulate() {
    std::vector<Loop> starts;
    std::vector<Loop> partial;
    const std::vector<Loop> all = loops();
    for (auto loop = all.rbegin(); loop != all.rend(); ++loop) {
      const schedule::Variable& own = variable(*loop);
      if (!own.reduces && own.kind == kernel::LoopKind::serial) break;
      if (own.reduces) starts.push_back(*loop);
      if (own.reduces && own.is_static() && !random_.one_in(3)) partial.push_back(*loop);
    }
    if (starts.empty() || random_.one_in(3)) return;
    const Loop from = random_.pick(starts);
    schedule_.rfactor(from, partial);
    partial.insert(partial.begin(), from);
    note("rfactor", partial);
  }

  void place() {
    if (random_.one_in(3)) {
      schedule_.pad_rows(stage_);
      note("pad_rows " + stage_name(schedule_, stage_), {});
    }
    if (random_.one_in(8)) {
      const int axis = random_.below(schedule_.group()[stage_].rank());
      schedule_.compute_whole(stage_, axis);
      note("compute_whole", {Schedule::axis(stage_, axis)});
    }
    if (random_.one_in(8)) return;
    const Loop loop =
        random_.pick(schedule_.loops(random_.between(stage_ + 1, schedule_.result())));
    schedule_.compute_at(stage_, loop);
    note("compute_at " + stage_name(schedule_, stage_), {loop});
  }

  Schedule& schedule_;
  Value stage_;
  Random& random_;
  std::string& steps_;
  std::vector<Loop> short_loops_;
  bool is_for_gpu_ = false;
};

// Private memory must be small, too: every element of it may become a register.
bool suits_a_gpu(const Schedule& schedule) {
  constexpr int64_t most_private_elements = 512;
  kernel::Kernel kernel;
  try {
    kernel = lower::generate_loops(schedule);
  } catch (const Error& error) {
    if (std::string_view(error.what()).find("illegal schedule") == std::string::npos) throw;
    return false;
  }
  bool suits = true;
  kernel::visit(kernel.body, [&](const kernel::Statement& statement) {
    if (statement.kind == kernel::StatementKind::allocate &&
        kernel.buffers[statement.buffer].space == MemorySpace::private_) {
      suits = suits && statement.value.is_constant() &&
              statement.value.offset() <= most_private_elements;
    }
  });
  return suits;
}

// False, with nothing changed, if no attempt is legal.
bool extend(Schedule& schedule, Value stage, void (StageScheduler::*run)(), Random& random,
            std::string& steps) {
  const size_t settled = steps.size();
  for (int attempt = 0; attempt < 20; ++attempt) {
    Schedule tried = schedule;
    (StageScheduler(tried, stage, random, steps).*run)();
    if (suits_a_gpu(tried)) {
      schedule = std::move(tried);
      return true;
    }
    steps.resize(settled);
  }
  return false;
}

}  // namespace

Schedule random_gpu_schedule(tensor::Function group, Random& random, std::string& steps) {
  if (random.one_in(4)) {
    const Value last = group.size() - 1;
    const tensor::Scalar load = random.pick(tensor::loads_in(group[last].body));
    const int innermost = random.below(group[last].rank() + group[last].reduction.size());
    schedule::cache_read(group, last, load, innermost);
    steps += fmt::format("cache_read of %{} with axis {} innermost\n", load->source, innermost);
  }
  const bool is_tiled = random.one_in(4);
  if (is_tiled) {
    schedule::cache_result(group);
    steps += "cache_result\n";
  }
  Schedule schedule(group);
  Value stage = schedule.result();
  if (is_tiled && extend(schedule, stage, &StageScheduler::run_as_register_tile, random, steps)) {
    --stage;
  } else {
    while (!extend(schedule, stage, &StageScheduler::run_on_gpu, random, steps)) {
    }
  }
  while (group[--stage].kind == tensor::OpKind::compute) {
    extend(schedule, stage, &StageScheduler::run_on_gpu, random, steps);
  }
  return schedule;
}

Schedule random_schedule(const tensor::Function& group, Random& random, std::string& steps) {
  Schedule schedule(group);
  for (Value stage = schedule.result(); group[stage].kind == tensor::OpKind::compute; --stage) {
    StageScheduler(schedule, stage, random, steps).run();
  }
  return schedule;
}

}  // namespace anyshape::testing
