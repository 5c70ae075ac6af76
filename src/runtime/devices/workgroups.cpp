#include "runtime/devices/workgroups.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"

namespace anyshape::runtime {

void require_at_most(const Launch& launch, int64_t needed, int64_t most, std::string_view what,
                     std::string_view device) {
  if (needed <= most) return;
  fail(ErrorCode::unsupported, "{}: at these sizes it needs {} {}, but {} allows {}", launch.origin,
       needed, what, device, most);
}

void require_32_bit_indices(const Launch& launch, std::string_view device) {
  require_at_most(launch, launch.work.tasks, INT32_MAX, "workgroups", device);
  // The last workgroup counts a little past the end.
  constexpr int64_t most_tensor_bytes = INT32_MAX - UINT16_MAX;
  for (const Access& access : launch.accesses) {
    require_at_most(launch, static_cast<int64_t>(access.end - access.begin), most_tensor_bytes,
                    "bytes in one tensor", device);
  }
}

void WorkgroupKernel::write_block(std::span<std::byte, module::most_push_constant_bytes> block,
                                  const module::LaunchHeader& header,
                                  std::span<const std::byte> given, uint64_t spilled) const {
  std::ranges::fill(block, std::byte{});
  std::memcpy(block.data(), &header, sizeof header);
  std::ranges::copy(
      spills(arguments) ? std::as_bytes(std::span(&spilled, 1)) : given.first(arguments.bytes),
      block.begin() + sizeof header);
}

void WorkgroupKernel::require_block_of(const Launch& launch) const {
  const size_t given = launch.grid ? launch.arguments.size() : module::most_push_constant_bytes;
  if (argument_bytes() <= given && (launch.grid || buffers.empty())) return;
  fail(ErrorCode::invalid_model,
       "the code of the kernel '{}' takes other arguments than it is given", symbol);
}

std::vector<WorkgroupKernel> workgroup_kernels(const module::Program& program) {
  const std::vector<module::FinalizedKernel> described =
      module::read_finalized_kernels(program.image);
  std::vector<WorkgroupKernel> kernels;
  kernels.reserve(program.kernels.size());
  for (const module::KernelEntry& entry : program.kernels) {
    const auto found = std::ranges::find(described, entry.symbol, &module::FinalizedKernel::symbol);
    if (found == described.end() || std::ranges::count(found->threads, 0) > 0) {
      fail(ErrorCode::invalid_model, "the code image lacks the kernel '{}'", entry.symbol);
    }
    kernels.push_back({*found, entry.arguments});
  }
  return kernels;
}

}  // namespace anyshape::runtime
