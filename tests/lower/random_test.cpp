// No legal schedule changes what is computed. support/random.h says how to run more, or one alone.

#include <gtest/gtest.h>

#include <numeric>

#include "base/error.h"
#include "kernel/text.h"
#include "native/compile.h"
#include "plan/build.h"
#include "random_schedule.h"
#include "support/oracle.h"
#include "tensor/text/text.h"

namespace anyshape::testing {
namespace {

struct Case {
  int seed = 0;
  tensor::Function function;
  std::string steps;
  module::Plan plan;
};

schedule::Schedule legal_schedule(const tensor::Function& group, Random& random,
                                  std::string& steps) {
  while (true) {
    steps.clear();
    try {
      schedule::Schedule schedule = random_schedule(group, random, steps);
      schedule.verify();
      return schedule;
    } catch (const Error& error) {
      if (std::string_view(error.what()).find("illegal schedule") == std::string::npos) throw;
    }
  }
}

void report(const Case& tested, const std::string& problem) {
  ADD_FAILURE() << "seed " << tested.seed << ": " << problem << "\n"
                << tensor::to_string(tested.function) << tested.steps;
}

// The cases share one image, since linking is slow.
void check_batch(std::span<const int> batch) {
  plan::Resources resources;
  std::vector<Case> cases;
  for (const int seed : batch) {
    Random random(seed);
    Case next{seed, random_group(random)};
    const plan::Scheduler scheduler = [&](const tensor::Function& group) {
      return lower::recipe_of({"random", legal_schedule(group, random, next.steps)});
    };
    try {
      next.plan = plan::build_plan(next.function, 1, scheduler, resources);
      cases.push_back(std::move(next));
    } catch (const Error& error) {
      report(next, error.what());
    }
  }
  module::Program program{.target = target::host_target()};
  native::Image image;
  ASSERT_NO_THROW(image = native::compile_kernels(resources.kernels(), program.target))
      << "among the seeds from " << batch.front() << " to " << batch.back();
  program.kernels = std::move(image.kernels);
  program.image = std::move(image.bytes);
  for (const Case& tested : cases) {
    Random random(tested.seed);
    program.run = tested.plan;
    const std::string problem = difference_at_random_sizes(program, tested.function, random, 6);
    if (problem.empty()) continue;
    report(tested, problem + "\n" +
                       kernel::to_string(resources.kernels()[tested.plan.dispatches[0].kernel]));
  }
}

TEST(RandomSchedules, StoreAVectorWhoseLanesShareAnElement) {
  std::vector<int> batch(20);
  std::iota(batch.begin(), batch.end(), 2840);
  check_batch(batch);
}

TEST(RandomSchedules, ComputeWhatTheEvaluatorDoes) {
  constexpr size_t batch_size = 20;
  const std::vector<int> all = seeds(100);
  for (size_t first = 0; first < all.size(); first += batch_size) {
    check_batch(std::span(all).subspan(first, std::min(batch_size, all.size() - first)));
  }
}

}  // namespace
}  // namespace anyshape::testing
