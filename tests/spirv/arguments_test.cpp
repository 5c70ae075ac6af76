#include "module/arguments.h"

#include <gtest/gtest.h>

#include <array>

#include "support/arrays.h"
#include "support/on_vulkan.h"
#include "support/random.h"

namespace anyshape::testing {
namespace {

constexpr std::array<sym::Range, 6> ranges{{{0, 255},
                                            {-128, 127},
                                            {0, 65535},
                                            {-32768, 32767},
                                            {-0x80000000LL, 0x7FFFFFFF},
                                            {-(int64_t{1} << 62), int64_t{1} << 62}}};

// Writes its scalars out.
KernelCall echo(Random& random, const std::vector<sym::Range>& scalars) {
  KernelCall call{
      {.name = "echo", .buffers = {{"out", DType::i64, MemorySpace::device}}, .threads = 1}};
  kernel::Block stores;
  for (const sym::Range range : scalars) {
    const int64_t position = std::ssize(stores);
    call.kernel.scalars.push_back(sym::symbol("a" + std::to_string(position), range));
    const int64_t inside = range.max / 251 * random.below(251) + random.below(4);
    call.scalars.push_back(random.pick({range.min, range.max, inside, range.min + inside}));
    stores.push_back(kernel::store(0, position, tensor::index_value(call.kernel.scalars.back())));
  }
  call.kernel.body = {kernel::loop(kernel::LoopKind::thread, sym::symbol("t"), 1, stores)};
  call.arguments = {integers({std::ssize(scalars)}, std::vector<int64_t>(scalars.size(), 77))};
  return call;
}

module::ArgumentLayout layout_of(const KernelCall& call) {
  return module::lay_out_arguments(1, kernel::scalar_types(call.kernel));
}

void expect_echoes(const std::vector<KernelCall>& calls) {
  const auto results = run_together_on_vulkan(calls);
  for (size_t i = 0; i < calls.size(); ++i) {
    EXPECT_EQ(elements_of<int64_t>(results[i][0]), calls[i].scalars)
        << "call " << i << ", of " << layout_of(calls[i]).bytes << " bytes";
  }
}

TEST(Arguments, OneToFortyScalarsOfMixedWidthsAllArrive) {
  for (const int seed : seeds(1)) {
    SCOPED_TRACE(seed);
    Random random(seed);
    std::vector<KernelCall> calls;
    for (int count = 1; count <= 40; ++count) {
      std::vector<sym::Range> scalars(count);
      for (sym::Range& range : scalars) range = ranges.at(random.below(ranges.size()));
      calls.push_back(echo(random, scalars));
    }
    EXPECT_FALSE(module::spills(layout_of(calls.front())));
    EXPECT_TRUE(module::spills(layout_of(calls.back())));
    expect_echoes(calls);
  }
}

// Scalars of random widths that make a block of exactly `bytes`.
KernelCall echo_of_size(Random& random, int bytes) {
  std::vector<sym::Range> scalars;
  for (;;) {
    scalars.push_back(ranges.at(random.below(ranges.size())));
    KernelCall call = echo(random, scalars);
    if (layout_of(call).bytes == bytes) return call;
    if (layout_of(call).bytes > bytes) scalars.pop_back();
  }
}

TEST(Arguments, ArriveOnEitherSideOfThePushConstantLimitAloneAndQueuedTogether) {
  constexpr int limit = module::most_push_constant_bytes - sizeof(module::LaunchHeader);
  for (const int seed : seeds(2)) {
    SCOPED_TRACE(seed);
    Random random(seed);
    std::vector<KernelCall> calls;
    for (const int excess : {1, 1, -1, 0, 2, 0, 8}) {
      calls.push_back(echo_of_size(random, limit + excess));
      ASSERT_EQ(module::spills(layout_of(calls.back())), excess > 0);
    }
    expect_echoes({calls[0]});
    expect_echoes({calls[3]});
    expect_echoes(calls);
  }
}

}  // namespace
}  // namespace anyshape::testing
