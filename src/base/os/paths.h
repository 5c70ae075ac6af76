#pragma once

#include <string>

namespace anyshape::os {

/// The real path of the file at `location`, relative to the folder of the file `model`, or else to
/// the folder that `model` is a link into. With all links followed it must lie within one of the
/// two, as in a Hugging Face cache, where both files are links into one folder. A failure is an
/// `invalid_model` error.
std::string find_beside(const std::string& model, const std::string& location);

/// Fails with `invalid_input` if `output` is the file `input`, by any name or link.
void refuse_to_replace(const std::string& input, const std::string& output);

}  // namespace anyshape::os
