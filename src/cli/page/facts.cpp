#include "cli/page/facts.h"

#include <algorithm>
#include <array>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "runtime/memory/arena.h"
#include "sym/estimate.h"
#include "sym/text.h"
#include "tensor/strides.h"
#include "tensor/text/text.h"

namespace anyshape::cli {
namespace {

using module::BufferKind;
using module::Step;
using module::StepKind;

std::optional<int64_t> value_of(const sym::Expr& expr, const sym::Values& values) {
  bool is_known = true;
  sym::for_each_symbol(
      expr, [&](const sym::Atom& symbol) { is_known = is_known && values.contains(symbol->name); });
  try {
    return is_known ? std::optional(sym::evaluate(expr, values)) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;  // Work that is skipped at these sizes may divide by an extent that is 0.
  }
}

int64_t estimated_bytes(const sym::Expr& bytes, sym::Values values) {
  sym::for_each_symbol(bytes, [&](const sym::Atom& symbol) {
    const double middling = sym::estimate(sym::symbol(symbol->name, symbol->range));
    values.try_emplace(symbol->name, static_cast<int64_t>(middling));
  });
  // The planner adds these up.
  return std::clamp<int64_t>(value_of(bytes, values).value_or(0), 0, int64_t{1} << 44U);
}

Json formulas(const std::vector<sym::Expr>& exprs) {
  return Json::array(exprs, [](const sym::Expr& expr) { return sym::to_string(expr); });
}

std::vector<Step> steps_of(const module::Plan& plan) {
  if (!plan.steps.empty()) return plan.steps;
  return {{StepKind::run, 0, static_cast<int>(plan.dispatches.size())}};
}

Json block_json(const std::vector<Step>& block) {
  static constexpr std::array kinds{"run",  "allocate", "grow",  "release", "move", "transfer",
                                    "read", "assign",   "check", "branch",  "loop"};
  static_assert(kinds.size() == static_cast<size_t>(StepKind::loop) + 1);
  return Json::array(block, [](const Step& step) {
    return Json::object({{"kind", kinds.at(static_cast<size_t>(step.kind))},
                         {"origin", step.check.origin},
                         {"first", step.first},
                         {"end", step.end},
                         {"to", Json::array(step.to, &module::Address::buffer)},
                         {"from", Json::array(step.from, &module::Address::buffer)},
                         {"symbols", formulas(step.symbols)},
                         {"values", formulas(step.values)},
                         {"blocks", Json::array(step.blocks, block_json)}});
  });
}

// Gives the planner the buffers in the order that runtime::Segment does, and so gets its placement.
Json arena_json(const module::Plan& plan, const Step& segment, const sym::Values& values) {
  std::vector<int> numbers;
  std::set<int> seen;
  std::vector<runtime::Lifetime> lifetimes;
  std::vector<int64_t> sizes;
  bool is_estimate = false;
  for (int dispatch = segment.first; dispatch < segment.end; ++dispatch) {
    for (const module::Address& address : plan.dispatches[dispatch].addresses) {
      const module::Buffer& buffer = plan.buffers[address.buffer];
      if (buffer.kind != BufferKind::arena || !seen.insert(address.buffer).second) continue;
      numbers.push_back(address.buffer);
      lifetimes.push_back({buffer.first_use, buffer.last_use});
      sizes.push_back(estimated_bytes(buffer.bytes, values));
      is_estimate = is_estimate || !value_of(buffer.bytes, values);
    }
  }
  const runtime::ArenaPlanner::Placement placement = runtime::ArenaPlanner(lifetimes).place(sizes);
  Json blocks = Json::array();
  for (size_t i = 0; i < numbers.size(); ++i) {
    blocks.append(Json::object({{"buffer", numbers[i]},
                                {"first", lifetimes[i].first},
                                {"last", lifetimes[i].last},
                                {"offset", placement.offsets[i]},
                                {"bytes", sizes[i]}}));
  }
  return Json::object(
      {{"bytes", placement.bytes}, {"is_estimate", is_estimate}, {"blocks", std::move(blocks)}});
}

void add_arenas(const module::Plan& plan, const std::vector<Step>& steps, const sym::Values& values,
                Json& arenas) {
  for (const Step& step : steps) {
    if (step.kind == StepKind::run) arenas.append(arena_json(plan, step, values));
    for (const std::vector<Step>& block : step.blocks) add_arenas(plan, block, values, arenas);
  }
}

std::string layout_name(const tensor::Shape& shape, const tensor::Shape& strides) {
  const auto is_packed = [&](const tensor::AxisOrder& order) {
    return tensor::same_strides(shape, strides, tensor::packed_strides(shape, order));
  };
  tensor::AxisOrder order = tensor::row_major_order(static_cast<int>(shape.size()));
  if (is_packed(order)) return "row-major";
  if (order.size() >= 4) {
    std::rotate(order.begin() + 1, order.begin() + 2, order.end());
    if (is_packed(order)) return "channels last";
  }
  order = tensor::axis_order(shape, strides);
  return is_packed(order) ? "axis order " + sizes_text(order) : "strided";
}

Json tensor_facts(const tensor::Op& op, int buffer, const sym::Values& values) {
  const tensor::Shape strides = tensor::strides_of(op);
  const auto size_of_axis = [&](const sym::Expr& extent) { return value_of(extent, values); };
  return Json::object({{"buffer", buffer},
                       {"type", short_name(op.type)},
                       {"shape", formulas(op.shape)},
                       {"sizes", Json::array(op.shape, size_of_axis)},
                       {"strides", formulas(strides)},
                       {"layout", layout_name(op.shape, strides)}});
}

}  // namespace

Json buffer_facts(const module::Plan& plan, const sym::Values& values) {
  static constexpr std::array kinds{"input", "output", "weight", "prepared", "arena", "pooled"};
  return Json::array(plan.buffers, [&](const module::Buffer& buffer) {
    return Json::object({{"kind", kinds.at(static_cast<size_t>(buffer.kind))},
                         {"index", buffer.index},
                         {"bytes", value_of(buffer.bytes, values)}});
  });
}

Json work_facts(const module::Plan& plan, const sym::Values& values) {
  return Json::array(plan.dispatches, [&](const module::Dispatch& dispatch) {
    std::set<int> reads;
    std::set<int> writes;
    for (const module::Address& address : dispatch.addresses) {
      (address.is_written ? writes : reads).insert(address.buffer);
    }
    return Json::object(
        {{"reads", Json::array(reads)},
         {"writes", Json::array(writes)},
         {"tasks", value_of(dispatch.tasks, values)},
         {"operations", value_of(dispatch.operations, values)},
         {"bytes", value_of(dispatch.bytes_read + dispatch.bytes_written, values)}});
  });
}

Json step_facts(const module::Plan& plan) { return block_json(steps_of(plan)); }

Json arena_facts(const module::Plan& plan, const sym::Values& values) {
  Json arenas = Json::array();
  add_arenas(plan, steps_of(plan), values, arenas);
  return arenas;
}

Json group_facts(std::span<const plan::PlacedGroup> groups, const sym::Values& values) {
  return Json::array(groups, [&](const plan::PlacedGroup& group) {
    Json inputs = Json::array();
    const int* buffer = group.buffers.data();
    for (const tensor::Value input : group.function.inputs()) {
      inputs.append(tensor_facts(group.function[input], *buffer++, values));
    }
    // The page lists the nodes apart.
    tensor::Function bare{group.function.ops};
    for (tensor::Op& op : bare.ops) op.origins.clear();
    return Json::object(
        {{"first", group.first_dispatch},
         {"end", group.end_dispatch},
         {"inputs", std::move(inputs)},
         {"result", tensor_facts(group.function.ops.back(), group.buffers.back(), values)},
         {"text", tensor::to_string(bare)}});
  });
}

}  // namespace anyshape::cli
