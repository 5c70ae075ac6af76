#pragma once

// What a reduction with several accumulators (see `Schedule::compute_with`) needs besides the loops
// of each. The host is the stage whose loop they share.

#include "lower/reductions.h"
#include "lower/scope.h"

namespace anyshape::lower {

/// Gives the accumulator its identity, before the host's loops. Both cursors are at their starts.
kernel::Block start_accumulator(const Cursor& accumulator, const Cursor& host, const Scope& scope);

/// Brings the sums so far from the earlier maximum's scale to that of the present one, if they have
/// a scale. `host` has just entered the shared loop. `sum` is at the start of an accumulator, or is
/// `host`. Its sums are in its storage, unless `multiply` says how to multiply them.
kernel::Block rescale(const schedule::Schedule& schedule, const Cursor& sum, const Cursor& host,
                      int loop, const Scope& scope,
                      const std::function<kernel::Block(const Element&)>& multiply = {});

}  // namespace anyshape::lower
