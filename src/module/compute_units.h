#pragma once

namespace anyshape::module {

/// On a GPU, `threads_symbol` counts compute units. This is the default, typical of a large card,
/// for when there is no device or it does not report its number.
inline constexpr int nominal_compute_units = 128;

}  // namespace anyshape::module
