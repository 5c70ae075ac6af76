#pragma once

#include "onnx/import/import.h"

namespace anyshape::onnx {

/// Has `source` open each external file that the model names, also those that only other options
/// would make an import read. Damage, and a file that cannot be opened, are left for an import that
/// reaches them to report.
void open_external_files(const Source& source);

}  // namespace anyshape::onnx
