// Operators that ask for a shape, or give the same elements another one.

#include <algorithm>

#include "onnx/control/control_flow.h"
#include "onnx/operators/common.h"
#include "onnx/operators/tensor/permute.h"

namespace anyshape::onnx {
namespace {

void shape_of(Node& node) {
  const Tensor x = node.input(0);
  const auto position = [&](int64_t axis) {
    return static_cast<int>(std::clamp<int64_t>(axis < 0 ? axis + x.rank() : axis, 0, x.rank()));
  };
  const int start = position(node.integer("start", 0));
  const int end = std::max(start, position(node.integer("end", x.rank())));
  node.produce(integer_tensor(node, {end - start}, part(x.shape, start, end)));
}

void size_of_tensor(Node& node) {
  node.produce(integer_tensor(node, {}, {sym::product(node.input(0).shape)}));
}

void identity(Node& node) { node.produce_operand(node.operand(0)); }

/// The extent that a Reshape's `target` ≥ 0 at `axis` stands for, where 0 copies the input's.
Expr copied_extent(Node& node, const Expr& target, const Shape& input, size_t axis) {
  if (target == 0) {
    if (axis >= input.size())
      invalid("its shape copies axis {} of a rank of {}", axis, input.size());
    return input[axis];
  }
  // If the input's extent is 0 whenever the target is, both readings agree.
  const bool agrees = axis < input.size() && sym::exact_div(input[axis], target).has_value();
  if (target.is_constant() || agrees) return target;
  if (axis < input.size() && node.facts.is_local(target) &&
      node.facts.holds(target - 1) != sym::Answer::yes) {
    return node.builder.name_size(sym::select(target - 1, target, input[axis]), any_size);
  }
  const Reason reason{"its new shape has a size of {} on axis {}",
                      {target, static_cast<int64_t>(axis)}};
  if (axis >= input.size()) node.facts.require(target - 1, reason);
  return node.expect(target - 1, -1 - static_cast<int>(axis), reason) ? target : input[axis];
}

Shape without_zeros(Node& node, const Shape& shape) {
  Shape kept;
  for (const Expr& extent : shape) {
    if (node.facts.holds(-extent) != sym::Answer::yes) kept.push_back(extent);
  }
  return kept;
}

/// What the extent −1 stands for beside the extents `others`, where `inferred` of them are −1.
Expr inferred_extent(Node& node, Shape input, Shape others, const Expr& inferred) {
  if (inferred.range().min > 1) invalid("its shape has -1 twice");
  node.facts.require(1 - inferred, {"its shape has -1 twice"});
  bool is_empty = false;
  for (int axis = 0; axis < std::ssize(others); ++axis) {
    const Reason reason{"it has a size of -1 beside a size of {}", {others[axis]}};
    if (node.facts.is_local(others[axis] - inferred)) {
      node.facts.require(others[axis] - inferred, reason);
    } else {
      is_empty = !node.expect(others[axis] - inferred, axis, reason) || is_empty;
    }
  }
  // Any size would fit an empty batch, so it gets the one that a batch of 1 would.
  if (is_empty) {
    input = without_zeros(node, input);
    others = without_zeros(node, others);
  }
  const Expr total = sym::product(input);
  const Expr given = sym::product(others);
  if (const auto exact = sym::exact_div(total, given)) return *exact;
  return sym::floor_div(total, inferred == 1 ? given : sym::max(given, 1));
}

void reshape(Node& node) {
  const Tensor x = node.input(0);
  const bool allows_zero = node.flag("allowzero");
  const Shape targets =
      node.opset < 5 ? node.sizes_or_input("shape", 1, 5) : node.sizes_input(1, "its shape");
  Builder& builder = node.builder;
  // Only a size that comes from data may be −1 in some runs and not in others.
  const auto may_be_inferred = [&](const Expr& target) {
    return target == -1 ||
           (node.facts.is_local(target) && node.facts.holds(target) != sym::Answer::yes);
  };
  Shape shape;
  Expr inferred;
  for (const Expr& target : targets) {
    const Reason negative{"its new shape has a size of {}", {target}};
    Expr given = target;
    if (may_be_inferred(target)) {
      node.facts.require(target + 1, negative);
      inferred += sym::select(target, 0, 1);
      given = builder.name_size(sym::select(target, target, 1), any_size);
    }
    node.facts.require(given, negative);
    shape.push_back(allows_zero ? given : copied_extent(node, given, x.shape, shape.size()));
  }
  const Expr total = sym::product(x.shape);
  const Expr given = sym::product(shape);
  Reason reason{"it cannot reshape {} elements into {}", {total, given}};
  if (inferred != 0) {
    const Expr rest = inferred_extent(node, x.shape, shape, inferred);
    if (inferred == 1) reason.message = "it cannot reshape {} elements into a multiple of {}";
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (targets[axis] == -1) {
        shape[axis] = rest;
      } else if (may_be_inferred(targets[axis])) {
        shape[axis] = builder.name_size(sym::select(targets[axis], shape[axis], rest), any_size);
      }
    }
  }
  node.facts.require_equal(total, sym::product(shape), reason);
  node.produce(builder.reshape(x, shape));
}

void flatten(Node& node) {
  const Tensor x = node.input(0);
  const int64_t given = node.integer("axis", 1);
  const int axis = given == x.rank() ? x.rank() : normalize_axis(given, x.rank());
  node.produce(node.builder.reshape(
      x, {sym::product(part(x.shape, 0, axis)), sym::product(part(x.shape, axis))}));
}

Tensor remove_axes(Node& node, const Tensor& x, std::vector<int> axes) {
  const bool takes_all = axes.empty();
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Expr& extent = x.shape[axis];
    if (takes_all && !node.guess(absolute(extent - 1) - 1, axis)) axes.push_back(axis);
    if (contains(axes, axis)) {
      node.facts.require_equal(extent, 1, {"axis {} has size {}, not 1", {axis, extent}});
      continue;
    }
    shape.push_back(extent);
  }
  return node.builder.view(x, shape, [&](const Indices& i) {
    Indices indices;
    auto next = i.begin();
    for (int axis = 0; axis < x.rank(); ++axis)
      indices.push_back(contains(axes, axis) ? 0 : *next++);
    return indices;
  });
}

