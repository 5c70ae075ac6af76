#pragma once

namespace anyshape {

/// The release, as "0.1.0".
const char* version();

}  // namespace anyshape
