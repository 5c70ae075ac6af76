#pragma once

#include "base/os/files.h"
#include "module/module.h"

namespace anyshape::module {

/// As write_module to a path, for a caller that has begun the file. Commits it.
void write_module(const Module& module, os::AtomicFile& file);

}  // namespace anyshape::module
