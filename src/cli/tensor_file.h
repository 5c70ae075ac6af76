#pragma once

#include <string>

#include "base/bytes.h"

namespace anyshape::cli {

/// Reads a NumPy `.npy` file or a serialised TensorProto, by its contents.
Array read_tensor_file(const std::string& path);

/// The file appears whole or not at all.
void write_npy(const std::string& path, const Array& array);

}  // namespace anyshape::cli
