#include "runtime/sizing.h"

#include <algorithm>
#include <cstring>

#include "base/align.h"
#include "base/error.h"

namespace anyshape::runtime {
namespace {

// More than any machine can address, yet safe to add up and to multiply by a thread count.
constexpr int64_t most_bytes = int64_t{1} << 48U;

template <typename Number>
void store(std::byte* place, Number value) {
  std::memcpy(place, &value, sizeof value);
}

// False if `value` does not fit `type`.
bool store_scalar(std::byte* place, DType type, int64_t value) {
  if (type == DType::f32) {
    store(place, static_cast<float>(value));
  } else if (type == DType::f64) {
    store(place, static_cast<double>(value));
  } else {
    const int bits = 8 * size_of(type);
    std::memcpy(place, &value, bits / 8);
    if (!is_signed_integer(type)) return value >= 0 && (bits == 64 || value >> bits == 0);
    return value >> (bits - 1) == 0 || value >> (bits - 1) == -1;
  }
  return true;
}

}  // namespace

// The tape's results for one set of sizes.
class Sizer::Values {
 public:
  Values(const Sizer& sizer, std::span<const int64_t> symbols)
      : binder_(sizer.binder_), symbols_(symbols), slots_(sizer.tape_.blank()) {
    for (size_t i = 0; i < symbols.size(); ++i) slots_[sizer.symbols_[i]] = symbols[i];
    slots_[sizer.threads_slot_] = sizer.threads_;
    sizer.tape_.run(slots_);
  }

  int64_t operator[](Tape::Slot slot) const {
    if (slots_[slot] == Tape::undefined) {
      refuse(ErrorCode::invalid_input, "a size overflows or divides by zero");
    }
    return slots_[slot];
  }

  /// For figures that decide nothing.
  int64_t or_zero(Tape::Slot slot) const { return std::max<int64_t>(slots_[slot], 0); }

  int64_t bytes(Tape::Slot slot) const { return allocatable(std::max<int64_t>((*this)[slot], 0)); }

  int64_t allocatable(int64_t bytes) const {
    if (bytes > most_bytes) {
      refuse(ErrorCode::out_of_memory, fmt::format("{} bytes are needed", bytes));
    }
    return bytes;
  }

  int64_t symbol(size_t position) const { return symbols_[position]; }

  /// Names the inputs that `blamed` depends on, or else all that have symbols.
  [[noreturn]] void refuse(ErrorCode code, const std::string& problem,
                           std::vector<sym::Expr> blamed = {}) const {
    if (blamed.empty()) {
      for (const InputBinder::Symbol& symbol : binder_.symbols()) blamed.push_back(symbol.expr);
    }
    const std::string sizes = binder_.describe(blamed, symbols_);
    fail(code, "{}{}{}", problem, sizes.empty() ? "" : "; ", sizes);
  }

