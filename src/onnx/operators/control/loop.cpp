// Loop: unrolled where that is short or keeps sizes known, and otherwise a region.

#include <algorithm>

#include "module/needs_constants.h"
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

/// Thrown when the body turns out to change the rank of a value that it carries.
struct ChangesRank {};

/// Thrown when a list that is carried whole turns out to hold tensors of several shapes.
struct IsRagged {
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
    try {
      settle();
    } catch (const module::NeedsConstants&) {
      // An If whose branches give lists of two lengths needs no constant once they are open.
      const auto is_closed = [](const Slot& slot) {
        return !slot.grows && std::holds_alternative<Sequence>(slot.start);
      };
      if (std::ranges::none_of(slots_, is_closed)) throw;
      for (Slot& slot : slots_) slot.grows = slot.grows || is_closed(slot);
      try {
        return settle();
      } catch (const Error& error) {
        if (error.code() == ErrorCode::cancelled) throw;
      }
      throw;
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
    /// A growing sequence that the body also reads is carried after all, as this stretch at first.
    std::optional<Stretch> whole;
  };

  /// Builds the region again until the body shows nothing new about what it carries.
  void settle() {
    for (;;) {
      try {
        return build_region();
      } catch (const Lengthens& list) {
        slots_[list.position].grows = true;
      } catch (const IsRagged& list) {
        carry_whole(slots_[list.position], true);
      } catch (const ChangesRank&) {
        peel();
      } catch (const ReadsGrowingSequence& read) {
        const auto slot = std::ranges::find(slots_, read.continues,
                                            [](const Slot& each) -> const void* { return &each; });
        if (slot == slots_.end()) throw;
        carry_whole(*slot, false);
      }
    }
  }

  void carry_whole(Slot& slot, bool is_ragged) {
    const OpenSequence start = as_open(node_, slot.start);
    if (start.continues != nullptr) throw ReadsGrowingSequence{start.continues};
    if (start.stretches.empty())
      unsupported("a sequence that its body reads and lengthens must not start empty");
    const Stretch all = merge(node_, start.stretches);
    slot.whole = is_ragged ? as_ragged(node_, all) : all;
    slot.appended = 0;
  }

  /// With the inputs that count its iterations as constants, a session may unroll the loop.
  [[noreturn]] void refuse_unless_unrolled(const std::string& problem) {
    const int unknown = node_.has_input(0) && !limit_.is_constant() ? 0 : 1;
    if (!node_.has_input(unknown) || !node_.comes_from_lists(node_.input(unknown)))
      unsupported("{}", problem);
    node_.refuse_unknown(node_.input(unknown), problem + ", so its number of iterations");
  }

  /// Takes the first iteration before the region.
  void peel() {
    node_.facts.require(
        sym::min(starts_, limit_ - 1),
        {"its carried values change their ranks, so it must iterate at least once"});
    std::vector<Operand> starts;
    starts.reserve(slots_.size());
    for (const Slot& slot : slots_) starts.push_back(slot.start);
    BodyResults outcome;
    node_.builder.in_iteration(-1, [&] { outcome = call_body(0, starts); });
    for (size_t i = 0; i < slots_.size(); ++i) {
      slots_[i] = {outcome.carried[i], std::holds_alternative<OpenSequence>(outcome.carried[i])};
    }
    first_scanned_ = outcome.scanned;
    starts_ = outcome.proceed;
    limit_ = limit_ - 1;
    peeled_ = 1;
  }

  /// Of the form of `model`, from the front of `tensors`.
  static OpenSequence next_whole(const Stretch& model, std::span<const Tensor>& tensors) {
    const Stretch stretch{tensors[0].value, model.is_ragged() ? tensors[1].value : -1};
    tensors = tensors.subspan(model.is_ragged() ? 2 : 1);
    return {.stretches = {stretch}};
  }

  void add_whole(size_t position, const Stretch& model, const Operand& next, Tensors& carried) {
    const OpenSequence sequence = as_open(node_, next);
    if (sequence.continues != nullptr) throw ReadsGrowingSequence{sequence.continues};
    if (sequence.stretches.empty()) unsupported("its body must not empty a sequence that it reads");
    const Stretch all = merge(node_, sequence.stretches);
    if (element_rank(node_, all) != element_rank(node_, model)) {
      unsupported("a sequence whose length the run decides must hold tensors of one rank");
    }
    if (all.is_ragged() && !model.is_ragged()) throw IsRagged{position};
    std::ranges::copy(tensors_of(node_, model.is_ragged() ? as_ragged(node_, all) : all),
                      std::back_inserter(carried));
  }

  void add_carried(const Operand& start, const Operand& next, Tensors& carried) {
    const auto* value = std::get_if<tensor::Value>(&start);
    if (value != nullptr && peeled_ == 0 &&
        node_.builder.get(*value).rank() != as_tensor(node_, next).rank())
      throw ChangesRank();
    flatten(node_, next, carried);
  }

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
      throw ReadsGrowingSequence{&slot};
    }
    slot.appended = 0;
    if (sequence->stretches.empty()) return;
    const Stretch stretch = merge(node_, sequence->stretches, newest);
    std::ranges::copy(tensors_of(node_, stretch), std::back_inserter(joined));
    slot.appended = stretch.is_ragged() ? 2 : 1;
  }

  Iteration build_iteration(const Expr& iteration, std::span<const Tensor> inputs, int newest) {
    std::vector<Operand> carried;
    carried.reserve(slots_.size());
    for (const Slot& slot : slots_) {
      carried.push_back(slot.whole   ? next_whole(*slot.whole, inputs)
                        : slot.grows ? OpenSequence{.continues = &slot}
                                     : unflatten(slot.start, inputs));
    }
    const BodyResults outcome = call_body(iteration + peeled_, carried);
    Iteration result{.stacked = outcome.scanned, .proceed = outcome.proceed};
    for (size_t i = 0; i < slots_.size(); ++i) {
      if (const std::optional<Stretch>& whole = slots_[i].whole) {
        add_whole(i, *whole, outcome.carried[i], result.carried);
      } else if (slots_[i].grows) {
        join_appended(slots_[i], outcome.carried[i], newest, result.joined);
      } else if (same_form(slots_[i].start, outcome.carried[i])) {
        add_carried(slots_[i].start, outcome.carried[i], result.carried);
      } else if (std::holds_alternative<Sequence>(slots_[i].start)) {
        throw Lengthens{i};
      } else {
        refuse_unless_unrolled(fmt::format("its carried value {} changes its kind", i));
      }
    }
    return result;
  }

  void build_region() {
    Tensors starts;
    for (const Slot& slot : slots_) {
      if (slot.whole) std::ranges::copy(tensors_of(node_, *slot.whole), std::back_inserter(starts));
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
      if (slot.whole) {
        node_.produce_operand(next_whole(*slot.whole, rest));
      } else if (!slot.grows) {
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
    for (size_t i = 0; i < rest.size(); ++i) {
      node_.produce(
          peeled_ == 0
              ? rest[i]
              : concatenate(node_, {insert_axes(node_, first_scanned_[i], {0}), rest[i]}, 0));
    }
  }

  Node& node_;
  Expr limit_;
  /// At least 0 if there is to be a first iteration.
  Expr starts_;
  std::vector<Slot> slots_;
  /// 1 if the first iteration comes before the region, and has given `first_scanned_`.
  int peeled_ = 0;
  Tensors first_scanned_;
};

}  // namespace

void loop(Node& node) { LoopImporter(node).run(); }

}  // namespace anyshape::onnx
