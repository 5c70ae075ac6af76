#include "runtime/generate/step.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "base/text.h"

namespace anyshape::runtime {
namespace {

float widen(DType type, uint32_t bits) {
  if (type == DType::bf16) return std::bit_cast<float>(bits << 16U);
  const uint32_t magnitude = (bits & 0x7fffU) << 13U;
  const bool is_finite = (bits & 0x7c00U) != 0x7c00U;
  const float value = is_finite ? std::bit_cast<float>(magnitude) * 0x1p112F
                                : std::bit_cast<float>(magnitude | 0x7f800000U);
  return (bits & 0x8000U) != 0 ? -value : value;
}

template <typename Element>
Bytes converted(const std::vector<int64_t>& values) {
  const std::vector<Element> elements(values.begin(), values.end());
  return Bytes::copy(elements.data(), elements.size() * sizeof(Element));
}

Array array_of(const StepPort& port, std::vector<int64_t> shape,
               const std::vector<int64_t>& values) {
  const Bytes bytes = port.type == DType::i64   ? converted<int64_t>(values)
                      : port.type == DType::i32 ? converted<int32_t>(values)
                      : port.type == DType::f32 ? converted<float>(values)
                                                : converted<uint8_t>(values);
  return {port.type, std::move(shape), bytes};
}

/// The sequences of a step, whose rows lie within `past`.
struct Step {
  std::span<KvCache::Slot> slots;
  CacheBlock past;
  std::span<const int64_t> tokens;

  int64_t batch() const { return std::ssize(slots); }
  int64_t count() const { return std::ssize(tokens) / batch(); }
};

Array mask_of(const StepPort& port, const Step& step, int64_t fixed_length) {
  const int64_t length = std::max(fixed_length, step.past.end - step.past.begin + step.count());
  std::vector<int64_t> mask(step.batch() * length);
  auto row = mask.begin();
  for (const KvCache::Slot& slot : step.slots) {
    std::fill_n(row + (slot.start - step.past.begin), std::ssize(slot.tokens) + step.count(), 1);
    row += length;
  }
  return array_of(port, {step.batch(), length}, mask);
}

Array positions_of(const StepPort& port, const Step& step) {
  std::vector<int64_t> positions;
  for (const KvCache::Slot& slot : step.slots) {
    for (int64_t i = 0; i < step.count(); ++i) positions.push_back(std::ssize(slot.tokens) + i);
  }
  return array_of(port, {step.batch(), step.count()}, positions);
}

Array step_input(const StepPort& port, const Step& step, const Decoder& decoder) {
  const int64_t past_rows = step.past.end - step.past.begin;
  switch (port.meaning) {
    case StepInput::tokens:
      return array_of(port, {step.batch(), step.count()}, {step.tokens.begin(), step.tokens.end()});
    case StepInput::mask:
      return mask_of(port, step, decoder.mask_length);
    case StepInput::positions:
      return positions_of(port, step);
    case StepInput::cache_positions: {
      std::vector<int64_t> rows(step.count());
      for (int64_t i = 0; i < step.count(); ++i) rows[i] = past_rows + i;
      return array_of(port, {step.count()}, rows);
    }
    case StepInput::has_past:
      return array_of(port, std::vector<int64_t>(port.rank, 1), {past_rows > 0 ? 1 : 0});
    case StepInput::kept_logits:
      return array_of(port, std::vector<int64_t>(port.rank, 1), {1});
  }
  internal_error("input '{}' has no meaning", port.name);
}

Array run_decoder(Session& session, const Decoder& decoder, const KvCache& cache, const Step& step,
                  const std::atomic<bool>* cancel) {
  std::vector<Array> arrays;
  std::vector<Input> inputs;
  arrays.reserve(decoder.inputs.size());
  inputs.reserve(decoder.inputs.size());
  for (const StepPort& port : decoder.inputs) {
    inputs.push_back(Input::of(port.name, arrays.emplace_back(step_input(port, step, decoder))));
  }
  CacheBlock present = step.past;
  present.end += step.count();
  std::vector<Tensor> views;
  std::vector<NamedDestination> destinations;
  views.reserve(2 * decoder.caches.size());
  for (size_t i = 0; i < decoder.caches.size(); ++i) {
    // Each past is already the start of its present, so the run writes only the new rows.
    const Tensor& past =
        views.emplace_back(cache.view(i, decoder.takes_long_past ? present : step.past));
    inputs.push_back(input_of(decoder.caches[i].past, past));
    destinations.push_back(
        {decoder.caches[i].present, {.tensor = &views.emplace_back(cache.view(i, present))}});
  }
  return session.run(inputs, destinations, cancel).outputs[decoder.logits];
}

}  // namespace

std::span<const float> StepLogits::of(size_t sequence) {
  const size_t vocabulary = all_.shape.back();
  const std::byte* end = all_.bytes.data + all_.bytes.size / all_.shape[0] * (sequence + 1);
  const std::byte* row = end - vocabulary * size_of(all_.type);
  if (all_.type == DType::f32) return {reinterpret_cast<const float*>(row), vocabulary};
  widened_.resize(vocabulary);
  std::ranges::transform(std::span(reinterpret_cast<const uint16_t*>(row), vocabulary),
                         widened_.begin(), [&](uint16_t bits) { return widen(all_.type, bits); });
  return widened_;
}

StepLogits run_step(Session& session, const Decoder& decoder, KvCache& cache, size_t first,
                    size_t slots, std::span<const int64_t> tokens,
                    const std::atomic<bool>* cancel) {
  Step step{std::span(cache.slots).subspan(first, slots), {first, slots, unlimited}, tokens};
  for (const KvCache::Slot& slot : step.slots) {
    step.past.begin = std::min(step.past.begin, slot.start);
    step.past.end = std::max(step.past.end, slot.end());
  }
  cache.reserve(step.past.end + step.count());
  Array logits = run_decoder(session, decoder, cache, step, cancel);
  if (logits.bytes.size == 0 || logits.shape[0] != step.batch() ||
      logits.shape.back() != decoder.vocabulary) {
    fail(ErrorCode::invalid_model, "the model gives logits of {} for {} sequences",
         sizes_text(logits.shape), step.batch());
  }
  for (size_t i = 0; i < slots && !decoder.caches.empty(); ++i) {
    const auto own = tokens.subspan(i * step.count(), step.count());
    step.slots[i].tokens.insert(step.slots[i].tokens.end(), own.begin(), own.end());
  }
  return StepLogits(std::move(logits));
}

}  // namespace anyshape::runtime
