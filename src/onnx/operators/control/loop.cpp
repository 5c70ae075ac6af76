// Loop: unrolled where that is short or keeps sizes known, and otherwise a region.

#include <algorithm>

#include "onnx/operators/control/control.h"
#include "onnx/operators/control/sequence.h"

namespace anyshape::onnx {
namespace {

constexpr int64_t most_unrolled_iterations = 16;
/// The unrolling limit for a loop that carries only sizes and lists, whose values a region would
/// hide from import.
constexpr int64_t most_evaluated_iterations = 256;

/// What a call of the body gives.
struct BodyResults {
  Expr proceed;
  std::vector<Operand> carried;
  Tensors scanned;
};

/// Thrown when the body turns out to change the length of a list that it carries.
struct Lengthens {
  size_t position = 0;
};

class LoopImporter {
 public:
  explicit LoopImporter(Node& node)
      : node_(node),
        limit_(node.has_input(0) ? node.size_input(0, "its trip count") : sym::Range::highest),
        starts_(node.has_input(1) ? read_condition(node, node.input(1)) : 0) {
    node.ignore("body");
    for (int i = 2; i < node.input_count(); ++i) {
      const Operand start = node.operand(i);
      slots_.push_back({start, std::holds_alternative<OpenSequence>(start)});
    }
  }

  void run() {
    if (unroll()) return;
    for (;;) {
      try {
        return build_region();
      } catch (const Lengthens& list) {
        slots_[list.position].grows = true;
      }
    }
  }

 private:
  /// A carried value.
  struct Slot {
    Operand start;
    /// A sequence that the body only appends to. It is not carried: the appended parts are
    /// concatenated instead.
    bool grows = false;
    /// How many tensors hold what is appended: none, the elements, or those and their extents.
    int appended = 0;
  };

  BodyResults call_body(const Expr& iteration, const std::vector<Operand>& carried) {
    const Scalar yes = tensor::constant(DType::boolean, 1);
    // Each is one element, which many bodies declare as [1].
    const auto shape_of = [&](int input) { return Shape(node_.declared_rank("body", input), 1); };
    std::vector<Operand> arguments{
        integer_tensor(node_, shape_of(0), {iteration}).value,
        node_.builder.from_elements(DType::boolean, shape_of(1), {yes}).value};
    arguments.insert(arguments.end(), carried.begin(), carried.end());
    const std::vector<Operand> results = node_.call("body", arguments);
    if (results.size() <= carried.size()) invalid("its body has too few outputs");
    const auto scanned = results.begin() + 1 + std::ssize(carried);
    BodyResults outcome{
        node_.has_input(1) ? read_condition(node_, as_tensor(node_, results[0])) : 0,
        {results.begin() + 1, scanned}};
    for (auto result = scanned; result != results.end(); ++result) {
      outcome.scanned.push_back(as_tensor(node_, *result));
    }
    return outcome;
  }

  bool is_worth_unrolling() {
    if (!limit_.is_constant()) return false;
    const auto is_evaluated = [&](const Slot& slot) {
      const auto* value = std::get_if<tensor::Value>(&slot.start);
      if (value == nullptr) return !slot.grows;
      const Tensor start = node_.builder.get(*value);
      return !is_float(start.type) && node_.builder.elements(start).has_value();
    };
    return limit_.offset() <= most_unrolled_iterations ||
           (!slots_.empty() && std::all_of(slots_.begin(), slots_.end(), is_evaluated) &&
            (node_.has_input(1) || limit_.offset() <= most_evaluated_iterations));
  }

