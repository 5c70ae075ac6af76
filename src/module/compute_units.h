#pragma once

namespace anyshape::module {

/// On a GPU, `threads_symbol` counts compute units. This many, a large card's, stand in where no
/// device is at hand or a card does not say.
inline constexpr int nominal_compute_units = 128;

}  // namespace anyshape::module
