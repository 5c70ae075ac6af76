#include "random_schedule.h"

#include <fmt/core.h>

#include <algorithm>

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
    for (int left = random_.below(4); left > 0; --left) {
      if (random_.one_in(3)) {
        merge();
      } else {
        split();
      }
    }
    arrange();
    accumulate();
    if (stage_ != schedule_.result()) return place();
    if (!variable(loops()[0]).reduces && !variable(loops()[0]).is_static() && random_.one_in(2)) {
      schedule_.bind_tasks(loops()[0]);
      note("bind_tasks", {loops()[0]});
    }
  }

 private:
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
    if (random_.one_in(8)) {
      const sym::Expr threads = sym::symbol(std::string(module::threads_symbol));
      schedule_.split(loop, schedule_.parameter(threads) * factor);
      return note(fmt::format("split by {} * threads", factor), {loop});
    }
    const auto [tail, name] =
        random_.pick({std::pair(Tail::guard, "guard"), std::pair(Tail::peel, "peel"),
                      std::pair(factor <= 4 ? Tail::every : Tail::guard, "every or guard")});
    short_loops_.push_back(schedule_.split(loop, factor, tail).inner);
    note(fmt::format("split by {}, {},", factor, name), {loop});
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
      if (!own.reduces && !own.is_static()) break;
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
};

}  // namespace

Schedule random_schedule(const tensor::Function& group, Random& random, std::string& steps) {
  Schedule schedule(group);
  for (Value stage = schedule.result(); group[stage].kind == tensor::OpKind::compute; --stage) {
    StageScheduler(schedule, stage, random, steps).run();
  }
  return schedule;
}

}  // namespace anyshape::testing
