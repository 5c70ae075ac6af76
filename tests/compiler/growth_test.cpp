// A cache that lies at the start of its next value is not copied.

#include <array>

#include "compiled.h"
#include "runtime/devices.h"
#include "runtime/model.h"
#include "runtime/tensor.h"
#include "support/arrays.h"

namespace anyshape::testing {
namespace {

using runtime::Tensor;

constexpr std::string_view append = R"(
%0 = input "past" f32[2, m, 2]
%1 = input "x" f32[2, n, 2]
%2 = concat f32[2, m + n, 2] axis 1 %0, %1
output "present" = %2
)";

class Growth : public ::testing::TestWithParam<const char*> {
 protected:
  static Tensor first(const Tensor& cache, int64_t length) {
    return runtime::view_of(cache, 0, {2, length, 2}, cache.strides);
  }
  Tensor make_cache() const {
    return runtime::make_tensor(model_.device(), DType::f32, {2, 50, 2});
  }

  // Appends one token, and gives the bytes that kernels write.
  int64_t step(const Tensor& past, Tensor present) {
    const auto token = static_cast<float>(past.shape[1]);
    const Array x = floats({2, 1, 2}, {token, token, -token, -token});
    const std::array inputs{runtime::input_of("past", past), runtime::Input::of("x", x)};
    const runtime::Destination destination{.tensor = &present};
    int64_t written = 0;
    const auto count = [&](size_t, const runtime::Work& work) { written += work.bytes_written; };
    model_.run(inputs, {.destinations = {&destination, 1}, .before_launch = count});
    return written;
  }

  runtime::Model model_{
      {},
      {compile(tensor::parse_function(append), runtime::targets_of_device(GetParam())[0])},
      runtime::open_device(GetParam())};
};

TEST_P(Growth, WritesOnlyTheNewTokenWhereThePastIsInPlace) {
  constexpr int64_t token_bytes = 16;
  const Tensor cache = make_cache();
  for (int64_t length = 0; length < 40; ++length) {
    EXPECT_EQ(step(first(cache, length), first(cache, length + 1)), token_bytes);
  }
  const Tensor other = make_cache();
  EXPECT_EQ(step(first(cache, 40), first(other, 41)), 41 * token_bytes);
  const std::vector<float> elements = elements_of(runtime::read(first(other, 41)));
  for (int i = 0; i < 82; ++i) {
    const int token = i / 2;
    EXPECT_EQ(elements[i], token);
    EXPECT_EQ(elements[82 + i], -token);
  }
}

INSTANTIATE_TEST_SUITE_P(Devices, Growth, ::testing::Values("cpu", "vulkan"));

}  // namespace
}  // namespace anyshape::testing
