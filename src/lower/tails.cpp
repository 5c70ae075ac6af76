#include "lower/tails.h"

#include <algorithm>
#include <iterator>
#include <numeric>

#include "base/error.h"
#include "schedule/illegal.h"
#include "sym/prove.h"

namespace anyshape::lower {

using kernel::Block;
using kernel::LoopKind;
using schedule::Tail;
using schedule::Variable;

namespace {

int64_t common_divisor(const sym::Expr& a, const sym::Expr& b) {
  int64_t divisor = std::gcd(a.offset(), b.offset());
  for (const sym::Expr& expr : {a, b}) {
    for (const sym::Term& term : expr.terms()) divisor = std::gcd(divisor, term.coefficient);
  }
  return divisor;
}

bool defines(const Block& block, const std::string& name) {
  bool found = false;
  kernel::visit(block, [&](const kernel::Statement& statement) {
    found = found ||
            (statement.kind == kernel::StatementKind::let && statement.variable.name() == name);
  });
  return found;
}

Block with_length(Cursor cursor, int inner, const sym::Expr& length, const Inside& inside) {
  cursor.fix_length(inner, length);
  return settle(cursor, inside);
}

// Names a length of at most `most` units, which keeps indices short and its bounds at hand.
Block with_named_length(const Cursor& cursor, int inner, const sym::Expr& units, int64_t unit,
                        int64_t most, const Inside& inside) {
  if (units.is_constant()) return with_length(cursor, inner, units * unit, inside);
  const sym::Expr name = sym::symbol(cursor.variable(inner).name + ".n", {1, most});
  Block block;
  if (!name.is_constant()) block.push_back(kernel::let(name, units));
  append(block, with_length(cursor, inner, name * unit, inside));
  return block;
}

// The body of a last piece that is known to exist and to be short.
Block short_piece(const Cursor& cursor, int split, const sym::Expr& whole, const Inside& inside) {
  const Variable& variable = cursor.variable(split);
  const int inner = variable.successor + 1;
  const int64_t unit = common_divisor(whole, variable.factor);
  const int64_t units_a_piece = variable.factor.offset() / unit;
  const sym::Expr units = sym::mod(sym::floor_div(whole, unit), units_a_piece);
  const int64_t most = std::min(units_a_piece - 1, units.range().max);
  if (variable.tail == Tail::peel || units.is_constant()) {
    return with_named_length(cursor, inner, units, unit, most, inside);
  }
  Block block = with_length(cursor, inner, unit, inside);
  for (int64_t count = 2; count <= most; ++count) {
    block = {kernel::branch(units - count, with_length(cursor, inner, count * unit, inside),
                            std::move(block))};
  }
  return block;
}

Block run_loop(Cursor cursor, int id, const sym::Expr& extent, const Inside& inside) {
  const Variable& variable = cursor.variable(id);
  const sym::Expr iteration = sym::index(variable.name, extent);
  if (extent.range().max <= 0 && variable.kind != LoopKind::task) return {};
  cursor.open(id, iteration);
  Block body = settle(cursor, inside);
  if (variable.kind == LoopKind::task) {
    return {kernel::loop(LoopKind::task,
                         iteration.is_constant() ? sym::symbol(variable.name) : iteration, extent,
                         std::move(body))};
  }
  if (iteration.is_constant()) return only_if(extent - 1, std::move(body));
  return {kernel::loop(variable.kind, iteration, extent, std::move(body))};
}

// The outer half of a split as a loop over the whole pieces, followed by the last one.
Block run_peeled(const Cursor& cursor, int id, const sym::Expr& whole, const Inside& inside) {
  const int split = cursor.variable(id).source;
  const sym::Expr& factor = cursor.variable(split).factor;
  const sym::Expr pieces = sym::floor_div(whole, factor);
  Cursor full = cursor;
  full.fix_length(id + 1, factor);
  Block block = run_loop(full, id, pieces, inside);
  const sym::Expr rest = sym::mod(whole, factor);
  if (rest == 0) return block;
  Cursor last = cursor;
  last.open(id, pieces);
  append(block, only_if(rest - 1, short_piece(last, split, whole, inside)));
  return block;
}

}  // namespace

Block settle(const Cursor& cursor, const Inside& inside) {
  if (const int loop = cursor.unguarded_threads(); loop >= 0) {
    Cursor busy = cursor;
    busy.mark_guarded(loop);
    const sym::Expr condition = cursor.extent(loop).value_or(0) - 1 - cursor.value(loop);
    return sym::holds(condition) == sym::Answer::no ? Block{}
                                                    : only_if(condition, settle(busy, inside));
  }
  const int split = cursor.unsettled_split();
  if (split < 0) return inside(cursor);
  const Variable& variable = cursor.variable(split);
  const int inner = variable.successor + 1;
  const sym::Expr& factor = variable.factor;
  const sym::Expr whole = cursor.extent(split).value_or(0);
  const sym::Expr left = whole - cursor.value(variable.successor) * factor;
  const sym::Answer is_full =
      sym::exact_div(whole, factor) ? sym::Answer::yes : sym::less_equal(factor, left);
  if (is_full == sym::Answer::yes) return with_length(cursor, inner, factor, inside);

  if (variable.tail == Tail::guard) {
    const int64_t unit = common_divisor(left, factor);
    const sym::Expr units = sym::min(sym::floor_div(factor, unit), sym::floor_div(left, unit));
    return with_named_length(cursor, inner, units, unit, std::max<int64_t>(units.range().max, 1),
                             inside);
  }
  Block last = short_piece(cursor, split, whole, inside);
  if (is_full == sym::Answer::no) return last;
  return {
      kernel::branch(left - factor, with_length(cursor, inner, factor, inside), std::move(last))};
}

Block open_loop(const Cursor& cursor, int id, const Inside& inside) {
  const Variable& variable = cursor.variable(id);
  if (variable.is_static()) {
    const sym::Expr capacity = cursor.capacity(id);
    if (!capacity.is_constant()) {
      schedule::illegal("{} is unrolled or a vector, but has no constant bound", variable.name);
    }
    return run_loop(cursor, id, capacity, inside);
  }
  const auto extent = cursor.extent(id);
  if (!extent) internal_error("the length of {} is not known where it starts", variable.name);
  const bool is_peeled = variable.derivation == schedule::Derivation::outer &&
                         variable.kind == LoopKind::serial &&
                         cursor.variable(variable.source).tail != Tail::guard;
  if (is_peeled) return run_peeled(cursor, id, cursor.extent(variable.source).value_or(0), inside);
  return run_loop(cursor, id, *extent, inside);
}

void append(Block& block, Block more) {
  // A loop of one iteration leaves its lets in the block around it. One whose name is needed again
  // ends.
  const auto clash = std::find_if(block.begin(), block.end(), [&](const kernel::Statement& old) {
    return old.kind == kernel::StatementKind::let && defines(more, old.variable.name());
  });
  if (clash != block.end()) {
    *clash = kernel::branch(0, Block(clash, block.end()));
    block.erase(clash + 1, block.end());
  }
  block.insert(block.end(), std::make_move_iterator(more.begin()),
               std::make_move_iterator(more.end()));
}

Block only_if(const sym::Expr& condition, Block body) {
  const sym::Answer answer = sym::holds(condition);
  if (answer == sym::Answer::yes) return body;
  if (answer == sym::Answer::no || body.empty()) return {};
  return {kernel::branch(condition, std::move(body))};
}

}  // namespace anyshape::lower
