#include "runtime/generate/decoder.h"

#include <algorithm>
#include <array>
#include <optional>

#include "base/error.h"
#include "base/text.h"

namespace anyshape::runtime {
namespace {

using module::Port;

struct KnownInput {
  std::string_view name;
  StepInput meaning;
  size_t least_rank;
  size_t most_rank;
};

constexpr auto known_inputs = std::to_array<KnownInput>({
    {"input_ids", StepInput::tokens, 2, 2},
    {"attention_mask", StepInput::mask, 2, 2},
    {"position_ids", StepInput::positions, 2, 2},
    {"cache_position", StepInput::cache_positions, 1, 1},
    {"use_cache_branch", StepInput::has_past, 0, 1},
    {"logits_to_keep", StepInput::kept_logits, 0, 1},
    {"num_logits_to_keep", StepInput::kept_logits, 0, 1},
});

template <typename... Arguments>
[[noreturn]] void refuse(fmt::format_string<Arguments...> reason, Arguments&&... arguments) {
  fail(ErrorCode::unsupported, "the model is not a decoder that a Generator can run: {}",
       fmt::format(reason, std::forward<Arguments>(arguments)...));
}

// What follows the word that marks a cache, as ".0.key" does in "past_key_values.0.key".
std::optional<std::string_view> layer_of(std::string_view name, std::string_view word) {
  if (!name.starts_with(word)) return std::nullopt;
  name.remove_prefix(word.size());
  constexpr std::string_view filler = "_key_values";
  return name.starts_with(filler) ? name.substr(filler.size()) : name;
}

class Recognizer {
 public:
  Recognizer(const module::Signature& signature, const module::Plan& plan)
      : signature_(signature), plan_(plan) {}

  Decoder run() {
    if (!signature_.open_inputs.empty() &&
        signature_.open_inputs[0].declared.kind != module::PortKind::initializer) {
      refuse("input '{}' is not a tensor of known rank", signature_.open_inputs[0].declared.name);
    }
    std::vector<size_t> pasts;
    for (size_t input = 0; input < plan_.inputs.size(); ++input) {
      if (!add_step_input(plan_.inputs[input])) pasts.push_back(input);
    }
    if (tokens_ == nullptr) refuse("it has no input 'input_ids'");
    if (tokens_->shape[0].range().min > 1 || tokens_->shape[1].range().min > 1) {
      refuse("'input_ids' cannot be a single token");
    }
    find_logits();
    for (size_t i = 0; i < pasts.size(); ++i) add_cache(pasts[i], present_of(pasts, i));
    find_limits();
    decoder_.takes_long_past = takes_long_past();
    decoder_.counts_rows = decoder_.counts_rows || decoder_.takes_long_past;
    return std::move(decoder_);
  }

 private:
  bool add_step_input(const Port& port) {
    const auto* known = std::ranges::find(known_inputs, port.name, &KnownInput::name);
    if (known == known_inputs.end()) return false;
    if (port.shape.size() < known->least_rank || port.shape.size() > known->most_rank) {
      refuse("input '{}' has rank {}", port.name, port.shape.size());
    }
    const auto types = {DType::i64, DType::i32, DType::boolean, DType::f32};
    if (std::ranges::count(types, port.type) == 0) {
      refuse("input '{}' has type {}", port.name, onnx_name(port.type));
    }
    decoder_.inputs.push_back({known->meaning, port.name, port.type, port.shape.size()});
    if (known->meaning == StepInput::tokens) tokens_ = &port;
    if (known->meaning == StepInput::mask) mask_ = &port;
    return true;
  }

  void find_logits() {
    decoder_.logits = module::logits_position(plan_.outputs);
    const Port& port = plan_.outputs[decoder_.logits];
    if (port.shape.size() < 2 || port.shape.size() > 3 ||
        (port.type != DType::f32 && !is_16_bit_float(port.type))) {
      refuse("output '{}' is not logits of [batch, tokens, vocabulary]", port.name);
    }
    decoder_.vocabulary = port.shape.back().constant().value_or(
        signature_.outputs[decoder_.logits].shape.empty()
            ? 0
            : signature_.outputs[decoder_.logits].shape.back().size);
    if (decoder_.vocabulary < 1) refuse("output '{}' has no fixed vocabulary", port.name);
  }

