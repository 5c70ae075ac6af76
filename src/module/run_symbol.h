#pragma once

#include <cstdint>
#include <string_view>

namespace anyshape::module {

/// The symbol that counts a model's earlier runs, modulo `run_period`, so that each run draws other
/// random numbers. Only the steps of a Plan may read it. To the evaluator it is 0.
inline constexpr std::string_view run_symbol = "run.number";
inline constexpr int64_t run_period = int64_t{1} << 31U;

/// The symbol for random bits that the system gives each run, below `entropy_limit`. It seeds the
/// random operators that have no seed. The same rules hold for it.
inline constexpr std::string_view entropy_symbol = "run.entropy";
inline constexpr int64_t entropy_limit = run_period * run_period;

}  // namespace anyshape::module
