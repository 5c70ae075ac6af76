#pragma once

#include <cstdint>
#include <string_view>

namespace anyshape::module {

/// The symbol that counts a model's earlier runs, modulo `run_period`, so that each run draws other
/// random numbers. Only the steps of a Plan may read it. To the evaluator it is 0.
inline constexpr std::string_view run_symbol = "run.number";
inline constexpr int64_t run_period = int64_t{1} << 31U;

}  // namespace anyshape::module
