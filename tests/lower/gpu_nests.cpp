#include "gpu_nests.h"

#include "ir_text/parse_function.h"
#include "plan/build.h"
#include "schedule/restructure.h"
#include "tensor/text/text.h"

namespace anyshape::testing {

using schedule::Loop;
using schedule::Schedule;
using schedule::Split;
using tensor::Function;
using tensor::Value;

namespace {

Function fused(std::string_view text) {
  Function function = tensor::parse_function(text);
  const Value last = function.size() - 1;
  for (auto stage = static_cast<Value>(function.inputs().size()); stage < last; ++stage) {
    function[stage].fused_into = last;
  }
  function.outputs = {{"y", last}};
  return function;
}

}  // namespace

compiler::PlannedProgram plan_on_gpu(const Function& function,
                                     const std::function<Schedule(const Function&)>& scheduler) {
  plan::Resources resources;
  module::Program program{.target = target::parse_target("spirv")};
  program.run = plan::build_plan(
      function, static_cast<int>(function.inputs().size()),
      [&](const Function& group) { return lower::recipe_of({"test", scheduler(group)}); },
      resources, {MemorySpace::device});
  return {std::move(program), std::move(resources.kernels())};
}

Function product() {
  return fused(R"(
%0 = input "a" f32[m, k]
%1 = input "b" f32[k, n]
%2 = compute f32[m, n] sum[k] %0[i0, r0] * %1[r0, i1]
)");
}

Schedule tiled_product(Function group) {
  const std::vector<tensor::Scalar> operands = group[2].body->operands;
  schedule::cache_read(group, 2, operands[0], 2);
  schedule::cache_read(group, 3, operands[1], 1);
  constexpr Value out = 4;
  Schedule schedule(std::move(group));
  const Split rows = schedule.split(Schedule::axis(out, 0), 4);
  const Split columns = schedule.split(Schedule::axis(out, 1), 4);
  const Split steps = schedule.split(schedule.reduction_axis(out, 0), 4);
  schedule.reorder(
      {rows.outer, columns.outer, steps.outer, rows.inner, columns.inner, steps.inner});
  schedule.bind_workgroups(schedule.merge({rows.outer, columns.outer}));
  schedule.bind_threads({rows.inner, columns.inner});
  schedule.rfactor(steps.outer);
  for (const Value tile : {2, 3}) {
    schedule.compute_at(tile, steps.outer);
    schedule.bind_threads(schedule.loops(tile));
  }
  return schedule;
}

Function normalised_rows() {
  return fused(R"(
%0 = input "x" f32[n, k]
%1 = compute f32[n] sum[k] %0[i0, r0]
%2 = compute f32[n, k] %0[i0, i1] - %1[i0]
%3 = compute f32[n] max[k] abs(%2[i0, r0]) + 1.0
%4 = compute f32[n, k] %2[i0, i1] / %3[i0]
)");
}

Schedule row_a_workgroup(const Function& group) {
  Schedule schedule(group);
  const Loop row = Schedule::axis(schedule.result(), 0);
  schedule.bind_workgroups(row);
  for (Value stage = 1; stage <= schedule.result(); ++stage) {
    if (stage != schedule.result()) schedule.compute_at(stage, row);
    const Split columns = schedule.split(schedule.loops(stage).back(), 8);
    schedule.reorder({columns.inner, columns.outer});
    schedule.bind_threads({columns.inner});
    if (!group[stage].reduction.empty()) schedule.rfactor(columns.inner);
  }
  return schedule;
}

Function column_sums() {
  return fused(R"(
%0 = input "x" f32[k, n]
%1 = compute f32[n] sum[k] %0[r0, i0]
)");
}

Schedule threads_down_columns(const Function& group) {
  Schedule schedule(group);
  const Split columns = schedule.split(Schedule::axis(1, 0), 4);
  const Split rows = schedule.split(schedule.reduction_axis(1, 0), 2);
  schedule.reorder({columns.outer, rows.inner, columns.inner, rows.outer});
  schedule.bind_workgroups(columns.outer);
  schedule.bind_threads({rows.inner, columns.inner});
  schedule.rfactor(rows.inner);
  return schedule;
}

}  // namespace anyshape::testing
