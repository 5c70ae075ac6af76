#pragma once

#include <string>
#include <vector>

#include "cli/feed.h"

namespace anyshape::cli {

/// The outputs of `model` from ONNX Runtime's CPU provider, with its optimiser off. Its external
/// data lies beside the file `origin`. It runs in $ANYSHAPE_PYTHON, or else in python3.
std::vector<Array> run_in_onnxruntime(const Bytes& model, const std::string& origin,
                                      const Feed& feed, size_t outputs);

}  // namespace anyshape::cli
