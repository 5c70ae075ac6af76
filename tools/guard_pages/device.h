#pragma once

#include <memory>

#include "runtime/devices/cpu/image.h"
#include "runtime/devices/device.h"

namespace anyshape::testing {

/// Finds out-of-bounds accesses in CPU kernels. Each launch runs twice, on copies of the ranges
/// that it declares and of its scratch: with a guard page before each, and with one after. A kernel
/// that leaves a range, or writes to a read-only one, gets a SIGSEGV.
std::unique_ptr<runtime::Code> load_guarded(runtime::cpu::Image image);

/// The CPU, with every program loaded by `load_guarded`. Work is cut into tasks as for `threads`
/// threads, but the caller's thread runs them all.
std::shared_ptr<runtime::Device> guarded_device(int threads);

}  // namespace anyshape::testing
