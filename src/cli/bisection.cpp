#include "cli/bisection.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/text.h"
#include "cli/compare.h"
#include "tensor/eval/evaluate.h"

namespace anyshape::cli {
namespace {

// `value` and all that it depends on.
std::vector<bool> ancestry(const tensor::Function& function, tensor::Value value) {
  std::vector<bool> reached(function.size());
  reached[value] = true;
  for (tensor::Value user = value; user >= 0; --user) {
    if (!reached[user]) continue;
    for (const tensor::Value operand : function[user].operands) reached[operand] = true;
  }
  return reached;
}

std::string origin_of(const tensor::Op& op) {
  return op.origins.empty() ? "an operation of no node" : join(op.origins);
}

}  // namespace

std::string bisect(const tensor::Function& function, std::span<const Array> inputs, size_t output,
                   const Execute& execute, const Tolerance& tolerance) {
  tensor::Value first_wrong = function.outputs[output].value;
  const std::vector<bool> relevant = ancestry(function, first_wrong);
  std::map<tensor::Value, Array> expected;
  std::vector<tensor::Value> suspects;
  tensor::evaluate(function, inputs, [&](tensor::Value value, const Array& array) {
    if (!relevant[value] || function[value].operands.empty()) return;
    expected[value] = array;
    if (value != first_wrong) suspects.push_back(value);
  });

  // One value at a time is the only output, which leaves the kernels before it as they were.
  std::string how;
  while (!suspects.empty()) {
    const tensor::Value probe = suspects[suspects.size() / 2];
    tensor::Function cut = function;
    cut.outputs = {{"probe", probe}};
    const std::optional<std::string> wrong = difference(execute(cut), expected[probe], tolerance);
    const std::vector<bool> before = ancestry(function, probe);
    std::erase_if(suspects, [&](tensor::Value suspect) {
      return suspect == probe || before[suspect] != wrong.has_value();
    });
    if (wrong) {
      first_wrong = probe;
      how = ": " + *wrong;
    }
  }
  return fmt::format("the first to differ is {}{}", origin_of(function[first_wrong]), how);
}

}  // namespace anyshape::cli
