#include "bufferize/analysis.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "bufferize/aliases.h"
#include "tensor/statements.h"
#include "tensor/strides.h"

namespace anyshape::bufferize {

using tensor::Function;
using tensor::Op;
using tensor::OpKind;
using tensor::Value;

namespace {

/// Why memory cannot be reused in place. The operation that is refused fills in the conflict's
/// `write`.
struct Obstacle {
  std::string reason;
  std::optional<Conflict> conflict;
};
using Refusal = std::optional<Obstacle>;

/// An alias set: the memory of one value, and of the later values that share it.
struct AliasSet {
  Refusal read_only;
  Read last_read;  ///< The last read of any value that has aliased it so far.
  Value read_value = 0;
  bool depends_on_control_flow = false;  ///< Which allocation it is depends on control flow.
  bool is_output = false;
};

struct ValueFacts {
  Value storage = 0;
  bool is_whole = true;
  bool is_unwritten = false;
};

bool is_identity(const Function& function, const Op& op) {
  if (op.kind != OpKind::compute || op.reducer != tensor::Reducer::none) return false;
  return op.body->op == tensor::ScalarOp::load && op.body->operands.empty() &&
         op.body->guards.empty() && function[op.body->source].shape == op.shape &&
         op.body->indices == tensor::output_axes(op.shape);
}

class Analyzer {
 public:
  /// `path` is empty unless `function` is a region.
  Analyzer(const Function& function, const Options& options, std::string path)
      : function_(function),
        options_(options),
        path_(std::move(path)),
        concats_(find_concats(function)),
        last_reads_(find_last_reads(function)),
        use_counts_(function.size()),
        facts_(function.size()),
        storages_(function.size()) {
    for (const Op& op : function.ops) {
      for (const Value operand : op.operands) ++use_counts_[operand];
    }
    for (const tensor::Output& output : function.outputs) ++use_counts_[output.value];
  }

  /// `inputs` say why each input may not be written.
  Analysis run(const std::vector<Refusal>& inputs) {
    auto next_input = inputs.begin();
    for (Value value = 0; value < function_.size(); ++value) {
      facts_[value].storage = value;
      if (function_[value].kind == OpKind::input) storages_[value].read_only = *next_input++;
      visit(value);
      AliasSet& storage = storage_of(value);
      if (last_reads_[value].position <= storage.last_read.position) continue;
      storage.last_read = last_reads_[value];
      storage.read_value = value;
    }
    const std::vector<Value> ports = function_.inputs();
    for (int index = 0; index < std::ssize(function_.outputs); ++index) {
      const Value value = function_.outputs[index].value;
      Yield& yield = analysis_.yields.emplace_back(Yield{.is_new = true});
      if (!decide(function_.size(), index, refusal_as_output(value))) continue;
      yield.is_new = !storage_of(value).depends_on_control_flow;
      const auto port = std::ranges::find(ports, facts_[value].storage);
      if (port != ports.end()) yield.input = static_cast<int>(port - ports.begin());
    }
    std::ranges::stable_sort(analysis_.decisions, {}, &Decision::user);
    return std::move(analysis_);
  }

 private:
  AliasSet& storage_of(Value value) { return storages_[facts_[value].storage]; }

  std::string name(Value value) const {
    return path_ + (value == function_.size() ? "output" : fmt::format("%{}", value));
  }

