#pragma once

// A Plan as the page's scripts read it. `values` has the symbols that are known before a run
// starts, and a number that depends on any other is null.

#include <span>

#include "cli/json.h"
#include "module/plan.h"
#include "plan/placed_group.h"

namespace anyshape::cli {

/// Each buffer's kind and size.
Json buffer_facts(const module::Plan& plan, const sym::Values& values);

/// What each dispatch does, and the buffers that it reads and writes.
Json work_facts(const module::Plan& plan, const sym::Values& values);

/// The tree of steps. A flat Plan has one, which runs all dispatches.
Json step_facts(const module::Plan& plan);

/// For each segment, the places that a run gives its arena buffers. Sizes from data are estimated.
Json arena_facts(const module::Plan& plan, const sym::Values& values);

/// Each group's dispatches and Tensor IR, and the shape and layout of its inputs and its result.
Json group_facts(std::span<const plan::PlacedGroup> groups, const sym::Values& values);

}  // namespace anyshape::cli