void squeeze(Node& node) {
  const Tensor x = node.input(0);
  node.produce(
      choose_axes(node.builder, node.sizes_or_input("axes", 1, 13), x.rank(),
                  [&](const auto& axes) { return Tensors{remove_axes(node, x, axes)}; })[0]);
}

void unsqueeze(Node& node) {
  const Tensor x = node.input(0);
  const Indices given = node.sizes_or_input("axes", 1, 13);
  node.produce(
      choose_axes(node.builder, given, x.rank() + static_cast<int>(given.size()),
                  [&](const auto& axes) { return Tensors{insert_axes(node, x, axes)}; })[0]);
}

void transpose(Node& node) {
  const Tensor x = node.input(0);
  std::vector<int> order = normalize_axes(node.integers("perm"), x.rank());
  if (order.empty()) {
    for (int axis = x.rank() - 1; axis >= 0; --axis) order.push_back(axis);
  }
  require_rank(x, static_cast<int>(order.size()), "with this perm, its input");
  node.produce(permute(node, x, order));
}

void expand(Node& node) {
  const Tensor x = node.input(0);
  Shape target = node.sizes_input(1, "its shape");
  for (Expr& extent : target) {
    extent = node.builder.require_extent(extent, {"its shape has a size of {}", {extent}});
  }
  const Shape shape = broadcast_shapes(node.facts, x.shape, target);
  node.produce(node.builder.view(
      x, shape, [&](const Indices& i) { return broadcast_indices(x.shape, shape, i); }));
}

void tile(Node& node) {
  const Tensor x = node.input(0);
  const Shape repeats = node.sizes_input(1, "its repeats");
  require_rank(x, static_cast<int>(repeats.size()), "with these repeats, its input");
  Shape pairs;
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Expr times =
        node.builder.require_extent(repeats[axis], {"it cannot repeat {} times", {repeats[axis]}});
    pairs.insert(pairs.end(), {times, x.shape[axis]});
    shape.push_back(times * x.shape[axis]);
  }
  const Tensor repeated = node.builder.view(x, pairs, [](const Indices& i) {
    Indices indices;
    for (size_t axis = 1; axis < i.size(); axis += 2) indices.push_back(i[axis]);
    return indices;
  });
  node.produce(node.builder.reshape(repeated, shape));
}

int64_t block_size(Node& node) {
  const int64_t block = node.integer("blocksize");
  if (block < 1) invalid("its block size is {}", block);
  return block;
}

Expr divide_exactly(Node& node, const Expr& extent, const Expr& divisor) {
  Expr quotient = sym::floor_div(extent, divisor);
  node.facts.require_equal(extent, quotient * divisor,
                           {"a size of {} is not a multiple of {}", {extent, divisor}});
  return quotient;
}

/// Whether the cells of a block are neighbours among the channels.
bool has_cells_innermost(Node& node) {
  const std::string_view mode = node.text("mode", "DCR");
  if (mode != "DCR" && mode != "CRD") unsupported("the mode '{}' is not supported", mode);
  return mode == "CRD";
}

void depth_to_space(Node& node) {
  const Tensor x = node.input(0);
  require_rank(x, 4, "its input");
  const Expr block = block_size(node);
  const bool is_crd = has_cells_innermost(node);
  const Expr depth = divide_exactly(node, x.shape[1], block * block);
  const Tensor blocks = node.builder.view(
      x, {x.shape[0], depth, x.shape[2], block, x.shape[3], block}, [&](const Indices& i) {
        const Expr cell = i[3] * block + i[5];
        const Expr channel = is_crd ? i[1] * block * block + cell : cell * depth + i[1];
        return Indices{i[0], channel, i[2], i[4]};
      });
  node.produce(
      node.builder.reshape(blocks, {x.shape[0], depth, x.shape[2] * block, x.shape[3] * block}));
}

void space_to_depth(Node& node) {
  const Tensor x = node.input(0);
  require_rank(x, 4, "its input");
  const Expr block = block_size(node);
  const Expr height = divide_exactly(node, x.shape[2], block);
  const Expr width = divide_exactly(node, x.shape[3], block);
  Tensor blocks = node.builder.view(
      x, {x.shape[0], block, block, x.shape[1], height, width}, [&](const Indices& i) {
        return Indices{i[0], i[3], i[4] * block + i[1], i[5] * block + i[2]};
      });
  if (has_cells_innermost(node)) blocks = move_axis(node, blocks, 3, 1);
  node.produce(
      node.builder.reshape(blocks, {x.shape[0], block * block * x.shape[1], height, width}));
}

}  // namespace

Operators shape_operators() {
  return {
      {"DepthToSpace", depth_to_space},
      {"Expand", expand},
      {"Flatten", flatten},
      {"Identity", identity},
      {"Reshape", reshape},
      {"Shape", shape_of},
      {"Size", size_of_tensor},
      {"SpaceToDepth", space_to_depth},
      {"Squeeze", squeeze},
      {"Tile", tile},
      {"Transpose", transpose},
      {"Unsqueeze", unsqueeze},
  };
}

}  // namespace anyshape::onnx
