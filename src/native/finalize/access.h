#pragma once

#include <optional>

#include "native/finalize/types.h"

namespace anyshape::native::finalizer {

/// What the memory operands of a load or store say. The alignment is 0 if they give none.
bool is_volatile(const Operation& access);
uint32_t alignment_of(const Code& code, const Operation& access);

/// `alignment` is what the instruction promises of the pointer, or 0.
Parts emit_load(const Code& code, const Value& pointer, bool is_volatile, uint32_t alignment = 0);
void emit_store(const Code& code, const Value& pointer, const Parts& parts, bool is_volatile,
                uint32_t alignment = 0);

/// OpAccessChain and its relatives.
Value emit_access_chain(const Code& code, Types& types, const Operation& chain);
/// OpArrayLength, of a buffer that has `buffer_bytes`.
Ir emit_array_length(const Code& code, const Operation& operation);

/// Gives nothing if `operation` is not a supported atomic instruction.
std::optional<Parts> emit_atomic(const Code& code, TargetHooks& hooks, const Operation& operation);
/// OpControlBarrier and OpMemoryBarrier.
void emit_barrier(TargetHooks& hooks, const Operation& barrier);

}  // namespace anyshape::native::finalizer
