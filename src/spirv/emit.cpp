#include "base/error.h"
#include "kernel/math/division.h"
#include "kernel/math/estimates.h"
#include "kernel/matrices.h"
#include "kernel/narrow.h"
#include "kernel/unroll.h"
#include "kernel/verify.h"
#include "module/spirv_image.h"
#include "spirv/arithmetic.h"
#include "spirv/compile.h"
#include "spirv/copies.h"
#include "spirv/matrices.h"
#include "spirv/stores.h"
#include "spirv/subgroups.h"

namespace anyshape::spirv {

using kernel::Block;
using kernel::LoopKind;
using kernel::Statement;
using kernel::StatementKind;

namespace {

// No kernel can have a symbol of this name.
constexpr const char* exact_division = "exact division";

class Emitter {
 public:
  Emitter(const kernel::Kernel& kernel, kernel::WorkgroupLayout layout, const Aligned& aligned)
      : kernel_(kernel),
        launch_(builder_, argument_layout(kernel)),
        indices_(builder_),
        memory_(builder_, indices_, launch_, kernel, std::move(layout), aligned),
        matrices_(builder_, memory_, kernel) {}

  Words emit() {
    if (kernel::uses_matrices(kernel_)) builder_.use_matrices();
    define_scalars();
    define_built_ins();
    define_exact_division();
    builder_.branch(launch_.has_task(), [&] { emit_block(kernel_.body); });
    return builder_.finish(kernel_.threads);
  }

 private:
  Context context() { return {builder_, launch_, indices_, memory_}; }

  void define_scalars() {
    const std::vector<DType> types = kernel::scalar_types(kernel_);
    for (int i = 0; i < std::ssize(types); ++i) {
      indices_.define_lazily(kernel_.scalars[i].name(),
                             types[i] == DType::i64 ? DType::i64 : DType::i32,
                             [this, i] { return launch_.scalar(i); });
    }
  }

  void define_built_ins() {
    const auto define = [&](const sym::Expr& symbol, const std::function<Id()>& emit) {
      indices_.define_lazily(symbol.name(), DType::i32, [this, emit] {
        builder_.require(spv::CapabilityGroupNonUniform);
        return builder_.at_entry(emit);
      });
    };
    define(kernel::subgroup_count(),
           [this] { return emit_subgroup_count(builder_, kernel_.threads); });
    define(kernel::subgroup_index(), [this] { return built_in(spv::BuiltInSubgroupId); });
    define(kernel::is_elected(), [this] {
      const Id is_elected = builder_.pure(spv::OpGroupNonUniformElect, DType::boolean,
                                          {builder_.word(spv::ScopeSubgroup)});
      return emit_cast(builder_, DType::i32, DType::boolean, is_elected);
    });
  }

  void define_exact_division() {
    indices_.define_lazily(exact_division, DType::i32, [this] {
      return builder_.specialization_constant(module::exact_division_constant, 0);
    });
  }

  Id built_in(spv::BuiltIn name) { return builder_.built_in(name, builder_.type(DType::u32)); }

  void emit_block(const Block& block) {
    for (const Statement& statement : block) emit_statement(statement);
  }

  void emit_statement(const Statement& statement) {
    switch (statement.kind) {
      case StatementKind::loop:
        return emit_loop(statement);
      case StatementKind::branch:
        return builder_.branch(
            indices_.all_hold({statement.value}), [&] { emit_block(statement.body); },
            [&] { emit_block(statement.otherwise); });
      case StatementKind::let:
        return emit_let(statement);
      case StatementKind::allocate:
        memory_.allocate(statement.buffer, statement.value);
        if (open_loops_ > 0) memory_.clear_registers(statement.buffer);
        return;
      case StatementKind::store:
        return emit_store(context(), statement);
      case StatementKind::prefetch:
        return;
      case StatementKind::barrier:
        return emit_barrier();
      case StatementKind::subgroup_reduce:
        return emit_subgroup_reduction(statement);
      case StatementKind::matrix:
        return matrices_.emit(statement);
      case StatementKind::copy:
      case StatementKind::commit:
      case StatementKind::wait:
        return emit_copy_statement(context(), statement);
      case StatementKind::reduce:
        internal_error("kernel '{}' has a reduction that was not expanded", kernel_.name);
    }
  }