  /// False, with nothing produced, unless the number of iterations proves to be known and small.
  bool unroll() {
    if (!is_worth_unrolling()) return false;
    BodyResults outcome{starts_};
    for (const Slot& slot : slots_) outcome.carried.push_back(slot.start);
    std::vector<Tensors> scans;
    int64_t iteration = 0;
    for (; iteration < limit_.offset(); ++iteration) {
      const sym::Answer proceeds = node_.facts.holds(outcome.proceed);
      if (proceeds == sym::Answer::no) break;
      if (proceeds == sym::Answer::unknown || iteration == most_evaluated_iterations) return false;
      node_.builder.in_iteration(iteration,
                                 [&] { outcome = call_body(iteration, outcome.carried); });
      scans.resize(outcome.scanned.size());
      for (size_t i = 0; i < scans.size(); ++i) scans[i].push_back(outcome.scanned[i]);
    }
    // Only the body can tell the types of what would have been scanned.
    if (iteration == 0 && node_.output_count() > std::ssize(slots_)) return false;
    for (Operand& result : outcome.carried) node_.produce_operand(std::move(result));
    for (const Tensors& scan : scans) node_.produce(stack(node_, scan, 0));
    return true;
  }

  void join_appended(Slot& slot, const Operand& next, int newest, Tensors& joined) {
    const auto* sequence = std::get_if<OpenSequence>(&next);
    if (sequence == nullptr || sequence->continues != &slot) {
      unsupported("a Loop that changes the length of a sequence may only append to it");
    }
    slot.appended = 0;
    if (sequence->stretches.empty()) return;
    const Stretch stretch = merge(node_, sequence->stretches, newest);
    joined.push_back(node_.builder.get(stretch.elements));
    if (stretch.is_ragged()) joined.push_back(node_.builder.get(stretch.extents));
    slot.appended = stretch.is_ragged() ? 2 : 1;
  }

  Iteration build_iteration(const Expr& iteration, std::span<const Tensor> inputs, int newest) {
    std::vector<Operand> carried;
    carried.reserve(slots_.size());
    for (const Slot& slot : slots_) {
      carried.push_back(slot.grows ? OpenSequence{.continues = &slot}
                                   : unflatten(slot.start, inputs));
    }
    const BodyResults outcome = call_body(iteration, carried);
    Iteration result{.stacked = outcome.scanned, .proceed = outcome.proceed};
    for (size_t i = 0; i < slots_.size(); ++i) {
      if (slots_[i].grows) {
        join_appended(slots_[i], outcome.carried[i], newest, result.joined);
      } else if (same_form(slots_[i].start, outcome.carried[i])) {
        flatten(node_, outcome.carried[i], result.carried);
      } else if (std::holds_alternative<Sequence>(slots_[i].start)) {
        throw Lengthens{i};
      } else {
        unsupported("its carried value {} changes its kind", i);
      }
    }
    return result;
  }

  void build_region() {
    Tensors starts;
    for (const Slot& slot : slots_) {
      if (!slot.grows) flatten(node_, slot.start, starts);
    }
    const int newest = node_.facts.symbol_count();
    const Tensors results = repeat(node_.builder, sym::select(starts_, limit_, 0), starts,
                                   [&](const Expr& iteration, const Tensors& inputs) {
                                     return build_iteration(iteration, inputs, newest);
                                   });

    auto joined = results.end();
    for (const Slot& slot : slots_) joined -= slot.appended;
    std::span<const Tensor> rest(results.begin(), joined);
    for (const Slot& slot : slots_) {
      if (!slot.grows) {
        node_.produce_operand(unflatten(slot.start, rest));
      } else if (slot.appended == 0) {
        node_.produce_operand(slot.start);
      } else {
        OpenSequence sequence = as_open(node_, slot.start);
        sequence.stretches.push_back({joined[0].value, slot.appended == 2 ? joined[1].value : -1});
        joined += slot.appended;
        node_.produce_operand(std::move(sequence));
      }
    }
    for (const Tensor& scanned : rest) node_.produce(scanned);
  }

  Node& node_;
  Expr limit_;
  /// At least 0 if there is to be a first iteration.
  Expr starts_;
  std::vector<Slot> slots_;
};

}  // namespace

void loop(Node& node) { LoopImporter(node).run(); }

}  // namespace anyshape::onnx
