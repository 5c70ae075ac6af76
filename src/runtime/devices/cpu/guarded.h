#pragma once

#include <memory>

#include "runtime/devices/cpu/image.h"
#include "runtime/devices/device.h"

namespace anyshape::runtime::cpu {

/// The code of ANYSHAPE_GUARD_PAGES, which is for finding faults in kernels. Each launch runs twice
/// on copies of the ranges that it declares: with a guard page before each of them and its scratch,
/// and with one after. A kernel that strays, or writes what it may only read, gets a SIGSEGV.
std::unique_ptr<Code> load_guarded(Image image);

}  // namespace anyshape::runtime::cpu
