#include "runtime/load/variants.h"

#include <algorithm>

#include "base/os/threads.h"
#include "module/needs_constants.h"

namespace anyshape::runtime {
namespace {

/// Each has its own prepared weights. One that is dropped comes back from the disk cache.
constexpr int most_models = 8;
constexpr size_t most_variants = 64;

bool same(const Structure& a, const Structure& b) {
  const auto same_constant = [](const auto& x, const auto& y) {
    return x.first == y.first && x.second.type == y.second.type &&
           x.second.shape == y.second.shape && x.second.bytes.text() == y.second.bytes.text();
  };
  return a.input_ranks == b.input_ranks && a.choices == b.choices &&
         std::ranges::equal(a.constants, b.constants, same_constant);
}

}  // namespace

Variants::Variants(Source source, Options options)
    : source_(std::move(source)), options_(std::move(options)) {
  if (options_.shared_limit == nullptr) {
    options_.shared_limit = std::make_shared<MemoryLimit>(options_.memory_limit);
  }
}

std::shared_ptr<const Variant> Variants::find(const Structure& structure) {
  const std::lock_guard lock(os::fork_safe_mutex());
  const auto found = std::ranges::find_if(
      recent_, [&](const auto& entry) { return same(entry.first, structure); });
  if (found == recent_.end()) return nullptr;
  recent_.splice(recent_.begin(), recent_, found);
  return found->second;
}

std::shared_ptr<const Variant> Variants::find_or_compile(const Structure& structure) {
  if (auto known = find(structure)) return known;
  const CompileMutex::Lock compiling(compiling_);
  if (auto known = find(structure)) return known;
  auto variant = std::make_shared<const Variant>(compile(structure));

  decltype(recent_) freed_after_unlocking;
  const std::lock_guard lock(os::fork_safe_mutex());
  recent_.emplace_front(structure, variant);
  const auto has_model = [](const auto& entry) { return entry.second->model != nullptr; };
  while (recent_.size() > most_variants ||
         std::ranges::count_if(recent_, has_model) > most_models) {
    freed_after_unlocking.splice(freed_after_unlocking.end(), recent_, std::prev(recent_.end()));
  }
  return variant;
}

void Variants::clear() {
  decltype(recent_) freed_after_unlocking;
  const std::lock_guard lock(os::fork_safe_mutex());
  recent_.swap(freed_after_unlocking);
}

Variant Variants::compile(const Structure& structure) const {
  Options options = options_;
  options.compile = merge(options.compile, {.constants = structure.constants,
                                            .input_ranks = structure.input_ranks,
                                            .choices = structure.choices});
  try {
    return {open_model(source_, options)};
  } catch (const module::NeedsConstants& error) {
    return {nullptr, error, error.inputs};
  } catch (const Error& error) {
    // Any other error might not come again.
    if (error.code() != ErrorCode::invalid_model && error.code() != ErrorCode::unsupported) throw;
    source_.require_unchanged();
    return {nullptr, error};
  }
}

}  // namespace anyshape::runtime
