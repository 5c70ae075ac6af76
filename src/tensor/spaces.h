#pragma once

// Memory space inference: the one rule by which every level of the compiler places a tensor.

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "tensor/function.h"

namespace anyshape::tensor {

/// What is known about a tensor's memory space at the place where it is made.
struct SpaceSite {
  std::optional<MemorySpace> explicit_space;
  /// Absent under must-infer-memory-space.
  std::optional<MemorySpace> default_space;
  /// Where a compute's loops are tied to one space, it inherits no other. A copy from any other
  /// space is then a staging copy, which takes its explicit space or the default.
  std::optional<MemorySpace> compute_space;
};

using SpaceOf = std::function<std::optional<MemorySpace>(Value)>;

/// The space of `value`: its explicit one, else that of the tensor which it copies or views, else
/// the default, else nothing. `space_of` gives the space of an earlier value.
std::optional<MemorySpace> infer_space(const Function& function, Value value, const SpaceSite& site,
                                       const SpaceOf& space_of);

/// The error message for a tensor to which `infer_space` gives nothing.
std::string uninferred_space(std::string_view tensor);

/// The tensor that `value` copies, views or writes into, or −1. A compute counts if its body is one
/// load at indices that do not come from data.
Value space_source(const Function& function, Value value);

/// The inverse of `space_name`.
std::optional<MemorySpace> space_named(std::string_view name);

}  // namespace anyshape::tensor
