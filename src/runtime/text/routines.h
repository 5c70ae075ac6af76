#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "module/host_routines.h"
#include "runtime/text/state.h"

namespace anyshape::runtime {

/// The memory may lie at any address.
struct HostCall {
  module::HostRoutine routine{};
  std::vector<int64_t> arguments;
  std::vector<std::span<const std::byte>> operands;
  std::span<std::byte> result;
};

void perform(const HostCall& call, TextRun& run);

}  // namespace anyshape::runtime
