#pragma once

#include <cstddef>
#include <cstdint>

#include "base/bytes.h"
#include "base/error.h"

extern "C" {
/// Ends the process at a finding: an `internal` error, an exception that is no Error, or a hang.
int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);
/// libFuzzer's own mutator. A program that only replays has none, and never mutates.
[[gnu::weak]] size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);
}

namespace anyshape::fuzz {

/// Each target defines this. It may refuse `input` with any Error but an `internal` one.
void read(const Bytes& input);

/// Whether `action` ends without a refusal.
template <typename Action>
bool accepts(const Action& action) {
  try {
    action();
    return true;
  } catch (const Error& error) {
    if (error.code() == ErrorCode::internal) throw;
    return false;
  }
}

}  // namespace anyshape::fuzz
