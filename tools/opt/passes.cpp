#include "passes.h"

#include <array>

#include "base/error.h"
#include "compiler/backend.h"
#include "compiler/pipeline.h"
#include "graph/fuse/fuse.h"
#include "graph/fuse/hoist.h"
#include "graph/fuse/inline.h"
#include "graph/layout/concat.h"
#include "graph/layout/growth.h"
#include "graph/layout/layout.h"
#include "graph/layout/reshape.h"
#include "graph/layout/words.h"
#include "graph/quantize/halves.h"
#include "graph/select/causal.h"
#include "graph/select/select.h"
#include "graph/simplify/reciprocals.h"
#include "graph/simplify/siblings.h"
#include "graph/simplify/simplify.h"
#include "graph/simplify/slices.h"
#include "ir_text/bufferize_report.h"
#include "kernel/math/math.h"
#include "kernel/narrow.h"
#include "kernel/unroll.h"
#include "lower/lower.h"
#include "module/plan_text.h"

namespace anyshape::opt {
namespace {

tensor::Function& function_of(Ir& ir) {
  auto* function = std::get_if<tensor::Function>(&ir);
  if (function == nullptr) fail(ErrorCode::invalid_input, "it needs Tensor IR");
  return *function;
}

target::Target target_of(std::string_view options) {
  return portable_form(target::parse_target(options.empty() ? "x86-64-v3" : options));
}

template <void (*pass)(tensor::Function&)>
void on_function(Ir& ir, std::string_view /*options*/) {
  pass(function_of(ir));
}

template <void (*pass)(kernel::Kernel&)>
void on_kernels(Ir& ir, std::string_view /*options*/) {
  auto* kernels = std::get_if<Kernels>(&ir);
  if (kernels == nullptr) fail(ErrorCode::invalid_input, "it needs Kernel IR");
  for (kernel::Kernel& kernel : *kernels) pass(kernel);
}

template <bool fast_math>
void select(Ir& ir, std::string_view options) {
  graph::select_algorithms(function_of(ir), target_of(options), fast_math);
}

void hoist(Ir& ir, std::string_view options) {
  if (!options.empty() && options != "prepare") {
    fail(ErrorCode::invalid_input, "its only option is 'prepare'");
  }
  tensor::Function prepare = graph::hoist_constants(function_of(ir));
  if (options == "prepare") ir = std::move(prepare);
}

void report_buffers(Ir& ir, std::string_view options) {
  ir = bufferize::report(function_of(ir), options);
}

void make_room(tensor::Function& function) { graph::reserve_kv_cache_capacity(function); }

template <kernel::Kernel (*take)(lower::Launch)>
void on_groups(Ir& ir, std::string_view options) {
  const target::Target target = target_of(options);
  Kernels kernels;
  for (graph::Group& group : graph::extract_groups(function_of(ir))) {
    lower::Recipe recipe = compiler::recipe_for(std::move(group.function), target);
    for (size_t i = 0; i < recipe.launches.size(); ++i) {
      kernels.push_back(take(std::move(recipe.launches[i])));
      kernels.back().name = fmt::format("{}_{}", recipe.family, group.result);
      if (recipe.launches.size() > 1) kernels.back().name += fmt::format("_{}", i);
    }
  }
  ir = std::move(kernels);
}

kernel::Kernel as_generated(lower::Launch launch) {
  launch.kernel.scalars = lower::free_symbols(launch.kernel);
  return std::move(launch.kernel);
}

kernel::Kernel finished(lower::Launch launch) {
  return lower::finish(std::move(launch.kernel), launch.parameters).kernel;
}

void report_plan(Ir& ir, std::string_view options) {
  tensor::Function& function = function_of(ir);
  compiler::optimize(function);
  ir = module::to_string(compiler::plan_program(function, target_of(options)).program.run);
}

constexpr auto table = std::to_array<Pass>({
    {"simplify", "", "fold constants, share operations, compose views",
     on_function<graph::simplify>},
    {"share-equal-ops", "", "share equal operations and drop dead ones",
     on_function<graph::share_equal_ops>},
    {"push-down-slices", "", "compute only the index of an axis that is read",
     on_function<graph::push_down_slices>},
    {"merge-siblings", "", "merge products of one operand with several constants",
     on_function<graph::merge_sibling_products>},
    {"round-to-float16", "", "round the operands of products to float16",
     on_function<graph::round_to_float16>},
    {"select", "TARGET", "choose algorithms and packed forms", select<true>},
    {"select-strict", "TARGET", "the same without fast maths", select<false>},
    {"reciprocals", "", "multiply instead of dividing by powers of two",
     on_function<graph::multiply_by_reciprocals>},
    {"skip-masked", "", "find the steps that a causal mask makes needless",
     on_function<graph::bound_masked_reductions>},
    {"dissolve-concats", "", "let users read the parts of a concat",
     on_function<graph::dissolve_concats>},
    {"make-room", "", "give strides with spare room to an output that extends an input",
     on_function<make_room>},
    {"assign-layouts", "", "give strides to what is stored", on_function<graph::assign_layouts>},
    {"eliminate-contiguous", "", "drop needless copies", on_function<graph::eliminate_contiguous>},
    {"lower-reshape", "", "turn reshapes into aliases", on_function<graph::lower_reshape>},
    {"alias-words", "", "read narrow integers as words where they lie",
     on_function<graph::alias_words>},
    {"hoist", "prepare", "take out work on constants; or go on with that work", hoist},
    {"inline", "", "move elementwise computes into their users",
     on_function<graph::inline_elementwise>},
    {"fuse", "", "inline, then group computes into kernels", on_function<graph::fuse>},
    {"bufferize", "OPTION,...",
     "print a fused function with its copies and buffers. Options: "
     "analysis-only, print-conflicts, copy-before-write, default-memory-space=SPACE, "
     "must-infer-memory-space",
     report_buffers},
    {"generate-loops", "TARGET", "schedule each group and give its kernels",
     on_groups<as_generated>},
    {"lower", "TARGET", "the same, with arguments for sizes, and with barriers",
     on_groups<finished>},
    {"unroll", "", "replace unrolled loops by their iterations", on_kernels<kernel::unroll_loops>},
    {"expand-math", "", "replace exp, erf and the like by arithmetic",
     on_kernels<kernel::expand_math>},
    {"expand-narrow", "", "replace narrow types by bit operations",
     on_kernels<kernel::expand_narrow>},
    {"plan", "TARGET", "run the whole pipeline on an imported function, and print the run's Plan",
     report_plan},
});

}  // namespace

std::span<const Pass> passes() { return table; }

}  // namespace anyshape::opt
