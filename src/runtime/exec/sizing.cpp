#include "runtime/exec/sizing.h"

namespace anyshape::runtime {

Sizer::Sizer(const module::Plan& plan, std::span<const module::KernelEntry> kernels,
             const module::Signature& signature, int threads)
    : plan_(plan),
      symbols_(plan, signature, threads),
      check_formulas_(symbols_),
      output_formulas_(symbols_),
      segment_(plan, 0, plan.steps.empty() ? static_cast<int>(plan.dispatches.size()) : 0, kernels,
               symbols_) {
  for (const module::Check& check : plan.checks) checks_.push_back(check_formulas_.add(check));
  for (const module::Growth& growth : plan.growths) {
    grown_lengths_.push_back(check_formulas_.add(growth.length));
  }
  for (const module::Port& port : plan.outputs) {
    output_shapes_.push_back(output_formulas_.add(port.shape));
  }
}

SizedPlan Sizer::size(std::span<const int64_t> symbol_values) const {
  SizedPlan sized;
  std::vector<int64_t> all(symbol_values.begin(), symbol_values.end());
  all.resize(symbols_.given_count());
  size(all, sized, nullptr);
  return sized;
}

void Sizer::size(std::span<const int64_t> symbol_values, SizedPlan& sized,
                 const SizedPlan* latest) const {
  const Values values(check_formulas_, symbol_values, sized.slots);
  for (const Formulas::CheckSlots& check : checks_) values.require(check);
  for (size_t i = 0; i < binder().symbols().size(); ++i) {
    values.require_in_range(binder().symbols()[i].expr, symbol_values[i], "");
  }
  sized.grown_lengths.clear();
  for (const Bytecode::Slot slot : grown_lengths_)
    sized.grown_lengths.push_back(values.or_zero(slot));
  if (!plan_.steps.empty()) return;
  size_outputs(symbol_values, sized);
  segment_.size(symbol_values, sized, latest);
}

void Sizer::size_outputs(std::span<const int64_t> symbol_values, SizedPlan& sized) const {
  const Values values(output_formulas_, symbol_values, sized.slots);
  sized.output_shapes.resize(output_shapes_.size());
  sized.output_bytes.clear();
  for (size_t i = 0; i < output_shapes_.size(); ++i) {
    std::vector<int64_t>& shape = sized.output_shapes[i];
    shape.clear();
    for (const Bytecode::Slot slot : output_shapes_[i]) shape.push_back(values[slot]);
    sized.output_bytes.push_back(values.allocatable(byte_count(plan_.outputs[i].type, shape)));
  }
}

}  // namespace anyshape::runtime
