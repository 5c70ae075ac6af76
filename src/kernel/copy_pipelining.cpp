#include "kernel/copy_pipelining.h"

#include <algorithm>
#include <map>
#include <optional>

#include "kernel/copies.h"
#include "kernel/peeling.h"

namespace anyshape::kernel {
namespace {

using tensor::Scalar;

// Each guard at lane 0, if that decides it for all `lanes`.
std::optional<std::vector<sym::Expr>> for_all_lanes(std::vector<sym::Expr> guards,
                                                    const std::string& lane, int64_t lanes) {
  for (sym::Expr& guard : guards) {
    const auto stride = sym::stride_of(guard, lane);
    guard = sym::substitute(guard, {{lane, 0}});
    const bool ends_between_vectors = stride == sym::Expr(-1) && sym::exact_div(guard + 1, lanes);
    if (stride != sym::Expr(0) && !ends_between_vectors) return std::nullopt;
  }
  return guards;
}

// The `copy` that does what a vector loop does.
std::optional<Statement> as_copy(const Kernel& kernel, const Statement& vector) {
  const Statement& store = vector.body.at(0);
  const Buffer& tile = kernel.buffers[store.buffer];
  const Scalar& load = store.stored;
  const int64_t lanes = copy_bytes / size_of(tile.type);
  if (vector.body.size() != 1 || vector.value != lanes || !tile.matrices ||
      tile.space != MemorySpace::workgroup || load->op != tensor::ScalarOp::load ||
      !kernel.buffers[load->source].is_argument() || !load->operands.empty() || !can_fill(load)) {
    return std::nullopt;
  }
  const std::string& lane = vector.variable.name();
  const auto first = [&](const sym::Expr& index) { return sym::substitute(index, {{lane, 0}}); };
  for (const sym::Expr& index : {store.value, load->indices[0]}) {
    if (sym::stride_of(index, lane) != sym::Expr(1) || !sym::exact_div(first(index), lanes)) {
      return std::nullopt;
    }
  }
  const auto reads = for_all_lanes(load->guards, lane, lanes);
  const auto writes = for_all_lanes(store.guards, lane, lanes);
  if (!reads || !writes) return std::nullopt;

  tensor::ScalarNode source = *load;
  source.indices = {first(load->indices[0])};
  source.guards = *reads;
  Statement result = copy(store.buffer, first(store.value), tensor::make(std::move(source)));
  for (const sym::Expr& guard : *writes) result = branch(guard, {std::move(result)});
  return result;
}

// Turns all the stores in `statement` into copies, and says whether that was possible.
bool make_copies(const Kernel& kernel, Statement& statement) {
  if (statement.kind == StatementKind::let) return !statement.stored;
  if (statement.kind != StatementKind::loop && statement.kind != StatementKind::branch)
    return false;
  if (statement.loop == LoopKind::vector) {
    const std::optional<Statement> copied = as_copy(kernel, statement);
    if (copied) statement = *copied;
    return copied.has_value();
  }
  const auto convert = [&](Statement& inner) { return make_copies(kernel, inner); };
  return std::ranges::all_of(statement.body, convert) &&
         std::ranges::all_of(statement.otherwise, convert);
}

class Ring {
 public:
  Ring(const Kernel& kernel, int64_t depth) : kernel_(kernel), depth_(depth) {}

  /// Takes the tiles that can be copied, and their allocations, out of a loop's `body`.
  bool take_fetches(Block& body) {
    Block rest;
    sym::Substitution lets;
    for (const Statement& statement : body) {
      if (statement.kind == StatementKind::let && !statement.stored) {
        lets[statement.variable.name()] = sym::substitute(statement.value, lets);
      }
      Block fetch{statement};
      const bool fills_tile = statement.loop == LoopKind::thread && !rest.empty() &&
                              rest.back().kind == StatementKind::allocate &&
                              rest.back().value.is_constant();
      if (!fills_tile || !make_copies(kernel_, fetch[0])) {
        rest.push_back(statement);
        continue;
      }
      map_indices(fetch, [&](const sym::Expr& index) { return sym::substitute(index, lets); });
      fetches_.push_back(std::move(fetch[0]));
      elements_[rest.back().buffer] = rest.back().value.offset();
      rest.pop_back();
    }
    if (!fetches_.empty()) body = std::move(rest);
    return !fetches_.empty();
  }

  Block allocations() const {
    Block block;
    for (const auto& [buffer, elements] : elements_) {
      block.push_back(allocate(buffer, depth_ * elements));
    }
    return block;
  }

  /// One group of copies, for `iteration` of `loop`. It is empty after the last.
  Block fetch(const Statement& loop, const sym::Expr& iteration) const {
    Block copies = fetches_;
    map_indices(copies, [&](const sym::Expr& index) {
      return sym::substitute(index, {{loop.variable.name(), iteration}});
    });
    visit(copies, [&](Statement& statement) {
      if (statement.kind != StatementKind::copy) return;
      statement.value += sym::mod(iteration, depth_) * elements_.at(statement.buffer);
    });
    return {branch(loop.value - 1 - iteration, std::move(copies)), commit_copies()};
  }

  /// Has the matrices of `body` come from the buffers of `iteration`.
  void redirect(Block& body, const sym::Expr& iteration) const {
    visit(body, [&](Statement& statement) {
      if (!statement.stored) return;
      statement.stored = tensor::rewrite(statement.stored, [&](tensor::ScalarNode node) {
        if (node.op == tensor::ScalarOp::load && elements_.contains(node.source)) {
          const int64_t bytes =
              elements_.at(node.source) * size_of(kernel_.buffers[node.source].type);
          node.indices[0] += sym::mod(iteration, depth_) * (bytes / size_of(node.type));
        }
        return tensor::make(std::move(node));
      });
    });
  }

 private:
  const Kernel& kernel_;
  int64_t depth_;
  Block fetches_;
  std::map<int, int64_t> elements_;  ///< Of one tile, by buffer.
};

}  // namespace

bool pipeline_copies(const Kernel& kernel, Statement& loop, int64_t depth) {
  depth = std::clamp<int64_t>(loop.value.range().max, 2, depth);
  Ring ring(kernel, depth);
  if (!ring.take_fetches(loop.body)) return false;
  ring.redirect(loop.body, loop.variable);

  // The barrier shows each thread the others' copies, and frees the buffer that was read last.
  Block start{wait_for_copies(depth - 2), barrier()};
  std::ranges::move(ring.fetch(loop, loop.variable + (depth - 1)), std::back_inserter(start));
  loop.body.insert(loop.body.begin(), start.begin(), start.end());

  Block block = ring.allocations();
  const sym::Expr early = sym::index(loop.variable.name() + ".early", depth - 1);
  if (early.is_constant()) {
    std::ranges::move(ring.fetch(loop, early), std::back_inserter(block));
  } else {
    block.push_back(kernel::loop(LoopKind::serial, early, depth - 1, ring.fetch(loop, early)));
  }
  const sym::Expr iterations = loop.value;
  std::ranges::move(peel_last_iteration(std::move(loop)), std::back_inserter(block));
  // The ring's scope ends with the branch, so that what follows can take its memory.
  loop = branch(iterations - 1, std::move(block));
  return true;
}

}  // namespace anyshape::kernel
