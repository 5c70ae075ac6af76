#pragma once

#include "kernel/kernel.h"

namespace anyshape::kernel {

/// Throws an `internal` error, naming the statement, unless every symbol and buffer is in scope,
/// types agree, and each loop and statement keeps the rules of its kind. Whether all threads reach
/// a barrier is left to the interpreter.
void verify(const Kernel& kernel);

}  // namespace anyshape::kernel
