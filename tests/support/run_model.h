#pragma once

#include <span>
#include <vector>

#include "runtime/model.h"

namespace anyshape::testing {

/// `inputs` are in the order of the Plan's.
inline std::vector<Array> run_model(runtime::Model& model, std::span<const Array> inputs,
                                    const runtime::RunOptions& options = {}) {
  std::vector<runtime::Input> named;
  named.reserve(inputs.size());
  for (const Array& input : inputs) {
    named.push_back(
        runtime::Input::of(model.stored().program.run.inputs.at(named.size()).name, input));
  }
  return model.run(named, options);
}

}  // namespace anyshape::testing
