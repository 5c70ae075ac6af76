// Random functions through the whole pipeline. support/random.h says how to run more, or one alone.

#include "compiled.h"
#include "function_maker.h"

namespace anyshape::testing {
namespace {

void check_theme(Theme theme, int usual_count) {
  const std::vector<target::Target> targets = host_variants();
  for (const int seed : seeds(usual_count)) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    Random random(seed);
    const tensor::Function function = random_function(theme, random);
    expect_agreement(function, targets[seed % targets.size()], random, 4);
  }
}

TEST(RandomFunctions, MoveAndReduceAsTheEvaluatorDoes) { check_theme(Theme::movement, 60); }

TEST(RandomFunctions, MultiplyAsTheEvaluatorDoes) { check_theme(Theme::products, 16); }

TEST(RandomFunctions, ConvolveAndPoolAsTheEvaluatorDoes) { check_theme(Theme::images, 12); }

TEST(RandomFunctions, TakeWinogradsWayAsTheEvaluatorDoes) { check_theme(Theme::winograd, 6); }

TEST(RandomFunctions, AttendAsTheEvaluatorDoes) { check_theme(Theme::attention, 6); }

}  // namespace
}  // namespace anyshape::testing
