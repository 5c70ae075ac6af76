#pragma once

// The text form of Kernel IR: buffers, then scalars, then one statement a line.
//
//   kernel sums(in: f32, out: f32; h, w in [1, inf]) {
//     for y in (h + 3)/4 task {                  or serial (no word), unrolled, vector
//       let rows = min(h - 4*y, 4)
//       let start in [0, 99] := starts[y]      from data
//       allocate t: f32[4]
//       for x in w {
//         prefetch in[x + 64]
//         t[0] += in[4*w*y + x] if x < w - 1     or =, *=, min=, max=
//       }
//       if rows >= 4 {
//       } else {
//       }
//     }
//   }
//
// A kernel for a GPU has more:
//
//   kernel sums(in: device f32; w) threads 64 {
//     allocate row: workgroup f32[w]
//     for t in 64 thread {
//     }
//     barrier
//     reduce sum t[4]                            or subgroup_reduce; product, min, max
//     allocate a: workgroup u32[1280] matrices 16, 16 strides 40, 1
//     allocate sums: f32[4] matrices 16, 16
//     for t in 64 thread {
//       matrix sums[0] += a[320*subgroup] * a[0]
//     }
//   }
//
// tensor/text/scalar_text.h has the form of a stored value.

#include <string>
#include <string_view>

#include "kernel/kernel.h"

namespace anyshape::kernel {

/// Kernels with equal text are equivalent, so it can serve as a key. Buffers whose names clash get
/// suffixes.
std::string to_string(const Kernel& kernel);

std::string_view kind_name(LoopKind kind);

}  // namespace anyshape::kernel
