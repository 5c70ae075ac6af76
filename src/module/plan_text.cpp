#include "module/plan_text.h"

#include <array>

#include "base/error.h"
#include "base/printable.h"
#include "base/text.h"
#include "module/host_routines.h"
#include "sym/text.h"

namespace anyshape::module {
namespace {

std::string list(const std::vector<sym::Expr>& values) {
  return join(values, [](const sym::Expr& value) { return sym::to_string(value); });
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
  if (!dispatch.copy_reason.empty()) text += " (" + dispatch.copy_reason + ")";
  if (!dispatch.origins.empty()) text += "  # " + join(dispatch.origins);
  return printable(text);
}

std::string check_text(const Check& check) {
  return fmt::format("check {} >= 0, else {}: \"{}\"{}", sym::to_string(check.condition),
                     printable(check.origin), printable(check.message),
                     check.values.empty() ? "" : " with " + list(check.values));
}

std::string segment_text(const Plan& plan, size_t first, size_t end, const std::string& indent) {
  std::string text;
  for (size_t i = first; i < end; ++i) {
    text += fmt::format("{}{}: {}\n", indent, i, dispatch_text(plan.dispatches[i]));
  }
  return text;
}

std::string steps_text(const Plan& plan, const std::vector<Step>& steps, const std::string& indent);

std::string step_text(const Plan& plan, const Step& step, const std::string& indent) {
  const std::string to = join(step.to, address_text);
  const std::string from = join(step.from, address_text);
  const auto value = [&](size_t i) { return sym::to_string(step.values[i]); };
  const auto block = [&](size_t i) {
    return "{\n" + steps_text(plan, step.blocks[i], indent + "  ") + indent + "}";
  };
  switch (step.kind) {
    case StepKind::allocate:
      return fmt::format("allocate {}, {} bytes", to, value(0));
    case StepKind::grow:
      return fmt::format("grow {} from {} to {} bytes", to, value(1), value(0));
    case StepKind::release:
      return "release " + from;
    case StepKind::move:
      return fmt::format("move {} <- {}", to, from);
    case StepKind::transfer:
      return fmt::format("transfer {} <- {}, {} bytes", to, from, value(0));
    case StepKind::read:
      return fmt::format("read {} <- {}", list(step.symbols), from);
    case StepKind::assign:
      return fmt::format("assign {} <- {}", list(step.symbols), list(step.values));
    case StepKind::branch:
      return fmt::format("if {} >= 0 {} else {}", value(0), block(0), block(1));
    case StepKind::loop:
      return fmt::format("loop {} < {}{} {}{}", list(step.symbols), value(0),
                         to.empty() ? "" : " writing " + to, block(0),
                         step.values[1] == 0 ? "" : " while " + value(1) + " >= 0");
    case StepKind::host_call:
      return fmt::format("host_call {} <- {}({}; {})", to,
                         host_routine_names.at(step.values[0].offset()), from,
                         list({step.values.begin() + 1, step.values.end()}));
    case StepKind::run:
    case StepKind::check:
      break;
  }
  return check_text(step.check);
}

std::string steps_text(const Plan& plan, const std::vector<Step>& steps,
                       const std::string& indent) {
  std::string text;
  for (const Step& step : steps) {
    text += step.kind == StepKind::run ? segment_text(plan, step.first, step.end, indent)
                                       : indent + step_text(plan, step, indent) + "\n";
  }
  return text;
}

}  // namespace

std::string to_string(const Buffer& buffer) {
  constexpr std::array kinds{"input", "output", "weight", "prepared", "arena", "pooled"};
  constexpr std::array spaces{"", " in device memory", " in workgroup memory",
                              " in private memory"};
  const bool has_index = buffer.kind != BufferKind::arena && buffer.kind != BufferKind::pooled;
  return fmt::format("{}{}, {} bytes{}", kinds.at(static_cast<size_t>(buffer.kind)),
                     has_index ? fmt::format(" {}", buffer.index) : "",
                     sym::to_string(buffer.bytes), spaces.at(static_cast<size_t>(buffer.space)));
}

std::string to_string(const Plan& plan) {
  std::string text;
  for (const Port& port : plan.inputs) {
    text += fmt::format("input '{}': {}[{}]\n", printable(port.name), short_name(port.type),
                        list(port.shape));
  }
  for (const Port& port : plan.outputs) {
    text += fmt::format("output '{}': {}[{}]\n", printable(port.name), short_name(port.type),
                        list(port.shape));
  }
  for (const Growth& growth : plan.growths) {
    for (size_t i = 0; i < growth.inputs.size(); ++i) {
      text += fmt::format("input '{}' grows into '{}' on axis {} if {}\n",
                          printable(plan.inputs[growth.inputs[i]].name),
                          printable(plan.outputs[growth.outputs[i]].name), growth.axis,
                          sym::to_string(growth.in_place));
    }
  }
  for (const Check& check : plan.checks) text += check_text(check) + "\n";
  for (size_t i = 0; i < plan.buffers.size(); ++i) {
    const Buffer& buffer = plan.buffers[i];
    text += fmt::format("%{} = {}", i, to_string(buffer));
    if (buffer.kind == BufferKind::arena) {
      text += fmt::format(", live {}..{}", buffer.first_use, buffer.last_use);
    }
    text += "\n";
  }
  return text + (plan.steps.empty() ? segment_text(plan, 0, plan.dispatches.size(), "")
                                    : steps_text(plan, plan.steps, ""));
}

}  // namespace anyshape::module
