#pragma once

#include <string>
#include <vector>

#include "cli/feed.h"

namespace anyshape::cli {

/// The outputs of an ONNX file from ONNX Runtime's CPU provider, with its optimiser off. It runs in
/// $ANYSHAPE_PYTHON, or else in python3.
std::vector<Array> run_in_onnxruntime(const std::string& model, const Feed& feed, size_t outputs);

}  // namespace anyshape::cli
