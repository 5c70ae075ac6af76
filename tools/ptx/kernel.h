#pragma once

// A kernel as it is run: decoded once, with every operand resolved to a row of the register file.

#include <array>
#include <bit>
#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

namespace anyshape::ptx {

inline constexpr int warp_lanes = 32;

/// A bit for each lane.
using Mask = uint32_t;
inline constexpr Mask all_lanes = ~Mask{0};

template <typename Body>
void for_each_lane(Mask mask, const Body& body) {
  for (; mask != 0; mask &= mask - 1) body(std::countr_zero(mask));
}

/// 32 bits for each lane of a warp.
struct alignas(64) Row : std::array<uint32_t, warp_lanes> {};

/// A register, a constant or a special register. One of 64 bits has its high halves in the next
/// row, one of 16 bits has junk in its high bits, and a predicate is 0 or 1.
struct Register {
  uint32_t row = 0;
  uint32_t bytes = 0;  ///< 0 if there is no register.

  bool is_wide() const { return bytes == 8; }
};

/// `[base + offset]`
struct Address {
  Register base;
  uint64_t offset = 0;
};

/// Computes all lanes of a result from those of up to four operands, any of which it may be.
using Compute = void (*)(Row* result, const Row* a, const Row* b, const Row* c, const Row* d);

/// What the lanes bring to a shuffle, vote, match or reduction, and what they take from it.
struct Exchange {
  Mask members = 0;
  std::array<std::array<uint64_t, warp_lanes>, 3> operands;
  std::array<uint32_t, warp_lanes> results;
  Mask predicates = 0;
};

class Warp;

struct Instruction {
  enum class Kind : uint8_t {
    compute,     ///< result = compute(operands)
    action,      ///< The lanes that are here run `action`.
    aligned,     ///< All 32 lanes wait for each other here, and then run `action`.
    collective,  ///< The lanes of `members` wait for each other, at any instructions of this
                 ///< opcode.
    barrier,
    branch,
    exit,
  };

  /// What the common instructions do not need. It is kept apart so that they are small.
  struct Details {
    std::string_view opcode;
    std::function<void(Warp&, Mask)> action;
    std::function<void(Warp&, Exchange&)> exchange;
    std::array<Register, 3> operands;  ///< Of the exchange.
    Register members;
    Register predicate;       ///< The second result of the exchange.
    bool is_aligned = false;  ///< Whether all threads must wait at this very barrier instruction.
  };

  Kind kind = Kind::compute;
  bool is_guard_negated = false;
  uint32_t line = 0;
  Register guard;
  Register result;
  std::array<uint32_t, 4> operands{};  ///< Rows.
  Compute compute = nullptr;
  uint32_t target = 0;   ///< The instruction that a branch goes to, or a barrier's number.
  uint32_t details = 0;  ///< An index into Kernel::details.
};

/// A special register, such as `%tid.x`.
struct Special {
  enum Kind { thread, threads, block, blocks, lane, warp, lane_mask };

  Kind kind = thread;
  /// The axis. For a lane mask, bits 0, 1 and 2 select the lanes below, at and above this one.
  int which = 0;
};

struct Kernel {
  std::string_view name;
  std::optional<std::array<uint32_t, 3>> required_threads;
  std::vector<Instruction> instructions;
  std::vector<Instruction::Details> details;

  uint32_t rows = 0;
  std::vector<std::pair<Register, uint64_t>> constants;
  std::vector<std::pair<Register, Special>> specials;

  uint64_t parameter_bytes = 0;
  uint64_t local_bytes = 0;
  uint64_t static_shared_bytes = 0;  ///< Dynamic shared memory follows.

  /// The narrowest store that can reach each space. Races are tracked at that grain, which is exact
  /// because every store then covers whole grains.
  uint32_t shared_grain = 16;
  uint32_t global_grain = 16;
};

}  // namespace anyshape::ptx
