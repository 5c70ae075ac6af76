#pragma once

#include "base/os/files.h"
#include "module/module.h"

namespace anyshape::module {

/// As write_module, for a caller that decides afterwards whether to commit the file.
void write_module_into(const Module& module, os::AtomicFile& file);

}  // namespace anyshape::module
