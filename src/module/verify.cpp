#include "module/verify.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "module/host_routines.h"
#include "module/run_symbol.h"
#include "sym/text.h"

namespace anyshape::module {
namespace {

template <typename Items>
bool indexes(int index, const Items& items) {
  return index >= 0 && static_cast<size_t>(index) < items.size();
}

bool is_writable(const Buffer& buffer) {
  return buffer.kind == BufferKind::arena || buffer.kind == BufferKind::pooled ||
         buffer.kind == BufferKind::output;
}

bool has_its_parts(const Step& step) {
  const auto has = [&](size_t to, size_t from, size_t symbols, size_t values, size_t blocks = 0) {
    return step.to.size() == to && step.from.size() == from && step.symbols.size() == symbols &&
           step.values.size() == values && step.blocks.size() == blocks;
  };
  switch (step.kind) {
    case StepKind::allocate:
      return has(1, 0, 0, 1);
    case StepKind::grow:
      return has(1, 0, 0, 2);
    case StepKind::release:
      return has(0, 1, 0, 0);
    case StepKind::move:
      return has(step.from.size(), step.from.size(), 0, 0);
    case StepKind::transfer:
      return has(1, 1, 0, 1);
    case StepKind::read:
      return has(0, 1, step.symbols.size(), 0);
    case StepKind::assign:
      return has(0, 0, step.values.size(), step.values.size());
    case StepKind::branch:
      return has(0, 0, 0, 1, 2);
    case StepKind::loop:
      return has(step.to.size(), 0, 1, 2, 1);
    case StepKind::host_call:
      return has(1, step.from.size(), 0, step.values.size()) && !step.values.empty() &&
             step.values[0].is_constant() && step.values[0].offset() >= 0 &&
             step.values[0].offset() < std::ssize(host_routine_names);
    case StepKind::run:
    case StepKind::check:
      break;
  }
  return has(0, 0, 0, 0);
}

class PlanVerifier {
 public:
  explicit PlanVerifier(const Plan& plan) : plan_(plan) {}

  void run() {
    for (const Port& port : plan_.inputs) bind(port);
    for (const Growth& growth : plan_.growths) bind(growth);
    for (const Check& check : plan_.checks) verify_check(check);
    for (int i = 0; i < std::ssize(plan_.buffers); ++i) verify_buffer(i);
    if (plan_.steps.empty()) verify_segment(0, static_cast<int>(plan_.dispatches.size()));
    state_.bound.emplace(run_symbol);
    state_.bound.emplace(entropy_symbol);
    verify_steps(plan_.steps);
    if (next_dispatch_ != std::ssize(plan_.dispatches)) {
      internal_error("plan: dispatch {} is in no segment", next_dispatch_);
    }
    for (int i = 0; i < std::ssize(plan_.outputs); ++i) {
      for (const sym::Expr& extent : plan_.outputs[i].shape) require_bound(extent);
      // Several buffers may be the same output. They move their memory to the last, so only that
      // one must have it at the end.
      const auto last = std::find_if(plan_.buffers.rbegin(), plan_.buffers.rend(), [&](auto& it) {
        return it.kind == BufferKind::output && it.index == i;
      });
      if (!state_.filled.contains(static_cast<int>(plan_.buffers.rend() - last) - 1)) {
        internal_error("plan: output {} may have no memory", i);
      }
    }
  }

 private:
  // The dataflow facts that hold at a step on every path to it.
  struct State {
    std::set<std::string> bound;
    std::set<int> filled;  // The pooled buffers and the outputs that have memory.

    void meet(const State& other) {
      std::erase_if(bound, [&](const std::string& name) { return !other.bound.contains(name); });
      std::erase_if(filled, [&](int buffer) { return !other.filled.contains(buffer); });
    }
  };

  void bind(const Port& input) {
    for (const sym::Expr& extent : input.shape) {
      if (extent.is_symbol() && extent.name() != threads_symbol) {
        state_.bound.insert(extent.name());
      } else if (!extent.is_constant() || extent.offset() < 0) {
        internal_error("plan: input '{}' has the extent {}", input.name, sym::to_string(extent));
      }
    }
  }

  void bind(const Growth& growth) {
    require_bound(growth.length);
    bool is_sound = growth.inputs.size() == growth.outputs.size();
    for (const sym::Expr& symbol : {growth.in_place, growth.spare}) {
      is_sound = is_sound && symbol.is_symbol() && symbol.name() != threads_symbol &&
                 state_.bound.insert(symbol.name()).second;
    }
    for (size_t i = 0; is_sound && i < growth.inputs.size(); ++i) {
      is_sound =
          indexes(growth.inputs[i], plan_.inputs) && indexes(growth.outputs[i], plan_.outputs);
      if (!is_sound) break;
      const std::vector<sym::Expr>& past = plan_.inputs[growth.inputs[i]].shape;
      is_sound = indexes(growth.axis, past) &&
                 past.size() == plan_.outputs[growth.outputs[i]].shape.size();
    }
    if (!is_sound) internal_error("plan: a growth is malformed");
  }

