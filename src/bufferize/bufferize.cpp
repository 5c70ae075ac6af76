#include "bufferize/bufferize.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "bufferize/aliases.h"
#include "bufferize/copies.h"
#include "module/plan_text.h"
#include "sym/text.h"
#include "tensor/groups.h"
#include "tensor/rewrite.h"
#include "tensor/spaces.h"
#include "tensor/statements.h"
#include "tensor/strides.h"
#include "tensor/text/text.h"

namespace anyshape::bufferize {

using module::Address;
using module::BufferKind;
using tensor::Function;
using tensor::Op;
using tensor::OpKind;
using tensor::Value;

namespace {

// Whether each iteration of `body` yields loop-carried value number `index` in the buffer in which
// it received it.
bool stays_in_place(const Function& body, int index) {
  Value value = body.outputs[index].value;
  while (is_window(body[value]) || tensor::writes_destination(body[value]))
    value = body[value].operands[0];
  return value == body.inputs()[index];
}

class BufferAssigner {
 public:
  /// `path` is empty unless `function` is a region.
  BufferAssigner(const Function& function, const Options& options, Bufferized& result,
                 std::string path)
      : function_(function),
        options_(options),
        result_(result),
        path_(std::move(path)),
        concats_(find_concats(function)),
        uses_(tensor::find_uses(function)),
        placement_{std::vector<Address>(function.size(), {.buffer = -1})} {}

  /// A region's `inputs` have their memory already.
  Placement run(const std::vector<Address>& inputs = {}) {
    const std::vector<Value> ports = function_.inputs();
    for (size_t i = 0; i < inputs.size(); ++i) {
      placement_.addresses[ports[i]] =
          address_of(function_[ports[i]], inputs[i].buffer, inputs[i].byte_offset);
    }
    for (Value value = 0; value < function_.size(); ++value) {
      const Op& op = function_[value];
      if (!op.regions.empty()) place_regions(value);
      if (!tensor::is_statement(op) && tensor::has_buffer(op)) address(value);
    }
    return std::move(placement_);
  }

 private:
  // Addresses are assigned on demand, since a part of a concat needs the address of the concat,
  // which comes later.
  const Address& address(Value value) {
    if (placement_.addresses[value].buffer < 0) placement_.addresses[value] = place(value);
    return placement_.addresses[value];
  }

  MemorySpace space_of(const Address& address) const {
    return result_.buffers[address.buffer].space;
  }

  std::string name(Value value) const {
    return fmt::format("{}%{} ({})", path_, value, tensor::kind_name(function_[value].kind));
  }

  MemorySpace infer_space(Value value) {
    const tensor::SpaceSite site{function_[value].space, options_.default_space,
                                 options_.default_space};
    const std::optional<MemorySpace> space =
        tensor::infer_space(function_, value, site, [&](Value source) {
          return tensor::has_buffer(function_[source]) ? std::optional(space_of(address(source)))
                                                       : std::nullopt;
        });
    if (!space) throw Error(ErrorCode::invalid_model, tensor::uninferred_space(name(value)));
    return *space;
  }

  // If the only use of the compute `value` is a copy into an explicit memory space, gives that
  // copy, into which it can be computed directly; else −1.
  Value keeper_of(Value value) const {
    const Op& op = function_[value];
    const Value user = uses_[value].only_user();
    if (op.kind != OpKind::compute || op.space || user < 0) return -1;
    const Op& copy = function_[user];
    return copy.kind == OpKind::alloc && copy.space && same_layout(op, copy) ? user : -1;
  }

  Address place(Value value) {
    const Op& op = function_[value];
    if (const Value concat = concats_[value]; concat >= 0) {
      const Op& joined = function_[concat];
      sym::Expr start;
      for (auto part = joined.operands.begin(); *part != value; ++part) {
        start += function_[*part].shape[joined.axis];
      }
      return within(concat, op, start * tensor::strides_of(joined)[joined.axis]);
    }
    if (op.kind == OpKind::view) {
      const tensor::Shape strides = tensor::strides_of(function_[op.operands[0]]);
      return within(op.operands[0], op, tensor::window_of(op, strides).offset);
    }
    const bool extends = op.kind == OpKind::concat && concats_[op.operands[0]] != value;
    if (op.kind == OpKind::alias || tensor::writes_destination(op) || extends) {
      return within(op.operands[0], op, 0);
    }
    if (op.kind == OpKind::result) return place_result(op);
    if (const Value keeper = keeper_of(value); keeper >= 0) return within(keeper, op, 0);
    const MemorySpace space = infer_space(value);
    if (op.kind == OpKind::input) return add_buffer(op, {BufferKind::input, inputs_++}, space);
    if (op.kind != OpKind::constant) return add_buffer(op, {BufferKind::arena}, space);
    result_.weights.push_back(op.data);
    return add_buffer(op, {BufferKind::weight, static_cast<int>(result_.weights.size()) - 1},
                      space);
  }

