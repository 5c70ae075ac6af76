#include "plan/steps.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "bufferize/aliases.h"
#include "module/host_routines.h"
#include "plan/dispatches.h"
#include "plan/group.h"
#include "tensor/groups.h"
#include "tensor/statements.h"
#include "tensor/strides.h"
#include "tensor/text/text.h"

namespace anyshape::plan {

using module::Address;
using module::Step;
using module::StepKind;
using tensor::Function;
using tensor::Op;
using tensor::OpKind;
using tensor::Value;

namespace {

using Block = std::vector<Step>;

Step step_for(const Op& op, StepKind kind) {
  return {.kind = kind, .check = {.origin = op.origins.empty() ? "" : op.origins[0]}};
}

/// The moves and assignments on an edge into or out of a region, like the parallel copies that
/// replace phi nodes: a tensor passes its memory, and its extents as symbols.
class Handover {
 public:
  explicit Handover(const Op& statement)
      : move_(step_for(statement, StepKind::move)),
        assign_(step_for(statement, StepKind::assign)) {}

  void move(const Address& to, const Address& from) {
    if (to.buffer == from.buffer) return;
    move_.to.push_back({to.buffer});
    move_.from.push_back({from.buffer});
  }

  void assign(const sym::Expr& symbol, const sym::Expr& value) {
    if (symbol == value) return;
    assign_.symbols.push_back(symbol);
    assign_.values.push_back(value);
  }

  void bind(const Op& port, const Op& source) {
    for (const sym::Expr& symbol : port.binds) {
      assign(symbol, source.shape.at(std::ranges::find(port.shape, symbol) - port.shape.begin()));
    }
  }

  void append_to(Block& block) {
    if (!move_.to.empty()) block.push_back(std::move(move_));
    if (!assign_.symbols.empty()) block.push_back(std::move(assign_));
  }

 private:
  Step move_;
  Step assign_;
};

class BlockWriter {
 public:
  BlockWriter(const Function& function, const bufferize::Placement& placement, module::Plan& plan,
              Dispatcher& dispatcher)
      : function_(function),
        placement_(placement),
        addresses_(placement.addresses),
        plan_(plan),
        dispatcher_(dispatcher),
        concats_(bufferize::find_concats(function)),
        segment_start_(dispatch_count()) {}

  Block run() {
    const std::vector<graph::Group> groups = graph::extract_groups(function_);
    dispatcher_.generate_ahead(groups);
    auto group = groups.begin();
    for (Value value = 0; value < function_.size(); ++value) {
      if (group != groups.end() && group->result == value) {
        add_group(*group++);
      } else {
        add_op(value);
      }
    }
    end_segment();
    return std::move(block_);
  }

 private:
  int dispatch_count() const { return static_cast<int>(plan_.dispatches.size()); }

  void end_segment() {
    if (segment_start_ == dispatch_count()) return;
    block_.push_back({StepKind::run, segment_start_, dispatch_count()});
    segment_start_ = dispatch_count();
  }

  void add_group(const graph::Group& group) {
    for (Value concat = concats_[group.result]; concat >= 0; concat = concats_[concat])
      make_room(concat);
    std::vector<Address> places;
    places.reserve(group.operands.size() + 1);
    for (const Value operand : group.operands) places.push_back(addresses_[operand]);
    for (const Value stored : group.also_stored) places.push_back(addresses_[stored]);
    places.push_back(addresses_[group.result]);
    dispatch(group.function, std::move(places));
  }

  void make_room(Value concat) {
    const Op& op = function_[concat];
    if (concats_[op.operands[0]] == concat || !grown_.insert(concat).second) return;
    Step step = step_for(op, StepKind::grow);
    step.to = {{addresses_[concat].buffer}};
    step.values = {bytes_of(op), bytes_of(function_[op.operands[0]])};
    block_.push_back(std::move(step));
  }

  void add_op(Value value) {
    const Op& op = function_[value];
    if (op.kind == OpKind::alloc && !op.operands.empty()) {
      add_copy(value);
    } else if (op.kind == OpKind::insert) {
      add_insert(value);
    } else if (op.kind == OpKind::read_dim) {
      add_read(op);
    } else if (op.kind == OpKind::host_call) {
      add_host_call(op, addresses_[value]);
    } else if (op.kind == OpKind::define) {
      Handover handover(op);
      for (size_t i = 0; i < op.binds.size(); ++i) handover.assign(op.binds[i], op.map[i]);
      handover.append_to(block_);
    } else if (op.kind == OpKind::check) {
      block_.push_back({.kind = StepKind::check, .check = *op.condition});
    } else if (op.kind == OpKind::if_) {
      add_branch(value);
    } else if (op.kind == OpKind::loop) {
      add_loop(value);
    }
  }