 private:
  const InputBinder& binder_;
  std::span<const int64_t> symbols_;
  std::vector<int64_t> slots_;
};

Sizer::Sizer(const module::Plan& plan, std::span<const module::KernelEntry> kernels,
             const module::Signature& signature, int threads)
    : plan_(plan),
      kernels_(kernels),
      binder_(plan.inputs, signature),
      threads_(threads),
      threads_slot_(tape_.symbol(std::string(module::threads_symbol))) {
  for (const auto& symbol : binder_.symbols()) symbols_.push_back(tape_.add(symbol.expr));
  for (const module::Check& check : plan.checks) {
    checks_.push_back({tape_.add(check.condition), add(check.values)});
  }
  for (const module::Port& port : plan.outputs) output_shapes_.push_back(add(port.shape));

  std::vector<Lifetime> lifetimes;
  for (const module::Buffer& buffer : plan.buffers) {
    const bool in_arena = buffer.kind == module::BufferKind::arena;
    arena_position_.push_back(in_arena ? static_cast<int>(lifetimes.size()) : -1);
    if (!in_arena) continue;
    lifetimes.push_back({buffer.first_use, buffer.last_use});
    arena_sizes_.push_back(tape_.add(buffer.bytes));
  }
  arena_ = ArenaPlanner(std::move(lifetimes));

  for (const module::Dispatch& dispatch : plan.dispatches) {
    std::vector<AddressSlots> addresses;
    for (const auto& address : dispatch.addresses) {
      addresses.push_back({tape_.add(address.byte_offset), tape_.add(address.first_byte),
                           tape_.add(address.end_byte)});
    }
    dispatches_.push_back({argument_bytes_, std::move(addresses), add(dispatch.scalars),
                           tape_.add(dispatch.tasks), tape_.add(dispatch.scratch_bytes),
                           tape_.add(dispatch.turns), tape_.add(dispatch.operations),
                           tape_.add(dispatch.bytes_read), tape_.add(dispatch.bytes_written)});
    argument_bytes_ +=
        align_up(kernels[dispatch.kernel].arguments.bytes, alignof(std::max_align_t));
  }
}

Sizer::Slots Sizer::add(const std::vector<sym::Expr>& exprs) {
  Slots slots;
  for (const sym::Expr& expr : exprs) slots.push_back(tape_.add(expr));
  return slots;
}

void Sizer::run_checks(const Values& values) const {
  for (size_t i = 0; i < checks_.size(); ++i) {
    if (values[checks_[i].condition] >= 0) continue;
    const module::Check& check = plan_.checks[i];
    std::string message = check.message;
    size_t place = 0;
    for (const Tape::Slot slot : checks_[i].values) {
      place = message.find("{}", place);
      if (place == std::string::npos) break;
      message.replace(place, 2, std::to_string(values[slot]));
    }
    std::vector<sym::Expr> blamed = check.values;
    blamed.push_back(check.condition);
    values.refuse(ErrorCode::invalid_input,
                  check.origin.empty() ? message : check.origin + ": " + message, blamed);
  }
  // The compiler took the symbols' ranges for granted too.
  for (size_t i = 0; i < symbols_.size(); ++i) {
    const sym::Expr& symbol = binder_.symbols()[i].expr;
    const auto [least, most] = symbol.range();
    if (values.symbol(i) < least) {
      values.refuse(ErrorCode::invalid_input, fmt::format("a size must be at least {}", least),
                    {symbol});
    }
    if (values.symbol(i) > most) {
      values.refuse(ErrorCode::invalid_input, fmt::format("a size must be at most {}", most),
                    {symbol});
    }
  }
}

void Sizer::size_dispatches(const Values& values, std::span<const int64_t> arena_offsets,
                            SizedPlan& sized) const {
  sized.arguments.resize(argument_bytes_);
  sized.dispatches.reserve(dispatches_.size());
  for (size_t position = 0; position < dispatches_.size(); ++position) {
    const module::Dispatch& dispatch = plan_.dispatches[position];
    const DispatchSlots& slots = dispatches_[position];
    const int64_t tasks = std::max<int64_t>(values[slots.tasks], 0);
    Work& work = sized.dispatches.emplace_back(Work{tasks, values.or_zero(slots.operations),
                                                    values.or_zero(slots.bytes_read),
                                                    values.or_zero(slots.bytes_written)});
    if (tasks == 0) {
      // What it would have been given may divide by the extent that is 0.
      sized.addresses.resize(sized.addresses.size() + dispatch.addresses.size());
      continue;
    }
    work.scratch_bytes = values.bytes(slots.scratch_bytes);
    work.turns = values[slots.turns];
    sized.scratch_bytes = std::max(sized.scratch_bytes, work.scratch_bytes);
    for (size_t i = 0; i < dispatch.addresses.size(); ++i) {
      const int in_arena = arena_position_[dispatch.addresses[i].buffer];
      const int64_t start = in_arena < 0 ? 0 : arena_offsets[in_arena];
      const auto [offset, first_byte, end_byte] = slots.addresses[i];
      sized.addresses.push_back({start + values.allocatable(values[offset]),
                                 start + values.bytes(first_byte), start + values.bytes(end_byte),
                                 dispatch.addresses[i].is_written});
    }
    const auto& layout = kernels_[dispatch.kernel].arguments.scalars;
    for (size_t i = 0; i < layout.size(); ++i) {
      const int64_t value = values[slots.scalars[i]];
      if (!store_scalar(&sized.arguments[slots.argument_offset + layout[i].offset], layout[i].type,
                        value)) {
        values.refuse(ErrorCode::invalid_input,
                      fmt::format("{}: {} does not fit a kernel's {} argument",
                                  dispatch.origins.empty() ? dispatch.family : dispatch.origins[0],
                                  value, onnx_name(layout[i].type)),
                      {dispatch.scalars[i]});
      }
    }
  }
}

SizedPlan Sizer::size(std::span<const int64_t> symbol_values) const {
  const Values values(*this, symbol_values);
  run_checks(values);

  SizedPlan sized{{symbol_values.begin(), symbol_values.end()}};
  for (size_t i = 0; i < output_shapes_.size(); ++i) {
    std::vector<int64_t>& shape = sized.output_shapes.emplace_back();
    for (const Tape::Slot slot : output_shapes_[i]) shape.push_back(values[slot]);
    sized.output_bytes.push_back(values.allocatable(byte_count(plan_.outputs[i].type, shape)));
  }
  int64_t total = 0;
  sized.arena_sizes.reserve(arena_sizes_.size());
  for (const Tape::Slot slot : arena_sizes_) {
    total = values.allocatable(total + sized.arena_sizes.emplace_back(values.bytes(slot)));
  }
  const ArenaPlanner::Placement placement = arena_.place(sized.arena_sizes);
  sized.arena_bytes = placement.bytes;
  size_dispatches(values, placement.offsets, sized);
  return sized;
}

}  // namespace anyshape::runtime
