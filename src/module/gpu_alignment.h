#pragma once

namespace anyshape::module {

/// On a GPU, every buffer of a Plan but a pooled one starts at a multiple of this many bytes, so
/// that kernels can move vectors. A caller's tensor that does not is copied.
inline constexpr int gpu_alignment = 16;

}  // namespace anyshape::module
