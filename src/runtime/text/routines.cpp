#include "runtime/text/routines.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>
#include <unordered_set>
#include <utility>

#include "base/error.h"
#include "base/os/letter_case.h"
#include "base/printable.h"
#include "runtime/text/splitting.h"

namespace anyshape::runtime {
namespace {

using module::HostRoutine;

/// An operand as elements of one type.
template <typename Element>
class Elements {
 public:
  explicit Elements(std::span<const std::byte> bytes) : bytes_(bytes) {}

  int64_t size() const { return static_cast<int64_t>(bytes_.size() / sizeof(Element)); }
  Element operator[](int64_t position) const {
    if (position < 0 || position >= size()) internal_error("a host call reads past its operand");
    Element element{};
    std::memcpy(&element, &bytes_[position * sizeof element], sizeof element);
    return element;
  }

 private:
  std::span<const std::byte> bytes_;
};

struct List {
  int64_t first;
  int64_t length;
};

struct TrieEdge {
  std::array<int64_t, 2> node_and_item;
  int64_t child;
  int64_t column;
};

template <typename Number>
std::string number_text(Number number) {
  if constexpr (std::is_integral_v<Number>) {
    return std::to_string(number);
  } else {
    if (std::isnan(number)) return "NaN";
    if (std::isinf(number)) return number < 0 ? "-INF" : "INF";
    return fmt::format("{:.8g}", number);
  }
}

/// An integer may be followed by a fraction, which is dropped.
template <typename Number>
Number parse_number(const std::string& text) {
  const Pieces words = split(text, "", 0);
  std::string_view digits = words.empty() ? "" : words[0];
  if (digits.starts_with('+')) digits.remove_prefix(1);
  Number number{};
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number);
  if (error != std::errc() || (end != digits.end() && *end != '.')) {
    fail(ErrorCode::invalid_input, "the string '{}' is no number that its type can hold",
         clipped(printable(text), 80));
  }
  return number;
}

uint32_t murmur3(std::string_view bytes, uint32_t seed) {
  uint32_t hash = seed;
  for (size_t start = 0; start < bytes.size(); start += 4) {
    const std::string_view piece = bytes.substr(start, 4);
    uint32_t word = 0;
    std::memcpy(&word, piece.data(), piece.size());
    hash ^= std::rotl(word * 0xcc9e2d51U, 15) * 0x1b873593U;
    if (piece.size() == 4) hash = std::rotl(hash, 13) * 5 + 0xe6546b64U;
  }
  hash ^= static_cast<uint32_t>(bytes.size());
  hash = (hash ^ hash >> 16U) * 0x85ebca6bU;
  hash = (hash ^ hash >> 13U) * 0xc2b2ae35U;
  return hash ^ hash >> 16U;
}

class Caller {
 public:
  Caller(const HostCall& call, TextRun& run) : call_(call), run_(run), unwritten_(call.result) {}

  void perform() {
    switch (call_.routine) {
      case HostRoutine::concatenate:
        return concatenate();
      case HostRoutine::change_case:
        return for_strings([&](const auto& text) { put_string(os::change_case(text, flag(0))); });
      case HostRoutine::format:
      case HostRoutine::parse:
        return convert(static_cast<DType>(argument(0)));
      case HostRoutine::split:
        return for_strings([&](const auto& text) {
          put_list(split(text, run_.strings.at(argument(0)), argument(1)));
        });
      case HostRoutine::remove:
        return remove();
      case HostRoutine::pad_lists:
        return pad_lists();
      case HostRoutine::count_ngrams:
        return count_ngrams();
      case HostRoutine::hash:
        return hash(static_cast<uint32_t>(argument(0)), argument(1));
      case HostRoutine::sort_keys:
        return sort_keys();
      case HostRoutine::full_match:
        return for_strings([&](const auto& text) {
          const auto match = Regex::Search(regex(1), text).from(0, true);
          put(match && match->size() == text.size());
        });
      case HostRoutine::find_all:
        return for_strings(
            [&](const auto& text) { put_list(find_all(text, regex(1), argument(0))); });
      case HostRoutine::separate:
        return for_strings([&](const auto& text) { put_list(separate_by_all(text)); });
    }
  }

 private:
  int64_t argument(size_t position) const { return call_.arguments.at(position); }
  bool flag(size_t position) const { return argument(position) != 0; }
  const Regex& regex(size_t position) const { return run_.model.regex(argument(position)); }

  template <typename Element = int64_t>
  Elements<Element> operand(size_t position) const {
    return Elements<Element>(call_.operands.at(position));
  }

  template <typename Body>
  void for_strings(const Body& body) {
    const auto handles = operand(0);
    for (int64_t i = 0; i < handles.size(); ++i) body(run_.strings.at(handles[i]));
  }

