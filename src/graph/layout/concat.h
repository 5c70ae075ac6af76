#pragma once

#include "tensor/function.h"

namespace anyshape::graph {

/// Eliminates a concat of a few parts that would need a copy, if all its users can load from the
/// parts directly. Also flattens a concat into its only user, if that is a concat along the same
/// axis. Runs after select_algorithms: a contraction cannot load from parts, but the copies that
/// pack its operands can.
void dissolve_concats(tensor::Function& function);

}  // namespace anyshape::graph
