#pragma once

#include <gtest/gtest.h>

#include "compiler/pipeline.h"
#include "support/oracle.h"
#include "tensor/text/text.h"

namespace anyshape::testing {

inline module::Program compile(tensor::Function function, const target::Target& target) {
  compiler::optimize(function);
  return compiler::compile_program(std::move(function), target);
}

/// Compiles `function` once, and compares it with the evaluator at `runs` random sizes.
inline void expect_agreement(const tensor::Function& function, const target::Target& target,
                             Random& random, int runs) {
  std::string problem;
  try {
    problem = difference_at_random_sizes(compile(function, target), function, random, runs);
  } catch (const std::exception& error) {
    problem = error.what();
  }
  if (problem.empty()) return;
  ADD_FAILURE() << "on " << describe(target) << ": " << problem << "\n"
                << tensor::to_string(function);
}

}  // namespace anyshape::testing
