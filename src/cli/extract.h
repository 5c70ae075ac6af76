#pragma once

#include <string>

#include "module/program.h"

namespace anyshape::cli {

/// Writes a program's code into `folder`, in files named for its target that the usual tools read.
void extract(const module::Program& program, const std::string& folder);

}  // namespace anyshape::cli
