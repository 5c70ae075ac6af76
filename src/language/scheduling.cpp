#include "language/scheduling.h"

#include <algorithm>

#include "base/text.h"
#include "graph/fuse/fuse.h"
#include "language/stages.h"
#include "schedule/illegal.h"
#include "schedule/stages.h"
#include "sym/text.h"
#include "tensor/spaces.h"

namespace anyshape::language {
namespace {

using kernel::LoopKind;
using kernel::Statement;
using kernel::StatementKind;
using schedule::Loop;
using sym::Token;
using tensor::Value;

// Beyond these, compiling takes minutes and the code is no better.
constexpr int64_t most_unrolled_iterations = 256;
constexpr int64_t most_lanes = 128;
constexpr int64_t most_private_elements = 1024;
// A launch checks the limit of its own device.
constexpr int64_t most_shared_elements = int64_t{1} << 18U;

class Scheduler {
 public:
  Scheduler(const Stages& stages, const Token& heading, bool is_for_gpu)
      : stages_(stages), schedule_(stages.group()), heading_(heading), is_for_gpu_(is_for_gpu) {
    for (const Value stage : schedule::stages_of(stages.group())) {
      const Definition& definition = stages.definition(stage);
      int id = 0;
      for (const std::string& axis : definition.axis_names) name({stage, id++}, axis);
      if (definition.space) schedule_.store_in(this->stage(definition.name), *definition.space);
    }
  }

  void take(const Directive& directive) {
    try {
      apply(directive);
    } catch (const schedule::Illegal& error) {
      stages_.fail(directive.token, "illegal schedule: " + error.reason);
    }
  }

  lower::Recipe finish(bool must_infer) {
    try {
      if (is_for_gpu_ && !schedule_.has_workgroups()) use_one_workgroup();
      lower::Recipe recipe = lower::recipe_of({"written", schedule_});
      check_limits(recipe.launches[0].kernel, recipe.launches[0].kernel.body, 1);
      if (must_infer) require_inferred_spaces();
      return recipe;
    } catch (const schedule::Illegal& error) {
      stages_.fail(last_mention(error.subject), "illegal schedule: " + error.reason);
    }
  }

 private:
  const schedule::Variable& variable(Loop loop) const {
    return schedule_.nest(loop.stage).variables[loop.id];
  }

  std::string full_name(Value stage, std::string_view loop) const {
    return fmt::format("{}.{}", schedule::stage_name(schedule_, stage), loop);
  }

  void name(Loop loop, std::string_view name) {
    schedule_.rename(loop, full_name(loop.stage, name));
  }

  void name_new(Loop loop, const Token& token) {
    const std::string full = full_name(loop.stage, token.text);
    schedule_.rename(loop, {});
    const auto& variables = schedule_.nest(loop.stage).variables;
    if (std::ranges::count(variables, full, &schedule::Variable::name) > 0) {
      stages_.fail(token, fmt::format("the name '{}' is taken", full));
    }
    schedule_.rename(loop, full);
    mentions_[full] = token;
  }

  Token last_mention(std::string name) const {
    if (!mentions_.contains(name)) name = name.substr(0, name.find('.'));
    const auto found = mentions_.find(name);
    return found == mentions_.end() ? heading_ : found->second;
  }

  Value stage(const Token& token) {
    mentions_[std::string(token.text)] = token;
    return stages_.stage(token.text, token);
  }

  // An axis is accepted even if it is no loop, where `wants_axis`.
  Loop find(const LoopName& written, bool wants_axis) {
    const Value stage = stages_.stage(written.stage, written.token);
    const std::string full = full_name(stage, written.loop);
    const schedule::Nest& nest = schedule_.nest(stage);
    const auto found = std::ranges::find(nest.variables, full, &schedule::Variable::name);
    const auto id = static_cast<int>(found - nest.variables.begin());
    if (wants_axis && id >= schedule_.group()[stage].rank()) {
      stages_.fail(written.token,
                   fmt::format("'{}' is no axis of '{}'", written.loop, written.stage));
    }
    if (!wants_axis && schedule::position_of(nest, id) < 0) {
      const bool is_short = found != nest.variables.end() && found->successor < 0;
      stages_.fail(written.token,
                   fmt::format("'{}' {}; the loops of '{}' are now [{}]", full,
                               is_short ? "has the length 1, and so is no loop" : "is no loop",
                               written.stage, join(nest.loops, [&](int loop) {
                                 return nest.variables[loop].name;
                               })));
    }
    mentions_[full] = written.token;
    return {stage, id};
  }

  void require_serial(const Directive& directive, const std::vector<Loop>& loops) const {
    for (size_t i = 0; i < loops.size(); ++i) {
      if (variable(loops[i]).kind == LoopKind::serial) continue;
      stages_.fail(
          directive.loops[i].token,
          fmt::format("'{}' is already bound, unrolled or a vector", variable(loops[i]).name));
    }
  }

