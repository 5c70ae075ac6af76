#include "plan/growth.h"

#include <algorithm>

namespace anyshape::plan {

using module::BufferKind;

namespace {

// Whether `dispatch` copies `input` to offset 0 of `output`. That identifies the copy of the past,
// which is the first part of its concat.
bool copies_to_start(const module::Plan& plan, const module::Dispatch& dispatch, int input,
                     int output) {
  const auto is_one_end = [&](const module::Address& address) {
    const module::Buffer& buffer = plan.buffers[address.buffer];
    if (!address.is_written) return buffer.kind == BufferKind::input && buffer.index == input;
    return buffer.kind == BufferKind::output && buffer.index == output && address.first_byte == 0;
  };
  return dispatch.is_copy && std::ranges::all_of(dispatch.addresses, is_one_end);
}

}  // namespace

void add_growths(module::Plan& plan, std::vector<module::Growth> growths) {
  for (const module::Growth& growth : growths) {
    for (size_t i = 0; i < growth.inputs.size(); ++i) {
      for (module::Dispatch& dispatch : plan.dispatches) {
        if (!copies_to_start(plan, dispatch, growth.inputs[i], growth.outputs[i])) continue;
        dispatch.tasks = sym::select(growth.in_place - 1, 0, dispatch.tasks);
        dispatch.copy_reason = "an input is the start of an output, and is not already there";
      }
    }
  }
  plan.growths = std::move(growths);
}

}  // namespace anyshape::plan