  // These give the result's next element.
  template <typename Element>
  void put(const Element& element) {
    if (unwritten_.size() < sizeof element) internal_error("a host call writes past its result");
    std::memcpy(unwritten_.data(), &element, sizeof element);
    unwritten_ = unwritten_.subspan(sizeof element);
  }
  void put_string(std::string_view text) { put(run_.strings.intern(text)); }
  void put_list(const Pieces& pieces) {
    put(List{std::ssize(run_.list_items), std::ssize(pieces)});
    for (const std::string_view piece : pieces)
      run_.list_items.push_back(run_.strings.intern(piece));
  }

  void concatenate() {
    const auto second = operand(1);
    int64_t next = 0;
    for_strings([&](const auto& text) { put_string(text + run_.strings.at(second[next++])); });
  }

  template <typename Number>
  void convert() {
    if (call_.routine == HostRoutine::parse) {
      return for_strings([&](const auto& text) { put(parse_number<Number>(text)); });
    }
    const auto numbers = operand<Number>(0);
    for (int64_t i = 0; i < numbers.size(); ++i) put_string(number_text(numbers[i]));
  }

  void convert(DType type) {
    if (type == DType::f32) return convert<float>();
    if (type == DType::f64) return convert<double>();
    return type == DType::u64 ? convert<uint64_t>() : convert<int64_t>();
  }

  void hash(uint32_t seed, size_t width) {
    if (width == 0) return for_strings([&](const auto& text) { put(murmur3(text, seed)); });
    const std::span<const std::byte> bytes = call_.operands.at(0);
    const std::string_view all(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    for (size_t start = 0; start < all.size(); start += width)
      put(murmur3(all.substr(start, width), seed));
  }

  void sort_keys() {
    Pieces sorted;
    for_strings([&](const auto& text) { sorted.emplace_back(text); });
    std::ranges::sort(sorted);
    for_strings([&](std::string_view text) {
      put<int64_t>(std::ranges::lower_bound(sorted, text) - sorted.begin());
    });
  }

  void remove() {
    const auto key = [&](const std::string& text) {
      return flag(0) ? os::change_case(text, false) : text;
    };
    std::unordered_set<std::string> unwanted;
    const auto listed = operand(1);
    for (int64_t i = 0; i < listed.size(); ++i) unwanted.insert(key(run_.strings.at(listed[i])));
    Pieces kept;
    for_strings([&](const auto& text) {
      if (!unwanted.contains(key(text))) kept.emplace_back(text);
    });
    put_list(kept);
  }

  Pieces separate_by_all(std::string_view text) const {
    Pieces pieces{text};
    for (size_t pattern = 1; pattern < call_.arguments.size(); ++pattern) {
      for (const std::string_view piece : std::exchange(pieces, {})) {
        std::ranges::copy(separate(piece, regex(pattern), argument(0)), std::back_inserter(pieces));
      }
    }
    return pieces;
  }

  void pad_lists() {
    const int64_t width = argument(0);
    const auto lists = operand<List>(0);
    for (int64_t i = 0; i < lists.size() && width > 0; ++i) {
      const auto [first, length] = lists[i];
      if (flag(2)) put_string("\x02");
      for (int64_t item = 0; item < length; ++item) put(run_.list_items.at(first + item));
      if (flag(2)) put_string("\x03");
      for (int64_t item = length + (flag(2) ? 2 : 0); item < width; ++item) put(argument(1));
    }
  }

  // Counts each n-gram of at least `least` items that starts at `start` and takes every `step`th.
  void count_from(int64_t start, int64_t end, int64_t step, int64_t least,
                  std::vector<float>& counts) const {
    const auto items = operand(0);
    const auto trie = operand<TrieEdge>(1);
    int64_t node = 0;
    for (int64_t length = 1; length <= argument(2) && start < end; ++length, start += step) {
      const std::array wanted{node, items[start]};
      int64_t found = 0;
      for (int64_t above = trie.size(); found < above;) {
        const int64_t middle = (found + above) / 2;
        trie[middle].node_and_item < wanted ? found = middle + 1 : above = middle;
      }
      if (found == trie.size() || trie[found].node_and_item != wanted) return;
      if (length >= least && trie[found].column >= 0) ++counts.at(trie[found].column);
      node = trie[found].child;
    }
  }

  void count_ngrams() {
    const int64_t rows = argument(0);
    for (int64_t row = 0; row < rows; ++row) {
      const int64_t length = operand(0).size() / rows;
      std::vector<float> counts(call_.result.size() / sizeof(float) / rows);
      for (int64_t skip = 0; skip <= std::min(argument(3), length); ++skip) {
        // Single items are the same whatever is skipped, and count once.
        const int64_t least = std::max<int64_t>(argument(1), skip > 0 ? 2 : 1);
        for (int64_t start = 0; start < length; ++start) {
          count_from(row * length + start, (row + 1) * length, skip + 1, least, counts);
        }
      }
      for (const float count : counts) put(count);
    }
  }

  const HostCall& call_;
  TextRun& run_;
  std::span<std::byte> unwritten_;
};

}  // namespace

void perform(const HostCall& call, TextRun& run) { Caller(call, run).perform(); }

}  // namespace anyshape::runtime
