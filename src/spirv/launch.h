#pragma once

#include "kernel/kernel.h"
#include "module/arguments.h"
#include "spirv/builder.h"

namespace anyshape::spirv {

module::ArgumentLayout argument_layout(const kernel::Kernel& kernel);

/// The pointer to element `index` of the array of `lanes` × `type` that starts at `address`, which
/// is a pointer or a pair of words.
Id device_element(Builder& builder, Id address, DType type, int lanes, bool is_read_only, Id index);

/// Reads the LaunchHeader and the arguments, each only when it is asked for. All are read as 32-bit
/// words, so that an address or a short scalar needs no capability.
class Launch {
 public:
  Launch(Builder& builder, module::ArgumentLayout layout);

  /// As a pair of words.
  Id address(int position);
  /// As an i64 if it is one, and otherwise as an i32.
  Id scalar(int position);

  Id task();
  /// False in the surplus workgroups that rounding up the grid adds after the last task.
  Id has_task();

  /// A u32 that is 0 at run time, but that no driver can constant-fold.
  Id hidden_zero();

  /// Fills in the IndexFault, unless another thread has. `index` and `extent` are of `type`.
  void report_fault(int site, DType type, Id index, Id extent);

 private:
  Id pushed_word(size_t byte_offset);
  Id pushed_pair(size_t byte_offset);
  Id argument_word(int byte_offset);
  Id argument_pair(int byte_offset);
  Id first_task() { return pushed_word(offsetof(module::LaunchHeader, first_task)); }
  Id workgroup_number();

  Builder& builder_;
  module::ArgumentLayout layout_;
  Id push_constants_ = 0;
};

}  // namespace anyshape::spirv