  void require_bound(const sym::Expr& expr) const {
    sym::for_each_symbol(expr, [&](const sym::Atom& symbol) {
      if (symbol->name != threads_symbol && !state_.bound.contains(symbol->name)) {
        internal_error("plan: no input binds '{}' in {}, and no step before it", symbol->name,
                       sym::to_string(expr));
      }
    });
  }

  void verify_check(const Check& check) const {
    require_bound(check.condition);
    for (const sym::Expr& value : check.values) require_bound(value);
  }

  void verify_buffer(int position) {
    const Buffer& buffer = plan_.buffers[position];
    if ((buffer.kind == BufferKind::input && !indexes(buffer.index, plan_.inputs)) ||
        (buffer.kind == BufferKind::output && !indexes(buffer.index, plan_.outputs))) {
      internal_error("plan: buffer {} names port {}, which does not exist", position, buffer.index);
    }
    if (buffer.kind == BufferKind::arena && buffer.first_use > buffer.last_use) {
      internal_error("plan: buffer {} dies before it is made", position);
    }
    if (buffer.kind == BufferKind::output && plan_.steps.empty()) state_.filled.insert(position);
  }

  const Buffer& buffer_of(const Address& address, std::string_view user) const {
    if (!indexes(address.buffer, plan_.buffers)) {
      internal_error("plan: {} uses buffer {}, which does not exist", user, address.buffer);
    }
    return plan_.buffers[address.buffer];
  }

  const Buffer& verify_address(const Address& address, bool is_written,
                               std::string_view user) const {
    const Buffer& buffer = buffer_of(address, user);
    if (is_written && !is_writable(buffer)) {
      internal_error("plan: {} writes buffer {}, which is read-only", user, address.buffer);
    }
    if (is_writable(buffer) && buffer.kind != BufferKind::arena &&
        !state_.filled.contains(address.buffer)) {
      internal_error("plan: {} uses buffer {}, which may have no memory", user, address.buffer);
    }
    require_bound(address.byte_offset);
    require_bound(address.first_byte);
    require_bound(address.end_byte);
    return buffer;
  }

  void verify_segment(int first, int end) {
    if (first != next_dispatch_ || end < first || end > std::ssize(plan_.dispatches)) {
      internal_error("plan: the segment {}..{} is out of order", first, end);
    }
    for (; next_dispatch_ < end; ++next_dispatch_) {
      const Dispatch& dispatch = plan_.dispatches[next_dispatch_];
      const std::string user = fmt::format("dispatch {}", next_dispatch_);
      for (const Address& address : dispatch.addresses) {
        const Buffer& buffer = verify_address(address, address.is_written, user);
        if (buffer.kind != BufferKind::arena) continue;
        if (next_dispatch_ < buffer.first_use || next_dispatch_ > buffer.last_use ||
            buffer.first_use < first || buffer.last_use >= end) {
          internal_error("plan: {} uses buffer {} outside its lifetime", user, address.buffer);
        }
        require_bound(buffer.bytes);
      }
      for (const sym::Expr& scalar : dispatch.scalars) require_bound(scalar);
      for (const sym::Expr* expr :
           {&dispatch.tasks, &dispatch.scratch_bytes, &dispatch.iterations, &dispatch.operations,
            &dispatch.bytes_read, &dispatch.bytes_written}) {
        require_bound(*expr);
      }
    }
  }

  void verify_memory(const Step& step) {
    for (size_t i = 0; step.kind == StepKind::move && i < step.to.size(); ++i) {
      const Buffer& to = buffer_of(step.to[i], "a step");
      const Buffer& from = buffer_of(step.from[i], "a step");
      if (to.kind != from.kind || to.index != from.index || to.space != from.space) {
        internal_error("plan: a step moves memory between buffers of different kinds");
      }
    }
    const bool fills = step.kind == StepKind::allocate || step.kind == StepKind::move;
    const bool is_on_host = step.kind == StepKind::read || step.kind == StepKind::host_call;
    const bool moves_bytes = is_on_host || step.kind == StepKind::transfer;
    for (const auto* side : {&step.from, &step.to}) {
      const bool is_target = side == &step.to;
      for (const Address& address : *side) {
        const Buffer& buffer = buffer_of(address, "a step");
        const bool may_be_output = fills || step.kind == StepKind::loop;
        const bool is_fit = moves_bytes ? buffer.kind != BufferKind::arena &&
                                              (!is_on_host || buffer.space == MemorySpace::host)
                                        : buffer.kind == BufferKind::pooled ||
                                              (buffer.kind == BufferKind::output && may_be_output);
        if (!is_fit) internal_error("plan: a step cannot use buffer {}", address.buffer);
        if (is_target && fills) state_.filled.insert(address.buffer);
        if (step.kind != StepKind::release) verify_address(address, is_target, "a step");
        if (!is_target && !moves_bytes) state_.filled.erase(address.buffer);
      }
    }
  }

