#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <functional>

#include "base/error.h"
#include "lower/loops.h"
#include "random_schedule.h"
#include "random_steps.h"
#include "schedule/restructure.h"

namespace anyshape::testing {

using schedule::Loop;
using schedule::Schedule;
using schedule::Tail;
using tensor::Value;

namespace {

class GpuSteps : public RandomSteps {
 public:
  using RandomSteps::RandomSteps;

  void run() {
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
  std::vector<Loop> threads_of_both_sorts() {
    std::vector<Loop> threads;
    for (const bool reduces : {false, true}) {
      std::vector<Loop> choices = loops();
      std::erase_if(choices, [&](Loop loop) { return variable(loop).reduces != reduces; });
      if (choices.empty()) continue;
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
    if (first.reduces || first.kind != kernel::LoopKind::serial) {
      schedule_.outermost_unit_loop(stage_);
    }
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
bool extend(Schedule& schedule, Value stage, void (GpuSteps::*run)(), Random& random,
            std::string& steps) {
  const size_t settled = steps.size();
  for (int attempt = 0; attempt < 20; ++attempt) {
    Schedule tried = schedule;
    (GpuSteps(tried, stage, random, steps, true).*run)();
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
  if (is_tiled && extend(schedule, stage, &GpuSteps::run_as_register_tile, random, steps)) {
    --stage;
  } else {
    while (!extend(schedule, stage, &GpuSteps::run, random, steps)) continue;
  }
  while (group[--stage].kind == tensor::OpKind::compute) {
    extend(schedule, stage, &GpuSteps::run, random, steps);
  }
  return schedule;
}

}  // namespace anyshape::testing
