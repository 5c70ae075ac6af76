// A cache that lies at the start of its next value is not copied.

#include <array>
#include <memory>

#include "compiled.h"
#include "ir_text/parse_function.h"
#include "runtime/devices/devices.h"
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

// As in GroupQueryAttention: the room for the new rows is cleared, and then they are written.
constexpr std::string_view lengthen_and_write = R"(
%0 = input "past" f32[2, m, 2]
%1 = input "x" f32[2, n, 2]
%2 = compute f32[2, n, 2] 0.0
%3 = concat f32[2, m + n, 2] axis 1 %0, %2
%4 = insert f32[2, m + n, 2] %3, %1 at[0, m, 0]
output "present" = %4
)";

constexpr std::string_view overwrite = R"(
%0 = input "past" f32[2, 50, 2]
%1 = input "x" f32[2, 1, 2]
%2 = insert f32[2, 50, 2] %0, %1 at[0, 7, 0]
output "present" = %2
)";

constexpr int64_t token_bytes = 16;

class Growth : public ::testing::TestWithParam<const char*> {
 protected:
  static Tensor first(const Tensor& cache, int64_t length) {
    return runtime::view_of(cache, 0, {2, length, 2}, cache.strides);
  }
  static Tensor make_cache() {
    return runtime::make_tensor(runtime::open_device(GetParam()), DType::f32, {2, 50, 2});
  }

  // Appends one token, and gives the bytes that kernels write.
  int64_t step(const Tensor& past, Tensor present) {
    const auto token = static_cast<float>(past.shape[1]);
    const Array x = floats({2, 1, 2}, {token, token, -token, -token});
    const std::array inputs{runtime::input_of("past", past), runtime::Input::of("x", x)};
    const runtime::Destination destination{.tensor = &present};
    int64_t written = 0;
    const auto count = [&](size_t, const runtime::Work& work) { written += work.bytes_written; };
    model_->run(inputs, {.destinations = {&destination, 1}, .before_launch = count});
    return written;
  }

  void load(std::string_view text) {
    const target::Target target = runtime::targets_of_device(GetParam())[0];
    model_ = std::make_unique<runtime::Model>(
        module::Signature(), module::StoredProgram{compile(tensor::parse_function(text), target)},
        runtime::open_device(GetParam()));
  }

  std::unique_ptr<runtime::Model> model_;
};

TEST_P(Growth, WritesOnlyTheNewTokenWhereThePastIsInPlace) {
  load(append);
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

TEST_P(Growth, MayBeFollowedByAWrite) {
  load(lengthen_and_write);
  const Tensor cache = make_cache();
  for (int64_t length = 0; length < 3; ++length) {
    EXPECT_LT(step(first(cache, length), first(cache, length + 1)), 3 * token_bytes);
  }
  EXPECT_EQ(elements_of(runtime::read(first(cache, 3))),
            (std::vector<float>{0, 0, 1, 1, 2, 2, 0, 0, -1, -1, -2, -2}));
}

TEST_P(Growth, ACacheOfFixedLengthIsOverwrittenWhereItLies) {
  load(overwrite);
  const Tensor cache = make_cache();
  EXPECT_EQ(step(cache, cache), token_bytes);
  EXPECT_EQ(step(cache, make_cache()), 51 * token_bytes);
}

INSTANTIATE_TEST_SUITE_P(Devices, Growth, ::testing::Values("cpu", "vulkan"));

}  // namespace
}  // namespace anyshape::testing
