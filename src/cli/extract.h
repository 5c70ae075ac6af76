#pragma once

#include <map>
#include <string>

#include "module/program.h"

namespace anyshape::cli {

/// A program's code, as files named for its target that the usual tools read.
std::map<std::string, Bytes> extract(const module::Program& program);

}  // namespace anyshape::cli
