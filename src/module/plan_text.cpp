#include "module/plan_text.h"

#include "base/error.h"
#include "base/text.h"
#include "sym/text.h"

namespace anyshape::module {
namespace {

std::string list(const std::vector<sym::Expr>& values) {
  return join(values, [](const sym::Expr& value) { return sym::to_string(value); });
}

std::string buffer_text(const Buffer& buffer) {
  const std::string bytes = sym::to_string(buffer.bytes);
  switch (buffer.kind) {
    case BufferKind::input:
      return fmt::format("input {}, {} bytes", buffer.index, bytes);
    case BufferKind::output:
      return fmt::format("output {}, {} bytes", buffer.index, bytes);
    case BufferKind::weight:
      return fmt::format("weight {}, {} bytes", buffer.index, bytes);
    case BufferKind::prepared:
      return fmt::format("prepared {}, {} bytes", buffer.index, bytes);
    case BufferKind::arena:
      break;
  }
  return fmt::format("arena, {} bytes, live {}..{}", bytes, buffer.first_use, buffer.last_use);
}

std::string address_text(const Address& address) {
  if (address.byte_offset == 0) return fmt::format("%{}", address.buffer);
  return fmt::format("%{}[{}]", address.buffer, sym::to_string(address.byte_offset));
}

std::string dispatch_text(const Dispatch& dispatch) {
  std::string text = fmt::format("{} kernel {}({}", dispatch.family, dispatch.kernel,
                                 join(dispatch.addresses, address_text));
  if (!dispatch.scalars.empty()) text += "; " + list(dispatch.scalars);
  text += "), " + sym::to_string(dispatch.tasks) + " tasks";
  if (dispatch.scratch_bytes != 0) text += ", scratch " + sym::to_string(dispatch.scratch_bytes);
  if (dispatch.is_copy) text += ", copy";
  if (!dispatch.origins.empty()) text += "  # " + join(dispatch.origins);
  return text;
}

}  // namespace

std::string to_string(const Plan& plan) {
  std::string text;
  for (const Port& port : plan.inputs) {
    text += fmt::format("input '{}': {}[{}]\n", port.name, short_name(port.type), list(port.shape));
  }
  for (const Port& port : plan.outputs) {
    text +=
        fmt::format("output '{}': {}[{}]\n", port.name, short_name(port.type), list(port.shape));
  }
  for (const Check& check : plan.checks) {
    text += fmt::format("check {} >= 0, else {}: \"{}\"", sym::to_string(check.condition),
                        check.origin, check.message);
    text += check.values.empty() ? "\n" : " with " + list(check.values) + "\n";
  }
  for (size_t i = 0; i < plan.buffers.size(); ++i) {
    text += fmt::format("%{} = {}\n", i, buffer_text(plan.buffers[i]));
  }
  for (size_t i = 0; i < plan.dispatches.size(); ++i) {
    text += fmt::format("{}: {}\n", i, dispatch_text(plan.dispatches[i]));
  }
  return text;
}

}  // namespace anyshape::module
