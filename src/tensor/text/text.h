#pragma once

// The text form of Tensor IR. Whatever has its default is left out.
//
//   symbol n in [1, 512]
//   %0 = input "x" f32[n, 2]
//   %1 = constant f32[2, 2] {1.0, 2.0, 3.0, 4.0}
//   %2 = compute f32[n, 2] sum[2] %0[i0, r0] * %1[r0, i1] from "node '/MatMul' (MatMul)"
//   %3 = compute f32[n, 2] strides[2, 1] vector_axis 1 fused_into %4 exp(%2[i0, i1])
//   %4 = compute f32[n, 2] strides[2, 1] %3[i0, i1] + 1.0
//   %4 = compute f32[n] max[n] needs[i0 + 1] …     with `reduction_bound`
//   %5 = view f32[2, n] %4[i1, i0]
//   %6 = concat f32[2*n, 2] axis 0 %0, %4
//   %7 = reshape f32[2*n] %5                       and likewise contiguous and alias
//   %8 = compute f32[2, n] %5[i0, i1] reason "…"   with `copy_reason`
//   check n < 513 "node '/Slice' (Slice)": "the length {} is too great", n
//   site 0 "node '/Gather' (Gather)"
//   output "y" = %7
//
// After fusion, with the kinds and roles of tensor/groups.h:
//
//   %1 = compute f32[m] fused_into %2 role reduction sum[n] %0[r0, i0]
//   %2 = compute f32[m] group stencil role epilogue %1[i0] * 0.5
//
// Operations that write, or depend on order:
//
//   %1 = alloc f32[n, 2] memory_space device %0    the space and the operand are optional
//   %3 = insert f32[n, 2] %1, %2 at[k, 0]
//   %5 = scatter f32[n, 2] axis 0 sum %3, %4, %2   the reducer is optional
//   %6 = scan f32[n, 2] axis 0 sum %5
//   %7 = sort i64[k, 2] axis 0 descending %6
//
// Statements. Each region numbers its values from 0.
//
//   %2 = read_dim binds[k, j in [-inf, inf]] %1
//   %3 = check j >= 0 "it is {}", j
//   %4 = define binds[h] as[j + 1]
//   %5 = loop binds[iteration] limit h with(%0) {
//     %0 = input "carried" binds[m] f32[m]
//     %1 = concat f32[2*m] axis 0 %0, %0
//     output "next" = %1
//   } while m < 100                                optional
//   %6 = result binds[p] f32[p] %5
//   %7 = if p >= 1 with(%6) { … } else { … }
//
// tensor/text/scalar_text.h has the form of a compute's body.

#include <string>
#include <string_view>

#include "tensor/function.h"

namespace anyshape::tensor {

/// A constant of more than 16 elements is printed as `{...}`.
std::string to_string(const Function& function);

std::string_view kind_name(OpKind kind);
/// Empty for a value that is no memory space.
std::string_view space_name(MemorySpace space);

}  // namespace anyshape::tensor
