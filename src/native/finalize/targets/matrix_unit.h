#pragma once

#include <memory>
#include <vector>

#include "native/finalize/code.h"
#include "target/target.h"

namespace anyshape::native::finalizer {

/// The rows, the columns and the depth of every matrix unit's product.
inline constexpr int matrix_side = 16;

/// Numbered as SPIR-V's CooperativeMatrixUse.
enum class MatrixUse { first_operand, second_operand, sums };

struct MatrixPlace {
  int row = 0;
  int column = 0;

  auto operator<=>(const MatrixPlace&) const = default;
};

/// Which elements of a matrix a subgroup's lanes hold. Each set bit in the number of the lane, and
/// in that of its component, adds one step to the element's place.
struct FragmentLayout {
  std::vector<MatrixPlace> lane_steps;
  std::vector<MatrixPlace> component_steps;

  int components() const { return 1 << component_steps.size(); }
  MatrixPlace place(int lane, int component) const;
  bool operator==(const FragmentLayout&) const = default;
};

/// A matrix in memory: lines of adjacent elements, which are its rows or its columns.
struct StoredMatrix {
  Ir start = nullptr;
  Ir line_bytes = nullptr;  ///< From one line to the next: an i32 in workgroup memory, else an i64.
  bool is_row_major = true;
  uint64_t alignment = 1;  ///< Of every line.
};

/// The matrix instructions of a GPU. Float16 components are passed in pairs, as i32 words.
class MatrixUnit {
 public:
  virtual ~MatrixUnit() = default;

  virtual FragmentLayout layout(MatrixUse use) const = 0;
  virtual std::vector<Ir> multiply_add(const std::vector<Ir>& first, const std::vector<Ir>& second,
                                       const std::vector<Ir>& sums) const = 0;
  /// Loads a float16 matrix, or returns nothing if no instruction beats ordinary loads.
  virtual std::vector<Ir> load(MatrixUse /*use*/, const StoredMatrix& /*matrix*/,
                               Ir /*lane*/) const {
    return {};
  }
};

/// Null if `target` has no matrices. The first chooses between the others.
std::unique_ptr<MatrixUnit> make_matrix_unit(const Code& code, const target::Target& target);
std::unique_ptr<MatrixUnit> make_nvidia_matrix_unit(const Code& code);
std::unique_ptr<MatrixUnit> make_amd_matrix_unit(const Code& code, int lanes);

/// The address of the element whose place is the sum of `steps` for the set bits of `lane`.
Ir emit_lane_address(const Code& code, const StoredMatrix& matrix,
                     const std::vector<MatrixPlace>& steps, Ir lane, int element_bytes);

}  // namespace anyshape::native::finalizer
