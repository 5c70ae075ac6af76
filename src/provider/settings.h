#pragma once

#include "provider/ort.h"
#include "runtime/load/open.h"

namespace anyshape::provider {

/// From the provider's options, which ONNX Runtime keeps among a session's own. A key or a value
/// that is not known is an error. The builder is the compiler's library beside this one.
runtime::Options options_of(const ort::SessionOptions* session);

}  // namespace anyshape::provider