  void apply(const Directive& directive) {
    std::vector<Loop> loops;
    loops.reserve(directive.loops.size());
    for (const LoopName& loop : directive.loops) {
      loops.push_back(find(loop, directive.primitive == Primitive::compute_whole));
    }
    switch (directive.primitive) {
      case Primitive::split: {
        const schedule::Split halves = schedule_.split(loops[0], directive.factor, directive.tail);
        schedule_.rename(halves.inner, {});
        name_new(halves.outer, directive.new_names[0]);
        return name_new(halves.inner, directive.new_names[1]);
      }
      case Primitive::merge:
        return merge(directive, loops);
      case Primitive::reorder:
        return schedule_.reorder(loops);
      case Primitive::bind:
        require_serial(directive, loops);
        if (directive.workers == Workers::threads) return schedule_.bind_threads(loops);
        return is_for_gpu_ ? schedule_.bind_workgroups(loops[0]) : schedule_.bind_tasks(loops[0]);
      case Primitive::unroll:
        require_serial(directive, loops);
        for (const Loop loop : loops) schedule_.unroll(loop);
        return;
      case Primitive::vectorize:
        require_serial(directive, loops);
        return schedule_.vectorize(loops[0]);
      case Primitive::rfactor:
        return schedule_.rfactor(loops[0], {loops.begin() + 1, loops.end()});
      case Primitive::compute_at:
        return schedule_.compute_at(stage(directive.tensors[0]), loops[0]);
      case Primitive::compute_with:
        return schedule_.compute_with(stage(directive.tensors[0]), loops[0]);
      case Primitive::compute_whole:
        for (const Loop axis : loops) schedule_.compute_whole(axis.stage, axis.id);
        return;
      case Primitive::store_in:
        return schedule_.store_in(stage(directive.tensors[0]), directive.space);
      case Primitive::pad_rows:
        return schedule_.pad_rows(stage(directive.tensors[0]));
      case Primitive::pipeline:
        return schedule_.pipeline(loops[0], directive.depth);
      default:
        internal_error("'{}' comes after the loops were made", directive.token.text);
    }
  }

  // Each pair gives a variable. Those on the way get names that no user can write.
  void merge(const Directive& directive, const std::vector<Loop>& loops) {
    Loop merged = loops[0];
    for (size_t i = 1; i < loops.size(); ++i) {
      merged = schedule_.merge({merged, loops[i]});
      name(merged, fmt::format("{}.{}", directive.new_names[0].text, i));
    }
    name_new(merged, directive.new_names[0]);
  }

  void use_one_workgroup() {
    const Loop all = schedule_.outermost_unit_loop(schedule_.result());
    name(all, "one.workgroup");
    schedule_.bind_workgroups(all);
    for (const Value stage : schedule::stages_of(schedule_.group())) {
      if (stage != all.stage && !schedule_.nest(stage).place) schedule_.compute_at(stage, all);
    }
  }

  void require_inferred_spaces() const {
    for (const Value stage : schedule::stages_of(schedule_.group())) {
      if (schedule::infer_space(schedule_, stage, true)) continue;
      const Token& name = stages_.definition(stage).name;
      stages_.fail(name, fmt::format("{}; give it one with 'store_in'",
                                     tensor::uninferred_space(fmt::format("'{}'", name.text))));
    }
  }

  // `copies` of `block` will be made.
  void check_limits(const kernel::Kernel& kernel, const kernel::Block& block,
                    int64_t copies) const {
    for (const Statement& statement : block) {
      if (statement.kind == StatementKind::allocate && is_for_gpu_) check_memory(kernel, statement);
      int64_t inner = copies;
      const bool is_vector = statement.loop == LoopKind::vector;
      if (statement.kind == StatementKind::loop &&
          (is_vector || statement.loop == LoopKind::unrolled)) {
        const int64_t iterations = statement.value.offset();
        const std::string& loop = statement.variable.name();
        if (is_vector && iterations > most_lanes) {
          schedule::illegal("{} has {} lanes, but a vector may have {}", loop, iterations,
                            most_lanes);
        }
        if (!is_vector) inner *= std::min(iterations, most_unrolled_iterations + 1);
        if (inner > most_unrolled_iterations) {
          schedule::illegal("{} is unrolled into more than {} copies", loop,
                            most_unrolled_iterations);
        }
      }
      check_limits(kernel, statement.body, inner);
      check_limits(kernel, statement.otherwise, inner);
    }
  }

  static void check_memory(const kernel::Kernel& kernel, const Statement& allocation) {
    const kernel::Buffer& buffer = kernel.buffers[allocation.buffer];
    const std::optional<int64_t> elements = allocation.value.constant();
    if (buffer.space == MemorySpace::workgroup && elements > most_shared_elements) {
      schedule::illegal("{} has {} elements, which no workgroup's memory holds", buffer.name,
                        *elements);
    }
    if (buffer.space == MemorySpace::private_ && (!elements || *elements > most_private_elements)) {
      schedule::illegal("{} has {} elements, but a GPU's thread keeps a constant number, up to {}",
                        buffer.name, sym::to_string(allocation.value), most_private_elements);
    }
  }

  const Stages& stages_;
  schedule::Schedule schedule_;
  Token heading_;
  bool is_for_gpu_;
  std::map<std::string, Token> mentions_;  // The last of each loop and tensor.
};

tensor::Function fused(tensor::Function function) {
  const Value result = function.size() - 1;
  for (const Value stage : schedule::stages_of(function)) {
    if (stage != result) function[stage].fused_into = result;
  }
  return function;
}

}  // namespace

ScheduledKernel apply_schedule(std::string_view text, const KernelSource& kernel,
                               const Directives& directives, bool is_for_gpu, bool must_infer) {
  if (kernel.function.outputs.size() > 1) {
    throw sym::TextError(text, directives.heading.text, "a kernel with a schedule has one result");
  }
  ScheduledKernel result{fused(kernel.function)};
  graph::Group group = std::move(graph::extract_groups(result.fused).at(0));
  for (Value input = 0; input < std::ssize(group.operands); ++input) {
    group.function[input].name = result.fused[group.operands[input]].name;
  }
  Stages stages(text, kernel, std::move(group.function));
  auto directive = directives.list.begin();
  while (directive != directives.list.end() && stages.restructure(*directive)) ++directive;
  Scheduler scheduler(stages, directives.heading, is_for_gpu);
  for (; directive != directives.list.end(); ++directive) scheduler.take(*directive);
  result.recipe = scheduler.finish(must_infer);
  return result;
}

}  // namespace anyshape::language