  void verify_steps(const std::vector<Step>& steps) {
    for (const Step& step : steps) {
      const auto can_be_bound = [](const sym::Expr& symbol) {
        return symbol.is_symbol() && symbol.name() != threads_symbol;
      };
      if (!has_its_parts(step) || !std::ranges::all_of(step.symbols, can_be_bound)) {
        internal_error("plan: a step is malformed");
      }
      const bool is_loop = step.kind == StepKind::loop;
      for (const sym::Expr& value :
           std::span(step.values).first(is_loop ? 1 : step.values.size())) {
        require_bound(value);
      }
      verify_check(step.check);
      verify_memory(step);
      if (step.kind == StepKind::run) verify_segment(step.first, step.end);
      State other = step.blocks.empty() ? State() : state_;
      for (const sym::Expr& symbol : step.symbols) state_.bound.insert(symbol.name());
      if (step.blocks.empty()) continue;
      verify_steps(step.blocks[0]);
      if (is_loop) {
        require_bound(step.values[1]);
        if (!std::ranges::includes(state_.filled, other.filled)) {
          internal_error("plan: an iteration of a loop takes memory from the next");
        }
      } else {
        std::swap(state_, other);
        verify_steps(step.blocks[1]);
      }
      state_.meet(other);
    }
  }

  const Plan& plan_;
  State state_;
  int next_dispatch_ = 0;
};

void verify_links(const Plan& plan, const Program& program) {
  for (const Buffer& buffer : plan.buffers) {
    if (buffer.kind == BufferKind::weight && !indexes(buffer.index, program.weights)) {
      internal_error("plan: weight {} does not exist", buffer.index);
    }
    if (buffer.kind == BufferKind::prepared &&
        (&plan == &program.prepare || !indexes(buffer.index, program.prepare.outputs))) {
      internal_error("plan: prepared buffer {} does not exist", buffer.index);
    }
  }
  for (const Dispatch& dispatch : plan.dispatches) {
    if (!indexes(dispatch.kernel, program.kernels)) {
      internal_error("plan: kernel {} does not exist", dispatch.kernel);
    }
    const KernelEntry& kernel = program.kernels[dispatch.kernel];
    if (std::ssize(dispatch.addresses) != kernel.arguments.address_count ||
        dispatch.scalars.size() != kernel.arguments.scalars.size()) {
      internal_error("plan: a dispatch does not match the arguments of '{}'", kernel.symbol);
    }
  }
}

void verify_layout(const KernelEntry& kernel) {
  const ArgumentLayout& layout = kernel.arguments;
  constexpr int most_bytes = 1 << 24;
  bool fits = layout.bytes >= 0 && layout.bytes <= most_bytes && layout.address_count >= 0 &&
              layout.address_count <= layout.bytes / 8;
  for (const ArgumentLayout::Scalar& scalar : layout.scalars) {
    fits = fits && scalar.offset >= 0 && scalar.offset <= layout.bytes - size_of(scalar.type);
  }
  if (!fits) internal_error("plan: the arguments of '{}' overrun their block", kernel.symbol);
}

}  // namespace

void verify(const Plan& plan) { PlanVerifier(plan).run(); }

void verify(const Program& program) {
  if (!program.prepare.inputs.empty()) internal_error("plan: the prepare Plan has inputs");
  if (!program.prepare.steps.empty() || !program.prepare.growths.empty()) {
    internal_error("plan: the prepare Plan is not flat");
  }
  for (const Port& port : program.prepare.outputs) {
    for (const sym::Expr& extent : port.shape) {
      if (!extent.is_constant()) internal_error("plan: a prepared buffer's size is not constant");
    }
  }
  for (const KernelEntry& kernel : program.kernels) verify_layout(kernel);
  // Stripping leaves only the outputs of the prepare Plan.
  if (!program.prepare.buffers.empty() || !program.prepare.dispatches.empty()) {
    verify(program.prepare);
  }
  verify(program.run);
  verify_links(program.prepare, program);
  verify_links(program.run, program);
}

}  // namespace anyshape::module
