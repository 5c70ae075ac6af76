#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <string>
#include <vector>

#include "ir_text/parse_function.h"
#include "support/oracle.h"
#include "tensor/eval/evaluate.h"
#include "tensor/text/text.h"
#include "tensor/verify.h"

namespace anyshape::graph {

using Pass = std::function<void(tensor::Function&)>;

/// The text of the function after `passes`, from a new line. Also checks that it is sound after
/// each, and that it computes what it did.
inline std::string after(const std::vector<Pass>& passes, std::string_view text) {
  const tensor::Function original = tensor::parse_function(text);
  tensor::verify(original);
  tensor::Function function = original;
  for (const Pass& pass : passes) {
    pass(function);
    tensor::verify(function);
  }
  testing::Random random(1);
  for (int run = 0; run < 6; ++run) {
    const sym::Values sizes = testing::random_sizes(original, random).value();
    const std::vector<Array> inputs = testing::random_inputs(original, sizes, random);
    EXPECT_EQ(testing::difference(tensor::evaluate(function, inputs),
                                  tensor::evaluate(original, inputs), 1e-4),
              "");
  }
  return "\n" + tensor::to_string(function);
}

}  // namespace anyshape::graph
