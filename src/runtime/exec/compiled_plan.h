#pragma once

#include <span>
#include <vector>

#include "runtime/exec/segment.h"

namespace anyshape::runtime {

/// A Plan's steps, with their expressions compiled. Any number of runs may follow it at once.
struct Script {
  struct Line {
    const module::Step* step = nullptr;
    Formulas formulas;
    Formulas::Slots values;
    Tape::Slot to_offset = 0;
    Tape::Slot from_offset = 0;
    Formulas::CheckSlots check;
    std::vector<int> symbols;  ///< The positions of those that it binds.
    size_t segment = 0;
    std::vector<std::vector<Line>> blocks;
  };

  std::vector<Line> lines;
  std::vector<Segment> segments;
};

/// The arguments must outlive the result, and the Plan must have been verified.
Script compile_steps(const module::Plan& plan, std::span<const module::KernelEntry> kernels,
                     const Symbols& symbols);

}  // namespace anyshape::runtime
