#include "support/oracle.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "support/emulated.h"
#include "support/guarded.h"
#include "support/run_model.h"
#include "tensor/arithmetic.h"
#include "tensor/eval/evaluate.h"
#include "tensor/text/scalar_text.h"

namespace anyshape::testing {
namespace {

bool is_admissible(const tensor::Function& function, const sym::Values& sizes) {
  constexpr double most_steps = 1e6;
  for (const module::Check& check : function.checks) {
    if (sym::evaluate(check.condition, sizes) < 0) return false;
  }
  double total = 0;
  for (const tensor::Op& op : function.ops) {
    double steps = 1;
    for (const tensor::Shape* extents : {&op.shape, &op.reduction}) {
      for (const sym::Expr& extent : *extents) {
        bool is_known = true;
        sym::for_each_symbol(
            extent, [&](const sym::Atom& symbol) { is_known &= sizes.contains(symbol->name); });
        if (!is_known) continue;
        steps *= static_cast<double>(std::max<int64_t>(sym::evaluate(extent, sizes), 1));
      }
    }
    total += steps;
  }
  return total <= most_steps;
}

uint64_t bits_at(const Array& array, size_t position) {
  uint64_t bits = 0;
  const size_t size = size_of(array.type);
  std::memcpy(&bits, array.bytes.data + position * size, size);
  return bits;
}

std::string array_difference(const Array& actual, const Array& expected, double tolerance) {
  const DType type = expected.type;
  if (actual.type != type || actual.shape != expected.shape ||
      actual.bytes.size != expected.bytes.size) {
    return fmt::format("it is {}{}, not {}{}", short_name(actual.type), actual.shape,
                       short_name(type), expected.shape);
  }
  const size_t count = expected.bytes.size / size_of(type);
  double scale = 1;
  for (size_t i = 0; i < count; ++i) {
    const double value = std::abs(tensor::to_double(type, bits_at(expected, i)));
    if (std::isfinite(value)) scale = std::max(scale, value);
  }
  for (size_t i = 0; i < count; ++i) {
    const uint64_t got = bits_at(actual, i);
    const uint64_t wanted = bits_at(expected, i);
    if (got == wanted) continue;
    const double a = tensor::to_double(type, got);
    const double b = tensor::to_double(type, wanted);
    const bool is_close = std::abs(a - b) <= tolerance * scale || (std::isnan(a) && std::isnan(b));
    if (is_float(type) && is_close) continue;
    return fmt::format("element {} of {} is {}, not {}", i, expected.shape,
                       tensor::element_text(type, got), tensor::element_text(type, wanted));
  }
  return "";
}

std::vector<Array> outputs_of(const module::Program& program, std::span<const Array> inputs,
                              int threads) {
  if (!program.run.steps.empty()) {
    runtime::Model model({}, {program}, threads);
    return run_model(model, inputs);
  }
  Trace trace = trace_program(program, inputs, threads);
  if (target::runs_on_host(program.target)) {
    play_guarded(program, trace, threads == 2 ? GuardedEnd::first : GuardedEnd::last);
  } else {
    play_emulated(program, trace);
  }
  return trace.output_arrays();
}

}  // namespace

std::vector<target::Target> host_variants() {
  std::vector<target::Target> targets;
  for (const char* name : {"x86-64-v2", "x86-64-v3", "x86-64-v4", "aarch64"}) {
    target::Target target = target::parse_target(name);
    if (!target::runs_on_host(target)) {
      const target::Target other = std::exchange(target, target::host_target());
      target.machine.vector_bytes = other.machine.vector_bytes;
      target.machine.vector_registers = other.machine.vector_registers;
    }
    targets.push_back(target);
  }
  for (const target::Target& target : cpu_targets_for(target::host_target())) {
    if (!target.extensions.empty()) targets.push_back(target);
  }
  return targets;
}

std::string describe(const target::Target& target) {
  return fmt::format("{} with {} registers of {} bytes", target.name,
                     target.machine.vector_registers, target.machine.vector_bytes);
}

std::optional<sym::Values> random_sizes(const tensor::Function& function, Random& random) {
  for (int attempt = 0; attempt < 200; ++attempt) {
    sym::Values sizes;
    int64_t last = 1;
    for (const tensor::Value input : function.inputs()) {
      for (const sym::Expr& extent : function[input].shape) {
        if (!extent.is_symbol() || sizes.contains(extent.name())) continue;
        last = random.pick<int64_t>({random.below(3), 1, last, random.between(2, 6),
                                     random.between(2, 9), random.between(5, 20),
                                     random.between(15, 70), random.pick({16, 64, 131, 600})});
        sizes[extent.name()] = std::clamp(last, extent.range().min, extent.range().max);
      }
    }
    if (is_admissible(function, sizes)) return sizes;
  }
  return std::nullopt;
}

Array random_array(DType type, std::vector<int64_t> shape, Random& random) {
  size_t count = 1;
  for (const int64_t extent : shape) count *= extent;
  const size_t size = size_of(type);
  std::vector<std::byte> bytes(count * size);
  for (size_t i = 0; i < count; ++i) {
    const double wide = random.between(-128, 128) / 128.0;
    const auto narrow = static_cast<float>(wide);
    const int64_t integer = random.below(type == DType::boolean ? 2 : 100);
    const void* element = &integer;
    if (type == DType::f32) element = &narrow;
    if (type == DType::f64) element = &wide;
    std::memcpy(&bytes[i * size], element, size);
  }
  return {type, std::move(shape), Bytes::own(std::move(bytes))};
}

std::vector<Array> random_inputs(const tensor::Function& function, const sym::Values& sizes,
                                 Random& random) {
  std::vector<Array> inputs;
  for (const tensor::Value input : function.inputs()) {
    std::vector<int64_t> shape;
    for (const sym::Expr& extent : function[input].shape) {
      shape.push_back(sym::evaluate(extent, sizes));
    }
    inputs.push_back(random_array(function[input].type, std::move(shape), random));
  }
  return inputs;
}

std::string difference(std::span<const Array> actual, std::span<const Array> expected,
                       double tolerance) {
  if (actual.size() != expected.size()) return "the numbers of outputs differ";
  for (size_t i = 0; i < actual.size(); ++i) {
    const std::string found = array_difference(actual[i], expected[i], tolerance);
    if (!found.empty()) return fmt::format("output {}: {}", i, found);
  }
  return "";
}

std::string difference_from_evaluator(const module::Program& program,
                                      const tensor::Function& function,
                                      std::span<const Array> inputs, double tolerance) {
  const std::vector<Array> expected = tensor::evaluate(function, inputs);
  const bool is_emulated = !target::runs_on_host(program.target);
  for (const int threads : is_emulated ? std::vector{2} : std::vector{1, 2, 7}) {
    std::string found;
    try {
      found = difference(outputs_of(program, inputs, threads), expected, tolerance);
    } catch (const Error& error) {
      found = error.what();
    }
    if (!found.empty()) return fmt::format("with {} threads, {}", threads, found);
  }
  return "";
}

std::string difference_at_random_sizes(const module::Program& program,
                                       const tensor::Function& function, Random& random,
                                       int count) {
  std::vector<sym::Values> tried;
  for (int run = 0; run < count; ++run) {
    const auto sizes = random_sizes(function, random);
    if (!sizes || std::count(tried.begin(), tried.end(), *sizes) > 0) continue;
    tried.push_back(*sizes);
    const std::string found =
        difference_from_evaluator(program, function, random_inputs(function, *sizes, random));
    if (!found.empty()) return fmt::format("at {} {}", *sizes, found);
  }
  return "";
}

}  // namespace anyshape::testing
