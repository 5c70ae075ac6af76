#include "graph/select/filters.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numeric>
#include <span>

#include "graph/analysis/access.h"
#include "sym/estimate.h"
#include "tensor/eval/evaluate.h"
#include "tensor/rewrite.h"

namespace anyshape::graph {

using tensor::Function;
using tensor::Op;

namespace {

// What the evaluator may compute for one convolution: about a second's work.
constexpr double most_evaluated_elements = 32 << 20;

// The least shares of a filter. Each is well under the least in the trained ResNet-18, ResNet-50
// and DETR, which are 1, 0.17, 0.095 and 0.0018.
constexpr double least_nonzero = 3.0 / 4;
constexpr double least_of_each_sign = 1.0 / 16;
constexpr double least_effective = 1.0 / 16;
constexpr double least_tap_energy = 1.0 / 1024;

constexpr size_t few_magnitudes = 16;
// Weights that fit a fixed-point type of this many bits, times small integers, add up exactly.
constexpr int fixed_point_bits = 15;
// With an input whose square is finite, no transformed product can then overflow.
constexpr double largest_norm = 1e9;

std::optional<Array> evaluate_weights(const Function& function, tensor::Value value) {
  if (const Op& op = function[value]; op.kind == tensor::OpKind::constant) {
    return Array{op.type, tensor::static_shape(op.shape).value(), op.data};
  }
  Function part;
  const tensor::Value copy = tensor::copy_values(function, {value}, part)[0];
  part.outputs = {{"weights", copy}};
  double elements = 0;
  for (const Op& op : part.ops) {
    // A bad index is the run's to report.
    if (op.body && checks_indices(op.body)) return std::nullopt;
    if (op.kind == tensor::OpKind::constant) continue;
    elements += sym::estimate(sym::product(op.shape)) * sym::estimate(sym::product(op.reduction));
  }
  if (elements > most_evaluated_elements) return std::nullopt;
  return tensor::evaluate(part, {})[0];
}

bool has_few_magnitudes(std::span<const float> filter) {
  std::vector<float> seen;
  for (const float weight : filter) {
    if (std::ranges::find(seen, std::abs(weight)) == seen.end()) seen.push_back(std::abs(weight));
    if (seen.size() > few_magnitudes) return false;
  }
  return true;
}

bool is_fixed_point(std::span<const float> filter, float largest) {
  const double unit = std::min(std::ldexp(1.0, std::ilogb(largest) + 1 - fixed_point_bits), 1.0);
  return std::ranges::all_of(filter, [&](float weight) { return std::fmod(weight, unit) == 0; });
}

bool looks_learned(std::span<const float> filter) {
  std::array<double, Filters::taps> tap_energy{};
  double magnitudes = 0;
  float largest = 0;
  int64_t positive = 0;
  int64_t negative = 0;
  for (size_t first = 0; first < filter.size(); first += Filters::taps) {
    for (size_t tap = 0; tap < Filters::taps; ++tap) {
      const float weight = filter[first + tap];
      tap_energy[tap] += double{weight} * weight;
      magnitudes += std::abs(weight);
      largest = std::max(largest, std::abs(weight));
      positive += static_cast<int64_t>(weight > 0);
      negative += static_cast<int64_t>(weight < 0);
    }
  }
  const double energy = std::accumulate(tap_energy.begin(), tap_energy.end(), 0.0);
  if (energy == 0) return true;
  const auto share = [&](auto count) {
    return static_cast<double>(count) / static_cast<double>(filter.size());
  };
  // As many weights of one magnitude would have the same two norms.
  const double effective = magnitudes * magnitudes / energy;
  return std::sqrt(energy) <= largest_norm && share(positive + negative) >= least_nonzero &&
         share(std::min(positive, negative)) >= least_of_each_sign &&
         share(effective) >= least_effective &&
         std::ranges::min(tap_energy) >= least_tap_energy * energy && !has_few_magnitudes(filter) &&
         !is_fixed_point(filter, largest);
}

std::vector<std::span<const float>> each_filter(const Filters& filters) {
  const size_t length = filters.inputs * Filters::taps;
  std::vector<std::span<const float>> result;
  for (size_t first = 0; first < filters.weights.size(); first += length) {
    result.push_back(std::span(filters.weights).subspan(first, length));
  }
  return result;
}

}  // namespace

std::optional<Filters> read_filters(const Function& function, const Op& op,
                                    const Contraction& contraction) {
  const tensor::ScalarNode& load = *contraction.columns;
  const auto inputs = op.reduction[2].constant();
  const auto outputs = op.shape[contraction.column_axis].constant();
  if (!inputs || !outputs || !load.guards.empty()) return std::nullopt;

  sym::Expr start =
      tensor::linear_index(load.indices, tensor::row_major_strides(function[load.source].shape));
  std::vector<int64_t> strides;
  for (const std::string& axis :
       {tensor::output_axis_name(contraction.column_axis), tensor::reduction_axis_name(2),
        tensor::reduction_axis_name(0), tensor::reduction_axis_name(1)}) {
    const auto stride = sym::stride_of(start, axis);
    if (!stride || !stride->is_constant()) return std::nullopt;
    strides.push_back(stride->offset());
    start = sym::substitute(start, {{axis, 0}});
  }
  if (!start.is_constant() ||
      static_cast<double>(*outputs) * static_cast<double>(*inputs) * Filters::taps >
          most_evaluated_elements) {
    return std::nullopt;
  }
  const std::optional<Array> source = evaluate_weights(function, load.source);
  if (!source) return std::nullopt;

  Filters filters{.inputs = static_cast<size_t>(*inputs)};
  filters.weights.resize(*outputs * *inputs * Filters::taps);
  float* next = filters.weights.data();
  for (int64_t output = 0; output < *outputs; ++output) {
    for (int64_t input = 0; input < *inputs; ++input) {
      for (int64_t y = 0; y < 3; ++y) {
        for (int64_t x = 0; x < 3; ++x) {
          const int64_t position = start.offset() + output * strides[0] + input * strides[1] +
                                   y * strides[2] + x * strides[3];
          std::memcpy(next++, source->bytes.data + position * sizeof(float), sizeof(float));
        }
      }
    }
  }
  return filters;
}

bool look_learned(const Filters& filters) {
  return std::ranges::all_of(each_filter(filters), looks_learned);
}

std::vector<float> channel_shares(const Filters& filters) {
  const std::vector<std::span<const float>> all = each_filter(filters);
  std::vector<float> shares(filters.inputs);
  std::vector<double> energies(filters.inputs);
  for (const std::span<const float> filter : all) {
    for (size_t input = 0; input < filters.inputs; ++input) {
      double energy = 0;
      for (const double weight : filter.subspan(input * Filters::taps, Filters::taps)) {
        energy += weight * weight;
      }
      energies[input] = energy;
    }
    const double total = std::accumulate(energies.begin(), energies.end(), 0.0);
    if (total == 0) continue;
    const double scale = 1 / (total * static_cast<double>(all.size()));
    for (size_t input = 0; input < filters.inputs; ++input) {
      shares[input] += static_cast<float>(energies[input] * scale);
    }
  }
  return shares;
}

}  // namespace anyshape::graph