  void visit(Value value) {
    const Op& op = function_[value];
    if (op.kind == OpKind::constant) {
      storages_[value].read_only = {"a constant is read-only"};
    } else if (op.kind == OpKind::input) {
      storages_[value].depends_on_control_flow = !path_.empty();
    } else if (op.kind == OpKind::alloc) {
      facts_[value].is_unwritten = op.operands.empty();
    } else if (is_window(op)) {
      facts_[value] = facts_[op.operands[0]];
      facts_[value].is_whole = facts_[value].is_whole && shows_all(op);
    } else if (tensor::writes_destination(op)) {
      visit_write(value);
    } else if (op.kind == OpKind::read_dim && !is_row_major(function_[op.operands[0]])) {
      decide(value, 0, Obstacle{"sizes are read in row-major order"});
    } else if (!op.regions.empty()) {
      visit_regions(value);
    } else if (const Value concat = concats_[value]; concat >= 0) {
      Value whole = concat;
      while (concats_[whole] >= 0) whole = concats_[whole];
      facts_[value] = {.storage = whole, .is_whole = false};
      if (whole == concat && op.kind == OpKind::compute && function_[concat].operands[0] == value)
        try_to_extend(concat);
    } else if (op.kind == OpKind::concat && concats_[op.operands[0]] < 0) {
      internal_error("%{} cannot be written into its place in %{}", op.operands[0], value);
    }
  }

  bool shows_all(const Op& window) const {
    if (window.kind == OpKind::alias) return true;
    const Op& operand = function_[window.operands[0]];
    return sym::product(window.shape) == sym::product(operand.shape) &&
           tensor::window_of(window, tensor::strides_of(operand)).offset == 0;
  }

  bool decide(Value user, int operand, Refusal refusal, bool needs_contents = true) {
    Decision& decision = analysis_.decisions.emplace_back(Decision{user, operand});
    if (!refusal) return true;
    decision.outcome = needs_contents ? Outcome::copy : Outcome::new_buffer;
    decision.reason = std::move(refusal->reason);
    decision.conflict = std::move(refusal->conflict);
    if (decision.conflict) decision.conflict->write = name(user);
    return false;
  }

  Obstacle read_by(Value reader, Value definition) const {
    std::string reason = "the old contents are an output";
    if (reader < function_.size()) {
      const std::vector<std::string>& origins = function_[reader].origins;
      reason = (origins.empty() ? name(reader) : origins[0]) + " reads the old contents";
    }
    return {reason, Conflict{.definition = name(definition), .read = name(reader)}};
  }

  // Why `user`, which also reads `others`, may not write the memory of `value`.
  Refusal refusal_to_write(Value user, Value value, const std::vector<Value>& others) {
    if (options_.copy_before_write) return Obstacle{"every write is given a copy"};
    const AliasSet& storage = storage_of(value);
    if (storage.read_only) return storage.read_only;
    if (storage.last_read.position > user) {
      return read_by(storage.last_read.reader, storage.read_value);
    }
    for (const Value other : others) {
      if (other >= 0 && facts_[other].storage == facts_[value].storage) return read_by(user, other);
    }
    return std::nullopt;
  }

  // Only a whole buffer can be passed into or out of a region, or returned to the caller.
  Refusal refusal_to_hand_over(Value value, bool has_layout) const {
    if (!has_layout) return Obstacle{"it is needed in row-major order"};
    if (!facts_[value].is_whole) return Obstacle{"it is only a part of its buffer"};
    return std::nullopt;
  }

  void visit_write(Value value) {
    const Op& op = function_[value];
    const Value destination = op.operands[0];
    Refusal refusal =
        refusal_to_write(value, destination, {op.operands.begin() + 1, op.operands.end()});
    if (!refusal && !same_layout(op, function_[destination])) {
      refusal = {"the destination has other strides than the result"};
    }
    const bool covers = op.kind == OpKind::insert && function_[op.operands[1]].shape == op.shape;
    if (!decide(value, 0, refusal, !covers && !facts_[destination].is_unwritten)) return;
    facts_[value] = facts_[destination];
    facts_[value].is_unwritten = false;
  }

