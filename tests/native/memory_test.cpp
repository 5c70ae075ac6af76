// Loads and stores of every width, under each kind of guard, right up to the ends of their buffers.

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>

#include "ir_text/parse_kernel.h"
#include "native/compile.h"
#include "support/arrays.h"
#include "support/guarded.h"

namespace anyshape::testing {
namespace {

// Of `lanes` lanes that lie `step` apart, those below both `fixed` and the run's `count` are on.
struct Masked {
  int lanes = 0;
  int step = 0;
  int fixed = 0;
};

// A guard that is the same for all lanes joins in, as at the border of an image.
constexpr std::string_view masked_copies = R"(
kernel masked{0}(in: f32, stored: f32, loaded: f32; count, rows) {{
  for i in {1} vector {{
    loaded[i] = in[{2}*i if i < {3} and rows >= 1 else 7.0]
    stored[{2}*i] = in[{2}*i if i < {3} and i < count] if i < {3} and i < count
  }}
}}
)";

Trace::Block block_of(const std::vector<float>& elements) {
  const Bytes bytes = floats({}, elements).bytes;
  return {{bytes.data, bytes.data + bytes.size}};
}

void check(const module::Program& program, int kernel, const Masked& masked, int count) {
  const auto [lanes, step, fixed] = masked;
  const int active = std::min(count, fixed);
  std::vector<float> in(count == 0 ? 0 : (fixed - 1) * step + 1);
  std::iota(in.begin(), in.end(), 1.0F);
  std::vector<float> stored(active == 0 ? 0 : (active - 1) * step + 1);
  std::vector<float> loaded(lanes, 7);
  Trace trace{{block_of(in), block_of(stored), block_of(std::vector<float>(lanes))},
              {{kernel, {{0}, {1}, {2}}, {count, count}, 1}},
              {{.block = 1}, {.block = 2}}};
  for (int i = 0; i < active; ++i) stored[i * step] = in[i * step];
  for (int i = 0; count > 0 && i < fixed; ++i) loaded[i] = in[i * step];

  SCOPED_TRACE(fmt::format("{} lanes {} apart, of which {} and {}", lanes, step, fixed, count));
  ASSERT_NO_THROW(play_guarded(program, trace, GuardedEnd::last));
  EXPECT_EQ(elements_of(trace.output_arrays()[0]), stored);
  EXPECT_EQ(elements_of(trace.output_arrays()[1]), loaded);
}

TEST(MaskedAccesses, TouchOnlyTheirOwnLanesWhateverTheirNumber) {
  std::vector<Masked> cases;
  std::vector<kernel::Kernel> kernels;
  for (const int lanes : {2, 3, 6, 8, 12, 16, 20, 24, 32}) {
    for (const int step : {1, 3}) {
      for (const int fixed : {lanes / 2, lanes * 2 / 3, lanes}) {
        kernels.push_back(
            kernel::parse_kernel(fmt::format(masked_copies, cases.size(), lanes, step, fixed)));
        cases.push_back({lanes, step, fixed});
      }
    }
  }
  for (const target::Target& target : target::host_architecture_targets()) {
    if (!target::runs_on_host(target)) continue;
    native::Image image = native::compile_kernels(kernels, target);
    const module::Program program{
        .target = target, .kernels = std::move(image.kernels), .image = std::move(image.bytes)};
    for (int kernel = 0; kernel < std::ssize(cases); ++kernel) {
      for (const int count : {0, 1, 5, 99}) check(program, kernel, cases[kernel], count);
    }
  }
}

}  // namespace
}  // namespace anyshape::testing
