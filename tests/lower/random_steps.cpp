#include "random_steps.h"

#include <fmt/core.h>

#include <algorithm>

#include "sym/text.h"
#include "target/target.h"

namespace anyshape::testing {

using schedule::Loop;
using schedule::Schedule;
using schedule::Tail;

void RandomSteps::note(const std::string& step, const std::vector<Loop>& operands) {
  steps_ += step;
  for (const Loop loop : operands) steps_ += " " + variable(loop).name;
  steps_ += "\n";
}

void RandomSteps::divide(int times) {
  for (; times > 0; --times) {
    if (random_.one_in(3)) {
      merge();
    } else {
      split();
    }
  }
}

void RandomSteps::split() {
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

Loop RandomSteps::split_by(Loop loop, int factor) {
  std::erase(short_loops_, loop);
  const auto [tail, name] =
      random_.pick({std::pair(Tail::guard, "guard"), std::pair(Tail::peel, "peel"),
                    std::pair(factor <= 4 ? Tail::every : Tail::guard, "every or guard")});
  short_loops_.push_back(schedule_.split(loop, factor, tail).inner);
  note(fmt::format("split by {}, {},", factor, name), {loop});
  return short_loops_.back();
}

void RandomSteps::merge() {
  const Loop outer = random_.pick(loops());
  const Loop inner = random_.pick(loops());
  if (outer == inner || variable(outer).reduces != variable(inner).reduces) return;
  const size_t were_short = std::erase(short_loops_, outer) + std::erase(short_loops_, inner);
  const Loop merged = schedule_.merge({outer, inner});
  if (were_short == 2) short_loops_.push_back(merged);
  note("merge", {outer, inner});
}

void RandomSteps::arrange() {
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

void RandomSteps::accumulate() {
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

void RandomSteps::place() {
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
  const std::vector<Loop> places = schedule_.loops(random_.between(stage_ + 1, schedule_.result()));
  if (places.empty()) return;
  const Loop loop = random_.pick(places);
  schedule_.compute_at(stage_, loop);
  note("compute_at " + stage_name(schedule_, stage_), {loop});
}

}  // namespace anyshape::testing
