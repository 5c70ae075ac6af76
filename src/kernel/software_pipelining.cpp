#include "kernel/software_pipelining.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/error.h"
#include "kernel/copy_pipelining.h"
#include "target/tuning/gpu_schedules.h"

namespace anyshape::kernel {
namespace {

using tensor::Scalar;
using tensor::ScalarOp;

bool is_loop(const Statement& statement, LoopKind kind) {
  return statement.kind == StatementKind::loop && statement.loop == kind;
}

bool is_static_loop(const Statement& statement) {
  return is_loop(statement, LoopKind::unrolled) || is_loop(statement, LoopKind::vector);
}

bool is_plain_let(const Statement& statement) {
  return statement.kind == StatementKind::let && !statement.stored;
}

Block substituted(Block block, const sym::Substitution& values) {
  map_indices(block, [&](const sym::Expr& expr) { return sym::substitute(expr, values); });
  return block;
}

/// Rewrites one loop. The kernel's buffers change only if that succeeds.
class Pipeliner {
 public:
  Pipeliner(Kernel& kernel, const std::set<int>& written) : kernel_(kernel), written_(written) {}

  /// Gives what must come before the loop, or nothing if there is an `obstacle`.
  Block rewrite(Statement& loop) {
    Block body = loop.body;
    Block loads;
    sym::Substitution lets;
    auto rest = body.begin();
    for (auto next = body.begin(); next != body.end(); ++next) {
      if (is_plain_let(*next)) {
        lets[next->variable.name()] = sym::substitute(next->value, lets);
      } else if (is_fetch(*next)) {
        loads.push_back(substituted(take_loads(*next, 0, 1), lets).at(0));
        rest = next + 1;
      } else if (next->kind != StatementKind::allocate) {
        break;
      }
    }
    if (!obstacle().empty()) return {};

    const sym::Expr& iteration = loop.variable;
    // Some compilers wait at a barrier for all loads in flight, so these come after it.
    body.insert(rest, {barrier(), branch(loop.value - 2 - iteration,
                                         substituted(loads, {{iteration.name(), iteration + 1}}))});
    loop.body = std::move(body);
    kernel_.buffers.insert(kernel_.buffers.end(), buffers_.begin(), buffers_.end());
    allocations_.push_back(branch(loop.value - 1, substituted(loads, {{iteration.name(), 0}})));
    return std::move(allocations_);
  }

  /// Why `rewrite` left the loop as it is, or else empty.
  std::string obstacle() const {
    if (registers_ == 0) {
      return "does not begin by loading an input into workgroup memory, in thread loops that hold "
             "only unrolled and vector loops";
    }
    if (registers_ <= tuning::gpu_most_pipeline_registers) return {};
    return fmt::format("would load {} values a thread ahead, of {} at most", registers_,
                       tuning::gpu_most_pipeline_registers);
  }

 private:
  // A thread loop that only fills workgroup memory, in code that runs straight through.
  bool is_fetch(const Statement& statement) const {
    if (!is_loop(statement, LoopKind::thread)) return false;
    bool is_plain = true;
    visit(statement.body, [&](const Statement& inner) {
      const bool fills = inner.kind == StatementKind::store &&
                         inner.reducer == tensor::Reducer::none &&
                         kernel_.buffers[inner.buffer].space == MemorySpace::workgroup;
      is_plain = is_plain && (fills || is_plain_let(inner) || is_static_loop(inner) ||
                              inner.kind == StatementKind::branch);
    });
    return is_plain;
  }

  bool can_be_early(const tensor::ScalarNode& node) const {
    return node.op == ScalarOp::load && node.operands.empty() &&
           node.source < kernel_.argument_count() && !written_.contains(node.source);
  }

  // Has `statement` read registers in place of device memory, and gives what fills them. `slot`
  // counts through the `slots` iterations of the static loops around it.
  Block take_loads(Statement& statement, sym::Expr slot, int64_t slots) {
    if (statement.kind == StatementKind::store) return take_loads(statement.stored, slot, slots);
    if (is_static_loop(statement)) {
      slot = slot * statement.value + statement.variable;
      slots *= statement.value.offset();
    }
    const auto of_block = [&](Block& block) {
      Block loads;
      for (Statement& inner : block) {
        std::ranges::move(take_loads(inner, slot, slots), std::back_inserter(loads));
      }
      return loads;
    };
    Statement copy = statement;
    copy.body = of_block(statement.body);
    copy.otherwise = of_block(statement.otherwise);
    return {std::move(copy)};
  }

  Block take_loads(Scalar& value, const sym::Expr& slot, int64_t slots) {
    Block loads;
    value = tensor::rewrite(value, [&](tensor::ScalarNode node) {
      Scalar made = tensor::make(std::move(node));
      if (!can_be_early(*made)) return made;
      const auto buffer = static_cast<int>(kernel_.buffers.size() + buffers_.size());
      buffers_.push_back({"ahead" + std::to_string(buffer), made->type, MemorySpace::private_});
      allocations_.push_back(allocate(buffer, slots));
      // Two 16-bit floats share a register.
      registers_ += is_16_bit_float(made->type) ? (slots + 1) / 2 : slots;
      loads.push_back(store(buffer, slot, made));
      return tensor::load(buffer, made->type, {slot});
    });
    return loads;
  }

  Kernel& kernel_;
  const std::set<int>& written_;
  std::vector<Buffer> buffers_;
  Block allocations_;
  int64_t registers_ = 0;
};

struct Request {
  const std::map<std::string, int64_t>& loops;
  std::set<int> written;
  std::map<std::string, std::string> obstacles;
};

void pipeline_in(Block& block, Kernel& kernel, Request& request) {
  Block result;
  for (Statement& statement : block) {
    pipeline_in(statement.body, kernel, request);
    pipeline_in(statement.otherwise, kernel, request);
    if (is_loop(statement, LoopKind::serial) && request.loops.contains(statement.variable.name())) {
      const int64_t ring = request.loops.at(statement.variable.name());
      if (ring == 0 || !pipeline_copies(kernel, statement, ring)) {
        Pipeliner pipeliner(kernel, request.written);
        Block prologue = pipeliner.rewrite(statement);
        if (prologue.empty()) request.obstacles[statement.variable.name()] = pipeliner.obstacle();
        std::ranges::move(prologue, std::back_inserter(result));
      }
    }
    result.push_back(std::move(statement));
  }
  block = std::move(result);
}

}  // namespace

std::map<std::string, std::string> pipeline_loops(Kernel& kernel,
                                                  const std::map<std::string, int64_t>& loops) {
  Request request{loops};
  visit(std::as_const(kernel.body), [&](const Statement& statement) {
    if (statement.kind == StatementKind::store) request.written.insert(statement.buffer);
  });
  pipeline_in(kernel.body, kernel, request);
  return std::move(request.obstacles);
}

}  // namespace anyshape::kernel
