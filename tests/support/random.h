#pragma once

#include <cstdint>
#include <cstdlib>
#include <initializer_list>
#include <numeric>
#include <random>
#include <vector>

namespace anyshape::testing {

/// Gives the same numbers with every standard library.
class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}

  int below(size_t count) { return static_cast<int>(engine_() % count); }
  int between(int least, int most) { return least + below(most - least + 1); }
  bool one_in(int count) { return below(count) == 0; }

  template <typename T>
  T pick(const std::vector<T>& choices) {
    return choices[below(choices.size())];
  }
  template <typename T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }
  template <typename T>
  std::vector<T> shuffled(std::vector<T> values) {
    for (size_t left = values.size(); left > 1; --left) {
      std::swap(values[left - 1], values[below(left)]);
    }
    return values;
  }
  std::vector<int> permutation(size_t count) {
    std::vector<int> values(count);
    std::iota(values.begin(), values.end(), 0);
    return shuffled(std::move(values));
  }

 private:
  std::mt19937_64 engine_;
};

/// The seeds of a property test: `usual_count` of them from 0, unless ANYSHAPE_TEST_COUNT and
/// ANYSHAPE_TEST_SEED say otherwise. A case depends on its own seed alone.
inline std::vector<int> seeds(int usual_count) {
  const auto setting = [](const char* name, int usual) {
    const char* text = std::getenv(name);
    return text == nullptr ? usual : std::atoi(text);
  };
  std::vector<int> result(setting("ANYSHAPE_TEST_COUNT", usual_count));
  std::iota(result.begin(), result.end(), setting("ANYSHAPE_TEST_SEED", 0));
  return result;
}

}  // namespace anyshape::testing