  MemorySpace space_of(const Address& address) const { return plan_.buffers[address.buffer].space; }

  void add_transfer(const Op& op, const Address& to, const Address& from, const sym::Expr& bytes) {
    end_segment();
    Step step = step_for(op, StepKind::transfer);
    step.to = {to};
    step.from = {from};
    step.values = {bytes};
    block_.push_back(std::move(step));
  }

  void transfer_range(const Op& op, Address to, Address from) {
    to.byte_offset = to.first_byte;
    from.byte_offset = from.first_byte;
    add_transfer(op, to, from, from.end_byte - from.first_byte);
  }

  // A new buffer in `space` for the bytes that `place` covers, and the same tensor within it.
  Address add_staging_buffer(const Address& place, MemorySpace space) {
    const sym::Expr bytes = place.end_byte - place.first_byte;
    plan_.buffers.push_back({.bytes = bytes, .space = space});
    return {.buffer = static_cast<int>(plan_.buffers.size()) - 1,
            .byte_offset = place.byte_offset - place.first_byte,
            .end_byte = bytes};
  }

  Address staged(const Op& user, const Address& place, MemorySpace space) {
    Address copy = add_staging_buffer(place, space);
    transfer_range(user, copy, place);
    return copy;
  }

  // `places` are those of the group's inputs, and then of its results.
  void dispatch(const Function& group, std::vector<Address> places) {
    const std::vector<Address> homes = places;
    const std::vector<Value> results = tensor::results_of(group);
    const size_t inputs = places.size() - results.size();
    const Op& last = group.ops.back();
    for (size_t i = 0; i < places.size(); ++i) {
      const Address& home = homes[i];
      if (dispatcher_.reaches(home)) continue;
      // Bytes that the kernel does not write must survive the transfer back.
      const bool writes_all =
          i >= inputs && last.kind == OpKind::compute &&
          home.end_byte - home.first_byte == bytes_of(group[results[i - inputs]]);
      places[i] = writes_all ? add_staging_buffer(home, dispatcher_.space())
                             : staged(last, home, dispatcher_.space());
    }
    dispatcher_.add_group(group, places);
    for (size_t i = inputs; i < places.size(); ++i) {
      if (places[i].buffer != homes[i].buffer) transfer_range(last, homes[i], places[i]);
    }
  }

  void add_copy(Value value) {
    const Op& op = function_[value];
    const Op& source = function_[op.operands[0]];
    const Address& from = addresses_[op.operands[0]];
    const Address& to = addresses_[value];
    if (from.buffer == to.buffer) return;  // It was computed straight into its copy.
    const bool suits_a_kernel = space_of(from) == space_of(to) && dispatcher_.reaches(to);
    if (!suits_a_kernel && bufferize::same_layout(op, source)) {
      add_transfer(op, to, from, bytes_of(op));
    } else {
      dispatch(copy_group(source, op), {from, to});
    }
  }

  void add_insert(Value value) {
    const Op& op = function_[value];
    const Op& source = function_[op.operands[1]];
    Op part{.type = op.type,
            .shape = source.shape,
            .strides = tensor::strides_of(op),
            .copy_reason = "it is inserted into a larger tensor",
            .origins = op.origins};
    const sym::Expr offset = tensor::linear_index(op.map, *part.strides) * size_of(op.type);
    const Address& whole = addresses_[value];
    dispatch(copy_group(source, part),
             {addresses_[op.operands[1]],
              bufferize::address_of(part, whole.buffer, whole.byte_offset + offset)});
  }

  Address on_host(const Op& user, Value operand) {
    const Address& place = addresses_[operand];
    return space_of(place) == MemorySpace::host ? place : staged(user, place, MemorySpace::host);
  }

  void add_host_call(const Op& op, const Address& result) {
    Step step = step_for(op, StepKind::host_call);
    for (const Value operand : op.operands) step.from.push_back(on_host(op, operand));
    const bool is_staged = space_of(result) != MemorySpace::host;
    const Address to = is_staged ? add_staging_buffer(result, MemorySpace::host) : result;
    step.to = {to};
    const auto& names = module::host_routine_names;
    step.values = {std::ranges::find(names, op.name) - names.begin()};
    step.values.insert(step.values.end(), op.map.begin(), op.map.end());
    end_segment();
    block_.push_back(std::move(step));
    if (is_staged) transfer_range(op, result, to);
  }

