// Functions that random tests once found a fault with.

#include "compiled.h"
#include "ir_text/parse_function.h"

namespace anyshape::testing {
namespace {

void expect_agreement_everywhere(std::string_view text) {
  const tensor::Function function = tensor::parse_function(text);
  for (const target::Target& target : host_variants()) {
    Random random(1);
    expect_agreement(function, target, random, 12);
  }
}

TEST(OddCases, AMaskThatIsConstantInPartReadsNoMoreThanItShould) {
  expect_agreement_everywhere(R"(
%0 = input "x" f32[2, n, 12]
%1 = compute f32[2, n + 3, 12] sum[5] %0[i0, i1, i2 + 2*r0 - 4 if i2 + 2*r0 >= 4 and i2 + 2*r0 < 16 and i1 < n]
output "y" = %1
)");
}

}  // namespace
}  // namespace anyshape::testing
