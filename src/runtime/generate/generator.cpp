#include "runtime/generate/generator.h"

#include <algorithm>

#include "base/error.h"
#include "base/os/entropy.h"

namespace anyshape::runtime {
namespace {

constexpr ErrorCode invalid = ErrorCode::invalid_input;

/// A prompt runs in chunks of at most this many tokens, which bounds the memory of a step.
constexpr int64_t longest_chunk = 512;
/// More prompts run as several batches, which bounds the memory of the cache.
constexpr size_t largest_batch = 32;

// A module is taken as it is, so that it needs no compiler.
Options with_last_logits(const Source& source, Options options) {
  if (!module::is_module(source.bytes)) options.compile.last_logits = true;
  return options;
}

}  // namespace

Generator::Generator(const Source& source, Options options, int64_t context_length)
    : session_(source, with_last_logits(source, std::move(options))),
      decoder_(recognize_decoder(session_.signature(), session_.model().stored().program.run)) {
  if (context_length < 0) fail(invalid, "the context length is {}", context_length);
  if (context_length > 0)
    decoder_.context_length = std::min(decoder_.context_length, context_length);
}

void Generator::require_tokens(const Tokens& tokens, const std::string& what) const {
  for (const int64_t token : tokens) {
    if (token >= 0 && token < decoder_.vocabulary) continue;
    fail(invalid, "{} has the token {}, but the model's tokens are 0 to {}", what, token,
         decoder_.vocabulary - 1);
  }
}

void Generator::start(std::vector<Tokens> prompts, GenerationOptions options) {
  require_valid(options.sampling);
  if (options.max_tokens < 0) fail(invalid, "max_tokens is {}", options.max_tokens);
  require_tokens(options.stop_tokens, "the list of stop tokens");
  const uint64_t seed = options.sampling.seed ? *options.sampling.seed : os::random_bits();
  std::deque<Sequence> sequences;
  for (size_t number = 0; number < prompts.size(); ++number) {
    Tokens& prompt = prompts[number];
    const std::string what = prompts.size() == 1 ? "the prompt" : fmt::format("prompt {}", number);
    if (prompt.empty()) fail(invalid, "{} is empty; it needs at least one token", what);
    require_tokens(prompt, what);
    const int64_t room = decoder_.context_length - std::ssize(prompt);
    if (room < 1) {
      fail(invalid, "{} has {} tokens, which leaves no room in the model's context of {}", what,
           prompt.size(), decoder_.context_length);
    }
    if (options.max_tokens == 0) continue;
    std::seed_seq seeds{seed & 0xffffffffU, seed >> 32U, uint64_t{number}};
    sequences.push_back(
        {number, std::move(prompt), std::min(room, options.max_tokens), std::mt19937_64(seeds)});
  }
  options_ = std::move(options);
  waiting_ = std::move(sequences);
  running_.clear();
  ready_.clear();
  reused_tokens_ = 0;
}

std::optional<GeneratedToken> Generator::next(const std::atomic<bool>* cancel) {
  try {
    while (ready_.empty() && !(running_.empty() && waiting_.empty())) advance(cancel);
  } catch (...) {
    // A step that fails leaves the earlier rows as they were, but may have written into a state.
    if (cache_ && (cache_->has_states() || cache_->slots.size() > 1)) cache_.reset();
    waiting_.clear();
    running_.clear();
    ready_.clear();
    throw;
  }
  if (ready_.empty()) return std::nullopt;
  const GeneratedToken token = ready_.front();
  ready_.pop_front();
  return token;
}

void Generator::advance(const std::atomic<bool>* cancel) {
  if (running_.empty()) admit_batch();
  if (prefilled_ < running_.size() || decoder_.caches.empty()) {
    const size_t slot = std::min(prefilled_, running_.size() - 1);
    choose_token(running_[slot], prefill(slot, cancel).of(0));
    prefilled_ = slot + 1;
  } else {
    Tokens latest;
    for (const Sequence& sequence : running_) latest.push_back(sequence.tokens.back());
    StepLogits logits = run_step(session_, decoder_, *cache_, 0, latest.size(), latest, cancel);
    for (size_t slot = 0; slot < latest.size(); ++slot)
      choose_token(running_[slot], logits.of(slot));
  }
  if (prefilled_ == running_.size()) retire_ended();
}

// Some models go by the mask's sum although their shapes do not show it. Given a masked row, such a
// model writes the next token over it.
bool Generator::writes_over_masked_rows() {
  const auto port =
      std::ranges::find_if(decoder_.caches,
                           [](const CachePort& cache) { return cache.length_axis >= 0; }) -
      decoder_.caches.begin();
  // Only a batch has padding: here the first row of the second slot.
  KvCache cache(decoder_, session_.model().device(), 2);
  cache.reserve(2);
  cache.slots = {{.tokens = {0}}, {.start = 1}};
  const Tensor masked = cache.view(port, {1, 1, 0, 1});
  const std::vector mark(byte_count(masked.type, masked.shape), std::byte{0x3c});
  write(masked, {.type = masked.type, .shape = masked.shape, .data = mark.data()});
  run_step(session_, decoder_, cache, 0, 2, Tokens{0, 0}, nullptr);
  const Array after = read(masked);
  return !std::ranges::equal(mark, std::span(after.bytes.data, after.bytes.size));
}

Generator::Padding Generator::padding() {
  if (padding_) return *padding_;
  const auto grows = [](const CachePort& cache) { return cache.length_axis >= 0; };
  if (!decoder_.takes_batches ||
      (!decoder_.counts_rows && std::ranges::none_of(decoder_.caches, grows))) {
    padding_ = Padding::no_batches;
  } else if (decoder_.counts_rows || writes_over_masked_rows()) {
    padding_ = Padding::right;
  } else {
    // A model that takes no positions may count the padding among them.
    padding_ = decoder_.find(StepInput::positions) != nullptr ? Padding::left : Padding::no_batches;
  }
  return *padding_;
}

void Generator::admit_batch() {
  const Padding side = waiting_.size() > 1 ? padding() : Padding::no_batches;
  const size_t most = side == Padding::no_batches ? 1 : largest_batch;
  int64_t longest = 0;
  for (; !waiting_.empty() && running_.size() < most; waiting_.pop_front()) {
    longest =
        std::max(longest, std::ssize(running_.emplace_back(std::move(waiting_.front())).tokens));
  }
  prefilled_ = 0;

  if (running_.size() == 1 && cache_ && cache_->slots.size() == 1) {
    const std::span prompt(running_[0].tokens);
    const size_t kept = cache_->reusable(0, prompt.first(prompt.size() - 1));
    if (kept > 0 || !cache_->has_states()) {
      cache_->slots[0].tokens.resize(kept);
      cache_->reserve(longest);
      return;
    }
  }
  const std::optional<KvCache> earlier = std::move(cache_);
  cache_.emplace(decoder_, session_.model().device(), running_.size());
  cache_->reserve(longest);
  for (size_t slot = 0; slot < running_.size(); ++slot) {
    if (side == Padding::left)
      cache_->slots[slot].start = longest - std::ssize(running_[slot].tokens);
    if (earlier) reuse_prefix(slot, *earlier);
  }
}

// The last token of a prompt always runs, for its logits.
void Generator::reuse_prefix(size_t slot, const KvCache& source) {
  const std::span prompt(running_[slot].tokens);
  size_t best = 0;
  size_t longest = 0;
  for (size_t other = 0; other < source.slots.size(); ++other) {
    const size_t count = source.reusable(other, prompt.first(prompt.size() - 1));
    if (count <= longest) continue;
    best = other;
    longest = count;
  }
  if (longest > cache_->slots[slot].tokens.size()) cache_->copy_prefix(slot, source, best, longest);
}

StepLogits Generator::prefill(size_t slot, const std::atomic<bool>* cancel) {
  reuse_prefix(slot, *cache_);
  const size_t held = cache_->slots[slot].tokens.size();
  reused_tokens_ += static_cast<int64_t>(held);
  const int64_t most = decoder_.caches.empty() ? decoder_.context_length
                                               : std::min(longest_chunk, decoder_.longest_step);
  for (auto rest = std::span(running_[slot].tokens).subspan(held);;) {
    const int64_t chunks = (std::ssize(rest) - 1) / most + 1;
    const int64_t count = (std::ssize(rest) - 1) / chunks + 1;
    StepLogits logits = run_step(session_, decoder_, *cache_, slot, 1, rest.first(count), cancel);
    if (chunks == 1) return logits;
    rest = rest.subspan(count);
  }
}

void Generator::choose_token(Sequence& sequence, std::span<const float> logits) {
  const int64_t token = sample(logits, options_.sampling, sequence.random);
  if (std::ranges::count(options_.stop_tokens, token) > 0) {
    sequence.left = 0;
    return;
  }
  sequence.tokens.push_back(token);
  --sequence.left;
  ready_.push_back({sequence.number, token});
}

// They move behind the others in the cache, where a later prompt may find them.
void Generator::retire_ended() {
  for (size_t slot = running_.size(); slot-- > 0;) {
    if (running_[slot].left > 0) continue;
    cache_->swap_slots(slot, running_.size() - 1);
    std::swap(running_[slot], running_.back());
    running_.pop_back();
  }
  prefilled_ = running_.size();
}

}  // namespace anyshape::runtime