  // By its name; or as the output that extends it; or by its place among the outputs.
  const Port& present_of(const std::vector<size_t>& pasts, size_t number) const {
    const std::string& name = plan_.inputs[pasts[number]].name;
    const auto layer = layer_of(name, "past");
    for (const Port& output : plan_.outputs) {
      if (layer && layer_of(output.name, "present") == layer) return output;
    }
    for (const module::Growth& growth : plan_.growths) {
      const auto input = std::ranges::find(growth.inputs, static_cast<int>(pasts[number]));
      if (input != growth.inputs.end()) {
        return plan_.outputs[growth.outputs[input - growth.inputs.begin()]];
      }
    }
    if (!layer || plan_.outputs.size() != pasts.size() + 1) {
      refuse("input '{}' is neither a cache that an output continues, nor one of {}", name,
             join(known_inputs, [](const KnownInput& it) { return std::string(it.name); }));
    }
    return plan_.outputs[number + (number >= decoder_.logits ? 1 : 0)];
  }

  void add_cache(size_t input, const Port& present) {
    const Port& past = plan_.inputs[input];
    if (past.type != present.type || past.shape.size() != present.shape.size()) {
      refuse("output '{}' does not fit input '{}'", present.name, past.name);
    }
    CachePort cache{past.name, present.name, past.type};
    for (int axis = 0; axis < std::ssize(past.shape); ++axis) {
      const sym::Expr& extent = past.shape[axis];
      cache.shape.push_back(extent.range().min);
      // Where a file has one name for the new tokens and for all, the past seems to be empty.
      if (extent.is_constant() && extent != 0) continue;
      if (cache.batch_axis < 0 && (extent == tokens_->shape[0] || axis == 0)) {
        cache.batch_axis = axis;
      } else if (extent == present.shape[axis] && extent.range().min > 0) {
        decoder_.counts_rows = true;  // Only such a model has a ring for a sliding window.
      } else if (cache.length_axis < 0 && extent != present.shape[axis]) {
        cache.length_axis = axis;
        if (extent.range().min > 0) refuse("it cannot start from an empty cache");
        lengths_.emplace_back(extent, present.shape[axis]);
      } else {
        refuse("nothing tells the size of axis {} of input '{}'; give it in fix_dims", axis,
               past.name);
      }
    }
    decoder_.caches.push_back(std::move(cache));
  }

  // Whether the model takes one token, a mask of two and a past of two, and gives a present of two.
  // The new row can then only go where the mask's sum says.
  bool takes_long_past() const {
    if (mask_ == nullptr || lengths_.empty()) return false;
    sym::Substitution sizes;
    const auto set = [&](const sym::Expr& extent, int64_t size) {
      if (extent.is_symbol()) sizes.try_emplace(extent.name(), size);
    };
    set(tokens_->shape[1], 1);
    set(mask_->shape[1], 2);
    for (const auto& [past, present] : lengths_) set(past, 2);
    for (const Port& input : plan_.inputs) {
      for (const sym::Expr& extent : input.shape)
        set(extent, std::max<int64_t>(extent.range().min, 1));
    }
    const auto at = [&](const sym::Expr& expr) { return sym::substitute(expr, sizes).constant(); };
    const auto holds = [&](const module::Check& check) {
      return at(check.condition).value_or(-1) >= 0;
    };
    const auto stays = [&](const auto& it) { return at(it.first) == 2 && at(it.second) == 2; };
    return std::ranges::all_of(lengths_, stays) && std::ranges::all_of(plan_.checks, holds);
  }

  void find_limits() {
    decoder_.longest_step = tokens_->shape[1].range().max;
    if (decoder_.caches.empty()) decoder_.context_length = decoder_.longest_step;
    if (mask_ == nullptr) return;
    decoder_.context_length = std::min(decoder_.context_length, mask_->shape[1].range().max);
    // A size that passes through an int32 has a bound, but that is no context.
    if (decoder_.context_length >= std::numeric_limits<int32_t>::max()) {
      decoder_.context_length = unlimited;
    }
    decoder_.mask_length = mask_->shape[1].constant().value_or(0);
    const auto has_batch = [](const CachePort& cache) { return cache.batch_axis >= 0; };
    decoder_.takes_batches = tokens_->shape[0].range().max > std::numeric_limits<int16_t>::max() &&
                             decoder_.mask_length == 0 && !decoder_.caches.empty() &&
                             std::ranges::all_of(decoder_.caches, has_batch);
  }

  const module::Signature& signature_;
  const module::Plan& plan_;
  const Port* tokens_ = nullptr;
  const Port* mask_ = nullptr;
  std::vector<std::pair<sym::Expr, sym::Expr>>
      lengths_;  // Of each past that grows, and its present.
  Decoder decoder_;
};

}  // namespace

const StepPort* Decoder::find(StepInput meaning) const {
  const auto found = std::ranges::find(inputs, meaning, &StepPort::meaning);
  return found == inputs.end() ? nullptr : &*found;
}

Decoder recognize_decoder(const module::Signature& signature, const module::Plan& plan) {
  return Recognizer(signature, plan).run();
}

}  // namespace anyshape::runtime