  void emit_let(const Statement& let) {
    const std::string& name = let.variable.name();
    if (!let.stored) {
      return indices_.define(name, indices_.type_of(let.value), indices_.value(let.value));
    }
    const sym::Range promised = let.variable.range();
    const bool is_short = let.stored->type == DType::i32 ||
                          (fits_32_bits(promised.min) && fits_32_bits(promised.max));
    const tensor::Scalar data = tensor::cast(is_short ? DType::i32 : DType::i64, let.stored);
    indices_.define(name, data->type, Values(context(), 0).value(data));
  }

  void emit_loop(const Statement& loop) {
    const DType type = indices_.type_of(loop.value);
    const auto emit_iteration = [&](Id iteration) {
      indices_.define(loop.variable.name(), type, iteration);
      emit_block(loop.body);
    };
    switch (loop.loop) {
      case LoopKind::serial:
        memory_.forget_loads();
        ++open_loops_;
        builder_.loop(type, indices_.value(loop.value), emit_iteration);
        --open_loops_;
        return;
      case LoopKind::task:
        return emit_iteration(emit_cast(builder_, type, DType::u32, launch_.task()));
      case LoopKind::thread: {
        const Id thread = built_in(spv::BuiltInLocalInvocationIndex);
        // Mesa 22.3's lavapipe also runs loops on the padding lanes of its last vector. The junk
        // trip counts that those compute can exhaust its limit on iterations.
        constexpr int widest_vector = 16;
        const Id has_iteration =
            loop.value == kernel_.threads && kernel_.threads % widest_vector == 0
                ? 0
                : builder_.pure(spv::OpSLessThan, DType::boolean,
                                {thread, indices_.value(loop.value)});
        return builder_.branch(has_iteration, [&] { emit_iteration(thread); });
      }
      case LoopKind::vector:
        return emit_vector_loop(context(), loop);
      case LoopKind::unrolled:
        internal_error("loop {} was not unrolled", loop.variable.name());
    }
  }

  void emit_barrier() {
    const Id scope = builder_.word(spv::ScopeWorkgroup);
    uint32_t semantics =
        spv::MemorySemanticsAcquireReleaseMask | spv::MemorySemanticsWorkgroupMemoryMask;
    if (builder_.has_matrices()) {
      semantics |= spv::MemorySemanticsMakeAvailableMask | spv::MemorySemanticsMakeVisibleMask;
    }
    builder_.statement(spv::OpControlBarrier, {scope, scope, builder_.word(semantics)});
    memory_.forget_loads();
  }

  void emit_subgroup_reduction(const Statement& reduction) {
    const DType type = kernel_.buffers[reduction.buffer].type;
    for (int64_t element = 0; element < reduction.value.offset(); ++element) {
      const Id own = memory_.load(reduction.buffer, element);
      memory_.store(
          reduction.buffer, element,
          reduction.cluster == 0
              ? emit_subgroup_reduce(builder_, reduction.reducer, type, own)
              : emit_cluster_reduce(builder_, reduction.reducer, type, own, reduction.cluster));
    }
  }

  const kernel::Kernel& kernel_;
  Builder builder_;
  Launch launch_;
  Indices indices_;
  Memory memory_;
  Matrices matrices_;
  int open_loops_ = 0;  // The serial ones.
};

}  // namespace

std::vector<uint32_t> emit(kernel::Kernel kernel, const Aligned& aligned, bool converts_float16) {
  if (kernel.threads < 1) internal_error("kernel '{}' has no threads", kernel.name);
  kernel::verify(kernel);
  converts_float16 ? kernel::expand_narrow_but_float16(kernel) : kernel::expand_narrow(kernel);
  // The layout is computed before unrolling, which merges scopes, so that it matches the size that
  // the Plan gives workgroup memory.
  kernel::WorkgroupLayout layout = kernel::lay_out_workgroup(kernel);
  kernel::unroll_loops(kernel);
  const tensor::Scalar is_exact = tensor::holds(sym::index(exact_division, 2) - 1);
  kernel::uses_matrices(kernel) ? kernel::estimate_math(kernel, is_exact)
                                : kernel::correct_division(kernel, is_exact);
  return Emitter(kernel, std::move(layout), aligned).emit();
}

}  // namespace anyshape::spirv
