#pragma once

// NumPy's `.npy` format.

#include <string>

#include "base/bytes.h"

namespace anyshape::cli {

/// Whether `file` begins as a `.npy` file does, as far as it goes.
bool is_npy(const Bytes& file);

/// Reads format versions 1 to 3, in either byte order and either axis order. The result points into
/// `file` where it can. Any bytes that are no such array of numbers give an `invalid_input` error.
Array read_npy(const Bytes& file);

/// What a file holds before the bytes of `array`. A type that NumPy lacks is declared as raw bytes,
/// as NumPy itself does.
std::string npy_header(const Array& array);

}  // namespace anyshape::cli