  void add_read(const Op& op) {
    const Address from = on_host(op, op.operands[0]);
    end_segment();
    Step step = step_for(op, StepKind::read);
    step.from = {from};
    step.symbols = op.binds;
    block_.push_back(std::move(step));
  }

  std::vector<Value> results_of(Value statement) const {
    std::vector<Value> results;
    for (Value next = statement + 1;
         next < function_.size() && function_[next].kind == OpKind::result; ++next) {
      results.push_back(next);
    }
    return results;
  }

  Block write_region(const Function& region, const bufferize::Placement& placement) {
    Block block = BlockWriter(region, placement, plan_, dispatcher_).run();
    segment_start_ = dispatch_count();
    return block;
  }

  void add_branch(Value value) {
    end_segment();
    const Op& op = function_[value];
    Step step = step_for(op, StepKind::branch);
    step.values = op.map;
    for (const auto& region : op.regions) {
      const bufferize::Placement& inside = placement_.regions.at(value)[step.blocks.size()];
      step.blocks.push_back(write_region(*region, inside));
      Handover leaving(op);
      for (const Value result : results_of(value)) {
        const Value given = region->outputs[function_[result].axis].value;
        leaving.move(addresses_[result], inside.addresses[given]);
        leaving.bind(function_[result], (*region)[given]);
      }
      leaving.append_to(step.blocks.back());
    }
    block_.push_back(std::move(step));
  }

  void add_loop(Value value) {
    end_segment();
    const Op& op = function_[value];
    const Function& body = *op.regions[0];
    const bufferize::Placement& inside = placement_.regions.at(value)[0];
    const std::vector<Value> ports = body.inputs();
    Handover entering(op);
    Handover back_edge(op);
    Handover leaving(op);
    Step step = step_for(op, StepKind::loop);
    for (int i = 0; i < tensor::carried_count(op); ++i) {
      const int carried = inside.addresses[ports[i]].buffer;
      if (carried == addresses_[op.operands[i]].buffer) step.to.push_back({carried});
      const Value given = body.outputs[i].value;
      entering.move(inside.addresses[ports[i]], addresses_[op.operands[i]]);
      entering.bind(body[ports[i]], function_[op.operands[i]]);
      back_edge.move(inside.addresses[ports[i]], inside.addresses[given]);
      back_edge.bind(body[ports[i]], body[given]);
    }
    for (const Value result : results_of(value)) {
      leaving.bind(function_[result], body[ports[function_[result].axis]]);
    }
    step.symbols = op.binds;
    step.values = op.map;
    if (!op.map[1].is_constant()) {
      // The condition reads this iteration's extents, so it is evaluated into a symbol before the
      // next iteration's overwrite them.
      step.values[1] = sym::symbol(op.binds[0].name() + ".proceeds", {});
      back_edge.assign(step.values[1], op.map[1]);
    }
    step.blocks = {write_region(body, inside)};
    back_edge.append_to(step.blocks[0]);
    entering.append_to(block_);
    block_.push_back(std::move(step));
    leaving.append_to(block_);
  }

  const Function& function_;
  const bufferize::Placement& placement_;
  const std::vector<Address>& addresses_;
  module::Plan& plan_;
  Dispatcher& dispatcher_;
  std::vector<Value> concats_;
  std::set<Value> grown_;
  int segment_start_;
  Block block_;
};

}  // namespace

void add_steps(module::Plan& plan, const bufferize::Bufferized& memory, MemorySpace space,
               const Scheduler& scheduler, Resources& resources) {
  for (const module::Buffer& buffer : plan.buffers) {
    const bool is_given = buffer.kind != module::BufferKind::arena &&
                          buffer.kind != module::BufferKind::pooled &&
                          buffer.kind != module::BufferKind::output;
    if (buffer.space == space || (!is_given && buffer.space <= MemorySpace::device)) continue;
    fail(ErrorCode::unsupported, "{} cannot be in {} memory",
         is_given ? "an input or a weight" : "a tensor that lasts longer than a kernel",
         tensor::space_name(buffer.space));
  }
  Dispatcher dispatcher(plan, space, scheduler, resources);
  plan.steps = BlockWriter(memory.function, memory.placement, plan, dispatcher).run();
}

}  // namespace anyshape::plan
