#pragma once

// A reduction with several accumulators: the stages that `Schedule::compute_with` has put into one
// loop, and how the sums among them follow a maximum that is still rising.

#include <vector>

#include "schedule/schedule.h"

namespace anyshape::schedule {

/// The stages that are further accumulators of the reduction `host`, in their order.
std::vector<tensor::Value> accumulators_of(const Schedule& schedule, tensor::Value host);

/// For `host` or one of its accumulators, whose terms are multiples of exp(x − shift) with
/// shift = max(m, constant) and m a running maximum: that shift, in the axes of `stage`. Null if
/// the terms depend on no running value. Throws if they depend on one in any other way.
tensor::Scalar running_shift(const Schedule& schedule, tensor::Value host, tensor::Value stage);

/// Throws unless `stage` is no accumulator of another, or may be one.
void verify_compute_with(const Schedule& schedule, tensor::Value stage);
/// Whether `reader` comes after the loop in which the accumulator `stage` gets its value, and while
/// that is still in memory.
bool reads_after_loop(const Schedule& schedule, tensor::Value reader, tensor::Value stage);

/// Whether `factor` is a constant in (0, 1]. An exponent x − m may be multiplied by such a scale,
/// which then belongs to the shift too.
bool is_shrinking_scale(const tensor::Scalar& factor);

}  // namespace anyshape::schedule
