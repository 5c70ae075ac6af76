#include "target/matrix_target.h"

#include <fmt/core.h>

#include <bit>
#include <charconv>

namespace anyshape::target {
namespace {

constexpr std::string_view prefix = "spirv-matrix";

bool is_power_of_two(int value, int least, int most) {
  return value >= least && value <= most && std::has_single_bit(static_cast<unsigned>(value));
}

}  // namespace

bool is_supported(const MatrixShape& shape) {
  return is_power_of_two(shape.rows, 8, 32) && is_power_of_two(shape.columns, 8, 32) &&
         is_power_of_two(shape.depth, 8, 32) &&
         is_power_of_two(shape.lanes, 4, most_workgroup_threads);
}

Target matrix_target(const MatrixShape& shape) {
  Target target = parse_target("spirv");
  target.name =
      fmt::format("{}-{}x{}x{}-{}", prefix, shape.rows, shape.columns, shape.depth, shape.lanes);
  // So a device that runs both takes this one.
  target.generation = 1;
  return target;
}

std::optional<MatrixShape> matrix_shape(std::string_view name) {
  if (!name.starts_with(prefix)) return std::nullopt;
  MatrixShape shape;
  const char* next = name.data() + prefix.size();
  const char* const end = name.data() + name.size();
  for (int* number : {&shape.rows, &shape.columns, &shape.depth, &shape.lanes}) {
    if (next != end) next = std::from_chars(next + 1, end, *number).ptr;
  }
  if (!is_supported(shape) || matrix_target(shape).name != name) return std::nullopt;
  return shape;
}

}  // namespace anyshape::target
