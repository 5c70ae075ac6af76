#pragma once

#include <optional>

#include "schedule/family.h"
#include "target/target.h"

namespace anyshape::schedule::cpu {

/// Schedules a group by the first family below that accepts it.
Scheduled schedule_group(tensor::Function group, const target::Target& target);

/// A product that decodes narrow weights to float32, as one kernel for few rows and one for many.
/// `schedule_group` gives only the first, which is right for any number.
std::optional<Parts> schedule_decoding(const tensor::Function& group, const target::Target& target);

/// The input transforms of a Winograd convolution, or its products and output, or all of it.
std::optional<Scheduled> schedule_winograd(const tensor::Function& group,
                                           const target::Target& target);
/// Batched contractions that pack their own panels, a few rows at a time.
std::optional<Scheduled> schedule_chain(tensor::Function group, const target::Target& target);
/// A convolution and the layers before it, a strip of image rows at a time.
std::optional<Scheduled> schedule_strips(tensor::Function group, const target::Target& target);
/// A matrix product or convolution on panels, with its epilogue, and any stage that decodes them.
std::optional<Scheduled> schedule_contraction(tensor::Function group, const target::Target& target);
/// A reduction with vectors along an output axis: pooling, depthwise convolution, column sums.
std::optional<Scheduled> schedule_stencil(tensor::Function group, const target::Target& target);
/// Any group: maps, and stages that share rows, such as softmax and the norms.
Scheduled schedule_rows(tensor::Function group, const target::Target& target);

}  // namespace anyshape::schedule::cpu