  // Decides whether the concat can append in place to the source of its first part, which is a
  // plain copy of that source. Called when that part is visited.
  void try_to_extend(Value concat) {
    const Op& op = function_[concat];
    const Value part = op.operands[0];
    if (!is_identity(function_, function_[part]) || use_counts_[part] > 1) return;
    const Value source = function_[part].operands[0];
    const bool appends = is_row_major(op) && is_row_major(function_[source]) &&
                         sym::product(std::span(op.shape).first(op.axis)) == 1;
    if (!appends || function_[source].kind == OpKind::compute || !facts_[source].is_whole ||
        !storage_of(source).depends_on_control_flow) {
      return;
    }
    if (!decide(concat, 0, refusal_to_write(concat, source, {}))) return;
    storage_of(source).read_only = read_by(concat, source);
    storages_[concat].depends_on_control_flow = true;
  }

  void visit_regions(Value value) {
    const Op& op = function_[value];
    std::vector<Value> kept = op.operands;  // −1 for those that are copied beforehand.
    std::vector<Refusal> inputs;
    const std::vector<Value> ports = op.regions[0]->inputs();
    for (int index = 0; index < std::ssize(ports); ++index) {
      const Value operand = std::exchange(kept[index], -1);
      const bool has_layout = same_layout((*op.regions[0])[ports[index]], function_[operand]);
      Refusal refusal = refusal_to_write(value, operand, kept);
      if (!refusal) refusal = refusal_to_hand_over(operand, has_layout);
      const bool is_carried = index < tensor::carried_count(op);
      if (!is_carried && has_layout) {
        kept[index] = operand;
      } else if (decide(value, index, std::exchange(refusal, {}), !facts_[operand].is_unwritten)) {
        kept[index] = operand;
      }
      if (op.kind == OpKind::loop && !is_carried) {
        refusal = {"the next iteration reads the old contents",
                   Conflict{.definition = name(operand), .read = name(value)}};
      }
      inputs.push_back(std::move(refusal));
    }
    for (size_t region = 0; region < op.regions.size(); ++region) {
      const std::string path = fmt::format("{}.{}.", name(value), region);
      analysis_.regions[value].push_back(Analyzer(*op.regions[region], options_, path).run(inputs));
    }
    const std::vector<Analysis>& regions = analysis_.regions[value];
    for (int index = 0; index < std::ssize(regions[0].yields); ++index) {
      const Yield& yield = regions[0].yields[index];
      const bool is_settled =
          op.kind == OpKind::if_
              ? yield.is_new && regions[1].yields[index].is_new
              : yield.input == index &&
                    (kept[index] < 0 || !storage_of(kept[index]).depends_on_control_flow);
      storages_[value + 1 + index].depends_on_control_flow = !is_settled;
    }
  }

  Refusal refusal_as_output(Value value) {
    const Op& op = function_[value];
    AliasSet& storage = storage_of(value);
    if (storage.read_only) return storage.read_only;
    if (storage.is_output) return Obstacle{"another output has the same elements"};
    if (path_.empty() && storage.depends_on_control_flow) {
      return Obstacle{"a loop or a branch gives it in memory of its own"};
    }
    // Two kinds of output need not be row-major: the prepare Plan's, which have the strides that
    // the run Plan wants, and a KV cache, which has spare capacity.
    const bool keeps_strides =
        path_.empty() && (facts_[value].storage == value || tensor::writes_destination(op));
    Refusal refusal = refusal_to_hand_over(value, keeps_strides || is_row_major(op));
    storage.is_output = !refusal;
    return refusal;
  }

  const Function& function_;
  const Options& options_;
  std::string path_;
  std::vector<Value> concats_;
  std::vector<Read> last_reads_;
  std::vector<int> use_counts_;
  std::vector<ValueFacts> facts_;
  std::vector<AliasSet> storages_;  // Indexed by the value that first owns each.
  Analysis analysis_;
};

}  // namespace

Analysis analyze(const Function& function, const Options& options) {
  const std::vector<Refusal> inputs(function.inputs().size(), Obstacle{"an input is read-only"});
  return Analyzer(function, options, "").run(inputs);
}

}  // namespace anyshape::bufferize
