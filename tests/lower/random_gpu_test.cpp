// No legal GPU schedule changes what is computed, in the checking interpreter or on Vulkan.
// ANYSHAPE_TEST_COUNT=10000 runs that many; see support/random.h.

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/error.h"
#include "gpu_nests.h"
#include "kernel/text.h"
#include "random_schedule.h"
#include "sym/lexer.h"
#include "tensor/text/text.h"

namespace anyshape::testing {
namespace {

using kernel::StatementKind;
using Counts = std::map<std::string, int>;

void count_features(const kernel::Kernel& kernel, const std::string& steps, Counts& counts) {
  std::set<std::string> seen;
  int thread_loops = 0;
  kernel::visit(kernel.body, [&](const kernel::Statement& statement) {
    if (statement.loop == kernel::LoopKind::thread && statement.value != 1) ++thread_loops;
    if (statement.kind == StatementKind::barrier) seen.insert("barriers");
    if (statement.kind == StatementKind::subgroup_reduce)
      seen.insert("reductions over all threads");
    if (statement.kind != StatementKind::allocate) return;
    const kernel::Buffer& buffer = kernel.buffers[statement.buffer];
    if (!statement.value.is_constant()) seen.insert("memory sized at run time");
    if (buffer.name.ends_with(".parts")) seen.insert("reductions over some threads");
    if (buffer.name.find('.') == std::string::npos) {
      seen.insert(fmt::format("{} stages", tensor::space_name(buffer.space)));
    }
  });
  if (thread_loops > 1) seen.insert("several thread loops");
  if (steps.find("tile by") != std::string::npos) seen.insert("register tiles");
  for (const std::string& feature : seen) ++counts[feature];
}

// A random schedule may recompute far more than the evaluator does, and ask for more than a device
// has.
bool is_affordable(const compiler::PlannedProgram& planned, const std::vector<Array>& inputs) {
  constexpr int64_t most_iterations = 30000;
  constexpr int64_t most_thread_iterations = 1000000;
  return std::ranges::all_of(
      trace_program(planned.program, inputs, 1).calls, [&](const Trace::Call& call) {
        return call.scratch_bytes <= target::most_workgroup_bytes &&
               call.iterations <= most_iterations &&
               call.tasks * (call.iterations + 1) * planned.kernels[call.kernel].threads <=
                   most_thread_iterations;
      });
}

void check(int seed, bool on_vulkan, Counts& counts) {
  Random random(seed);
  const tensor::Function function = random_group(random);
  std::string steps;
  std::string problem;
  try {
    const compiler::PlannedProgram planned = plan_on_gpu(
        function,
        [&](const tensor::Function& group) { return random_gpu_schedule(group, random, steps); });
    std::vector<std::vector<Array>> input_sets = random_input_sets(function, random, 8);
    std::erase_if(input_sets, [&](const auto& inputs) { return !is_affordable(planned, inputs); });
    input_sets.resize(std::min<size_t>(input_sets.size(), 4));
    counts["runs"] += static_cast<int>(input_sets.size());
    if (input_sets.empty()) return;
    count_features(planned.kernels.at(0), steps, counts);
    ++counts["schedules"];
    GpuChecks checks{.lanes = {}, .on_vulkan = on_vulkan};
    if (!on_vulkan) checks.lanes = {4, random.pick({8, 16, 32, 64})};
    problem = difference_on_gpu(planned, function, input_sets, checks);
    if (!problem.empty()) problem += "\n" + kernel::to_string(planned.kernels[0]);
  } catch (const Error& error) {
    problem = error.what();
  }
  EXPECT_TRUE(problem.empty()) << "seed " << seed << ": " << problem << "\n"
                               << tensor::to_string(function) << steps;
}

void check_all(bool on_vulkan) {
  constexpr int usual_count = 200;
  const std::vector<int> all = seeds(usual_count);
  Counts counts;
  for (const int seed : all) check(seed, on_vulkan, counts);
  for (const auto& [feature, count] : counts)
    ::testing::Test::RecordProperty(sym::as_name(feature), count);
  if (all.size() < usual_count) return;
  EXPECT_GE(counts["schedules"], 0.9 * all.size());
  for (const char* feature :
       {"barriers", "reductions over all threads", "reductions over some threads",
        "memory sized at run time", "workgroup stages", "private stages", "several thread loops",
        "register tiles"}) {
    EXPECT_GE(counts[feature], 0.02 * all.size()) << feature;
  }
}

TEST(RandomGpuSchedules, PassTheInterpreter) { check_all(false); }
TEST(RandomGpuSchedules, ReadNothingForAStageThatIsEmpty) {
  Counts counts;
  for (const int seed : {2158, 4448, 9968}) check(seed, false, counts);
  EXPECT_EQ(counts["schedules"], 3);
}

TEST(RandomGpuSchedules, RunOnVulkan) { check_all(true); }
TEST(RandomGpuSchedules, KeepLanesBeyondTheWorkgroupOutOfLoops) {
  Counts counts;
  for (const int seed : {766, 1266}) check(seed, true, counts);
  EXPECT_EQ(counts["schedules"], 2);
}

}  // namespace
}  // namespace anyshape::testing
