#pragma once

#include <span>
#include <vector>

#include "runtime/exec/segment.h"

namespace anyshape::runtime {

/// A Plan's steps, with their expressions compiled. Any number of runs may follow it at once.
struct CompiledPlan {
  struct Instruction {
    const module::Step* step = nullptr;
    Formulas formulas;
    Formulas::Slots values;
    Bytecode::Slot to_offset = 0;
    Bytecode::Slot from_offset = 0;
    /// For a host call, the first and the end byte of each operand, and then of the result.
    Formulas::Slots ranges;
    Formulas::CheckSlots check;
    std::vector<int> symbols;  ///< The positions of those that it binds.
    size_t segment = 0;
    std::vector<std::vector<Instruction>> blocks;
  };

  std::vector<Instruction> instructions;
  std::vector<Segment> segments;
};

/// The arguments must outlive the result, and the Plan must have been verified.
CompiledPlan compile_steps(const module::Plan& plan, std::span<const module::KernelEntry> kernels,
                           const Symbols& symbols);

}  // namespace anyshape::runtime
