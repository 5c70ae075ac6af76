#pragma once

// An interpreter of PTX that checks what a GPU would let pass in silence. It is a test instrument:
// the CUDA driver of tests/runtime/driver_mock runs kernels with it. See launch.h for the checks.

#include <string>

#include "ptx/allocations.h"
#include "ptx/kernel.h"

namespace anyshape::ptx {

/// The decoded kernels of a PTX text, and its global variables.
class Module {
 public:
  /// A directive, an instruction or a modifier that the interpreter does not know is an
  /// `unsupported` error with its line, whether or not it would be reached.
  explicit Module(std::string text);
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;

  /// Null if there is none of that name.
  const Kernel* find_kernel(std::string_view name) const;
  /// The text of a line, counted from 1, with single spaces between its words.
  std::string line(uint32_t number) const;
  Allocations& variables() { return variables_; }

 private:
  std::string text_;
  std::vector<Kernel> kernels_;
  std::vector<std::vector<std::byte>> storage_;
  Allocations variables_;
};

}  // namespace anyshape::ptx
