#include "language/stages.h"

#include <algorithm>

#include "base/text.h"
#include "graph/analysis/access.h"
#include "schedule/restructure.h"

namespace anyshape::language {

using sym::Token;
using tensor::Op;
using tensor::Scalar;
using tensor::Value;

namespace {

// The axis of `reader` along which `load` has the smallest stride. Reduction axes are numbered
// after the output axes.
int fastest_axis(const Op& reader, const Scalar& load) {
  for (size_t position = load->indices.size(); position-- > 0;) {
    for (int axis = reader.rank() + static_cast<int>(reader.reduction.size()); axis-- > 0;) {
      const std::string name = axis < reader.rank()
                                   ? tensor::output_axis_name(axis)
                                   : tensor::reduction_axis_name(axis - reader.rank());
      if (sym::depends_on(load->indices[position], name)) return axis;
    }
  }
  return 0;
}

}  // namespace

void Stages::fail(const Token& place, std::string_view reason) const {
  throw sym::TextError(text_, place.text, reason);
}

Value Stages::find(std::string_view name, const Token& place) const {
  const auto found = std::ranges::find(group_.ops, name, &Op::name);
  if (found == group_.ops.end()) {
    fail(place, fmt::format("the kernel uses no tensor '{}'; it has {}", name,
                            join(group_.ops, [](const Op& op) { return op.name; })));
  }
  return static_cast<Value>(found - group_.ops.begin());
}

Value Stages::stage(std::string_view name, const Token& place) const {
  const Value value = find(name, place);
  if (group_[value].kind == tensor::OpKind::input) {
    fail(place, fmt::format("'{}' is a parameter; 'cache_read' makes a copy to schedule", name));
  }
  return value;
}

const Definition& Stages::definition(Value stage) const {
  return definitions_.at(group_[stage].name);
}

bool Stages::restructure(const Directive& directive) {
  if (directive.primitive == Primitive::inline_) {
    inline_stage(directive.tensors[0]);
  } else if (directive.primitive == Primitive::cache_read) {
    cache_read(directive);
  } else if (directive.primitive == Primitive::cache_write) {
    cache_write(directive);
  } else {
    return false;
  }
  return true;
}

void Stages::name_new_stage(Value stage, const Token& name, std::vector<std::string> axes) {
  if (std::ranges::count(group_.ops, name.text, &Op::name) > 0) {
    fail(name, fmt::format("'{}' is already defined", name.text));
  }
  group_[stage].name = name.text;
  definitions_[group_[stage].name] = {name, std::move(axes)};
}

void Stages::inline_stage(const Token& name) {
  const Value value = stage(name.text, name);
  if (value == group_.size() - 1 || group_[value].reducer != tensor::Reducer::none) {
    fail(name, "neither the result nor a reduction can be inlined");
  }
  for (Value user = value + 1; user < group_.size(); ++user) {
    for (const Scalar& load : graph::loads_of(group_[user], value)) {
      if (load->guards.empty() && load->operands.empty()) continue;
      fail(name, fmt::format("'{}' cannot be inlined, since '{}' reads it with 'else' or at an "
                             "index from data",
                             name.text, group_[user].name));
    }
  }
  schedule::inline_stage(group_, value);
}

void Stages::cache_read(const Directive& directive) {
  const Token& source = directive.tensors[0];
  const Value reader = stage(directive.tensors[1].text, directive.tensors[1]);
  const std::vector<Scalar> loads = graph::loads_of(group_[reader], find(source.text, source));
  if (loads.size() != 1) {
    fail(source, fmt::format("'{}' must read '{}' at one index, but does so at {}; define a copy "
                             "and place that with 'compute_at'",
                             group_[reader].name, source.text, loads.size()));
  }
  std::vector<std::string> axes = definition(reader).axis_names;
  if (axes.empty()) fail(directive.tensors[1], "it has no loop in which to keep a copy");
  schedule::cache_read(group_, reader, loads[0], fastest_axis(group_[reader], loads[0]));
  name_new_stage(reader, directive.new_names[0], std::move(axes));
}

void Stages::cache_write(const Directive& directive) {
  const Token& name = directive.tensors[0];
  const Value result = stage(name.text, name);
  if (result != group_.size() - 1) fail(name, "'cache_write' takes the kernel's result");
  name_new_stage(result, directive.new_names[0], definition(result).axis_names);
  schedule::cache_result(group_);
  group_.ops.back().name = name.text;
  definitions_.at(group_.ops.back().name).axis_names.resize(group_[result].rank());
}

}  // namespace anyshape::language