  Address within(Value parent, const Op& op, const sym::Expr& elements) {
    const Address& start = address(parent);
    return address_of(op, start.buffer, start.byte_offset + elements * size_of(op.type));
  }

  Address add_buffer(const Op& op, module::Buffer buffer, MemorySpace space) {
    Address address = address_of(op, static_cast<int>(result_.buffers.size()), 0);
    buffer.bytes = address.end_byte;
    buffer.space = space;
    result_.buffers.push_back(std::move(buffer));
    return address;
  }

  Address place_result(const Op& op) {
    const Op& statement = function_[op.operands[0]];
    const Function& region = *statement.regions[0];
    const std::vector<Address>& inside = placement_.regions.at(op.operands[0])[0].addresses;
    if (statement.kind == OpKind::loop) {
      return address_of(op, inside[region.inputs()[op.axis]].buffer, 0);
    }
    return add_buffer(op, {BufferKind::pooled}, space_of(inside[region.outputs[op.axis].value]));
  }

  void place_regions(Value value) {
    const Op& op = function_[value];
    const std::vector<Value> ports = op.regions[0]->inputs();
    std::vector<Address> inputs;
    std::vector<MemorySpace> agreed;
    for (int i = 0; i < std::ssize(ports); ++i) {
      Address& input = inputs.emplace_back(address(op.operands[i]));
      if (i >= tensor::carried_count(op)) continue;
      agreed.push_back(space_of(input));
      if (stays_in_place(*op.regions[0], i)) continue;
      input = add_buffer((*op.regions[0])[ports[i]], {BufferKind::pooled}, agreed.back());
    }
    std::vector<Placement>& placements = placement_.regions[value];
    for (const auto& region : op.regions) {
      const std::string path = fmt::format("{}%{}.{}.", path_, value, placements.size());
      placements.push_back(BufferAssigner(*region, options_, result_, path).run(inputs));
      for (size_t i = 0; i < region->outputs.size(); ++i) {
        const MemorySpace space = space_of(placements.back().addresses[region->outputs[i].value]);
        if (i == agreed.size()) agreed.push_back(space);
        if (space == agreed[i]) continue;
        fail(ErrorCode::invalid_model,
             "{}: its {} disagree on the memory space of result {}: {} and {}", name(value),
             op.kind == OpKind::loop ? "iterations" : "branches", i, tensor::space_name(agreed[i]),
             tensor::space_name(space));
      }
    }
  }

  const Function& function_;
  const Options& options_;
  Bufferized& result_;
  std::string path_;
  std::vector<Value> concats_;
  std::vector<tensor::Uses> uses_;
  Placement placement_;
  int inputs_ = 0;
};

// Marks the buffer of `value` as output number `index`. The result of a branch takes the memory of
// one region's output, so the outputs of both regions are marked too.
void make_output(const Function& function, const Placement& placement, Value value, int index,
                 std::vector<module::Buffer>& buffers) {
  const int buffer = placement.addresses[value].buffer;
  const bool is_result =
      std::exchange(buffers[buffer].kind, BufferKind::output) == BufferKind::pooled;
  buffers[buffer].index = index;
  if (!is_result) return;
  const auto first = std::ranges::find(placement.addresses, buffer, &Address::buffer);
  const Op& result = function.ops.at(first - placement.addresses.begin());
  const Value branch = result.operands[0];
  for (size_t side = 0; side < function[branch].regions.size(); ++side) {
    const Function& region = *function[branch].regions[side];
    make_output(region, placement.regions.at(branch)[side], region.outputs[result.axis].value,
                index, buffers);
  }
}

}  // namespace

Address address_of(const Op& op, int buffer, const sym::Expr& byte_offset) {
  const tensor::Shape strides = tensor::strides_of(op);
  sym::Expr before;
  sym::Expr after = 1;
  for (int axis = 0; axis < op.rank(); ++axis) {
    const sym::Expr reach = (op.shape[axis] - 1) * strides[axis];
    before += sym::select(strides[axis], 0, reach);
    after += sym::select(strides[axis], reach, 0);
  }
  if (const sym::Expr count = sym::product(op.shape); before != 0 || after != count) {
    before = sym::select(count - 1, before, 0);
    after = sym::select(count - 1, after, 0);
  }
  const int size = size_of(op.type);
  return {buffer, byte_offset, byte_offset + before * size, byte_offset + after * size};
}

Bufferized bufferize(const Function& function, const Options& options) {
  Bufferized result{insert_copies(function, analyze(function, options))};
  result.placement = BufferAssigner(result.function, options, result, "").run();
  for (int index = 0; index < std::ssize(function.outputs); ++index) {
    make_output(result.function, result.placement, result.function.outputs[index].value, index,
                result.buffers);
  }
  return result;
}

}  // namespace anyshape::bufferize
