#include "schedule/gpu/attention_stages.h"

#include <algorithm>
#include <cmath>

#include "graph/analysis/contraction.h"
#include "schedule/restructure.h"
#include "schedule/softmax.h"
#include "schedule/stages.h"
#include "target/tuning/gpu_schedules.h"
#include "tensor/patterns.h"

namespace anyshape::schedule::gpu {

using tensor::Function;
using tensor::Op;
using tensor::Role;
using tensor::stage_with;
using tensor::Value;

namespace {

GemmAxes axes_of(const Op& product) {
  const graph::Contraction contraction = graph::match_contraction(product).value();
  return {contraction.row_axes.back(), contraction.column_axis, product.rank()};
}

// The load in a factor of `product`, under any casts.
tensor::Scalar load_of(const Op& product, int side) {
  return tensor::loads_in(product.body->operands[side]).at(0);
}

// Gives the queries, keys and values a stage each, which computes the panels and maps that it
// reads.
void stage_tiles(Function& group, const GemmAxes& first, const GemmAxes& second) {
  const auto add_tile = [&](Role product, int side, int innermost) {
    const Value stage = stage_with(group, product);
    const Value tile = cache_read(group, stage, load_of(group[stage], side), innermost);
    group[tile].role = side == 0 ? Role::lhs_tile : Role::rhs_tile;
  };
  add_tile(Role::scores, 0, first.rows);
  add_tile(Role::scores, 1, first.k);
  add_tile(Role::contraction, 1, second.columns);
  for (Value stage = group.size() - 1; stage-- > 0 && group[stage].body;) {
    const Role role = group[stage].role;
    if (role == Role::none || role == Role::panels || role == Role::statistic) {
      inline_stage(group, stage);
    }
  }
}

void pad_keys(Function& group, const GemmAxes& first, const GemmAxes& second, int64_t tile_keys) {
  const Value scores = stage_with(group, Role::scores);
  const Value product = stage_with(group, Role::contraction);
  const tensor::Scalar zero = tensor::constant_bits(group[factor_of(group, product, 1)].type, 0);
  pad_axis(group, factor_of(group, scores, 1), first.columns, tile_keys, zero);
  pad_axis(group, scores, first.columns, tile_keys);
  pad_axis(group, stage_with(group, Role::logits), second.columns, tile_keys,
           tensor::constant(DType::f32, -INFINITY));
  pad_axis(group, stage_with(group, Role::weights), second.columns, tile_keys);
  pad_axis(group, factor_of(group, product, 1), second.k, tile_keys, zero);
  for (const Role role : {Role::maximum, Role::total, Role::contraction}) {
    pad_reduction(group[stage_with(group, role)], tile_keys);
  }
}

}  // namespace

bool suits_online_softmax(const Function& group) {
  if (tensor::kind_of(group) != tensor::GroupKind::attention) return false;
  const Op& product = group[stage_with(group, Role::contraction)];
  const int64_t width = product.shape[product.vector_axis].constant().value_or(0);
  if (width < 2 || width > tuning::gpu_attention_most_values) return false;

  // Whatever the scores are computed from has to be inlined into the tiles.
  const std::function<bool(const Op&)> reads_maps = [&](const Op& op) {
    return std::ranges::all_of(tensor::loads_in(op.body), [&](const tensor::Scalar& load) {
      const Op& source = group[load->source];
      return !source.body ||
             (graph::is_elementwise(source) && is_plain_load(load) && reads_maps(source));
    });
  };
  return reads_maps(group[stage_with(group, Role::scores)]);
}

std::pair<GemmAxes, GemmAxes> stage_attention(Function& group, int64_t tile_keys) {
  const GemmAxes first = axes_of(group[stage_with(group, Role::scores)]);
  const GemmAxes second = axes_of(group[stage_with(group, Role::contraction)]);
  defer_normalization(group);
  stage_tiles(group, first, second);
  pad_keys(group, first, second, tile_keys);
  return {first, second};
}

Value factor_of(const Function& group, Value product, int side) {
  return load_of(group[product], side)->source;
}

}  // namespace anyshape::schedule::gpu
