#pragma once

#include <string>

#include "cli/flags.h"
#include "runtime/load/source.h"

namespace anyshape::cli {

/// Fails with `invalid_input` if `output` is a file that the command reads, by any name or link:
/// one of the model's, or one that a flag names. A command checks all its outputs before it writes
/// one.
void check_output(const std::string& output, const runtime::Source& model, const Flags& flags);

}  // namespace anyshape::cli
