#pragma once

#include <memory>
#include <vector>

#include "native/finalize/code.h"
#include "native/finalize/targets/fragment_layouts.h"

namespace anyshape::native::finalizer {

/// A matrix in memory: lines of adjacent elements, which are its rows or its columns.
struct StoredMatrix {
  Ir start = nullptr;
  Ir line_bytes = nullptr;  ///< From one line to the next: an i32 in workgroup memory, else an i64.
  bool is_row_major = true;
  uint64_t alignment = 1;  ///< Of every line.
};

/// The matrix instructions of a GPU. Operands are passed as i32 words.
class MatrixUnit {
 public:
  explicit MatrixUnit(const target::Target& target) : target_(target) {}
  virtual ~MatrixUnit() = default;

  FragmentLayout layout(MatrixUse use) const { return fragment_layout(target_, use); }
  /// The operands are of `type`: f16 or bf16 with f32 sums, or i8, twice as deep, with i32 sums.
  virtual std::vector<Ir> multiply_add(DType type, const std::vector<Ir>& first,
                                       const std::vector<Ir>& second,
                                       const std::vector<Ir>& sums) const = 0;
  /// Two f32 values as one word.
  virtual Ir round_to_bfloat16(const Code& code, Ir low, Ir high) const;
  /// Loads a matrix of 16-bit elements, or returns nothing if no instruction beats ordinary loads.
  virtual std::vector<Ir> load(MatrixUse /*use*/, const StoredMatrix& /*matrix*/,
                               Ir /*lane*/) const {
    return {};
  }

 private:
  const target::Target& target_;
};

/// Null if `target` has no matrices. The first chooses between the others.
std::unique_ptr<MatrixUnit> make_matrix_unit(const Code& code, const target::Target& target);
std::unique_ptr<MatrixUnit> make_nvidia_matrix_unit(const Code& code, const target::Target& target);
std::unique_ptr<MatrixUnit> make_amd_matrix_unit(const Code& code, const target::Target& target);

/// The address of the element whose place is the sum of `steps` for the set bits of `lane`.
Ir emit_lane_address(const Code& code, const StoredMatrix& matrix,
                     const std::vector<MatrixPlace>& steps, Ir lane, int element_bytes);

}  // namespace anyshape::native::finalizer
