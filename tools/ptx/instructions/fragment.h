#pragma once

#include "ptx/decoder.h"

namespace anyshape::ptx {

/// A matrix that is spread over the registers of a warp.
struct Fragment {
  static constexpr int most_elements = 1024;

  Type type;
  int rows = 0;
  int columns = 0;
  std::vector<Register> registers;
  /// For each lane, each of its registers and each element from the low bits up: the element's
  /// index in the row-major matrix.
  std::vector<uint16_t> places;

  int per_register() const { return 32 / type.bits; }
  int per_lane() const { return per_register() * static_cast<int>(registers.size()); }

  /// Both take a row-major matrix. Writing rounds floats, and wraps integers.
  void read(const Warp& warp, double* matrix) const;
  void write(Warp& warp, const double* matrix) const;
};

enum class Role { a, b, accumulator };

struct Shape {
  int m = 0;
  int n = 0;
  int k = 0;
};

/// An operand of `mma`, in the layout of the PTX ISA's "Matrix Fragments" sections.
Fragment mma_fragment(Decoder& decoder, Role role, Shape shape, Type type,
                      std::vector<Register> registers);

/// An operand of `wmma`. PTX leaves its layout unspecified; here the lanes hold the elements in
/// row-major order, and again from the start if they have room for more.
Fragment wmma_fragment(Decoder& decoder, Role role, Shape shape, Type type,
                       std::vector<Register> registers);

}  // namespace anyshape::ptx
