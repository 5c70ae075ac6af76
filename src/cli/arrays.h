#pragma once

// The elements of an array, and how the commands show one. A position is row-major.

#include <string>

#include "base/bytes.h"
#include "cli/json.h"

namespace anyshape::cli {

size_t element_count(const Array& array);
uint64_t element_bits(const Array& array, size_t position);
/// For an array of floats of any width.
double element_value(const Array& array, size_t position);
std::string element_text(const Array& array, size_t position);

/// As "float[2, 3]".
std::string type_text(const Array& array);

/// {"name": "x", "type": "tensor(float)", "shape": …}, the keys of onnxruntime's `get_inputs`.
Json tensor_json(const std::string& name, DType type, Json shape);
Json array_json(const std::string& name, const Array& array);

}  // namespace anyshape::cli
