#pragma once

#include <optional>
#include <span>

#include "native/finalize/value.h"

namespace anyshape::native::finalizer {

/// A constant, or an instruction whose result depends on its operands alone. Gives nothing if it is
/// not supported. What SPIR-V leaves undefined gives some value, and never traps.
std::optional<Parts> emit_operation(const Code& code, const Operation& operation);

/// Gives `emit` the f16 operands of `operation` as f32, and rounds its f16 results.
std::optional<Parts> with_float16_widened(
    const Code& code, Operation operation,
    const std::function<std::optional<Parts>(const Operation&)>& emit);

/// A number of one or two words.
uint64_t literal_bits(std::span<const uint32_t> words);

}  // namespace anyshape::native::finalizer
