// Changes whole words and instructions, so that more of the results pass the validator.

#include <cstring>

#include "fuzz.h"
#include "module/spirv_image.h"
#include "runtime/devices/spirv_reader.h"
#include "support/random.h"

namespace anyshape::fuzz {
namespace {

using Words = std::vector<uint32_t>;

uint32_t other_word(uint32_t word, testing::Random& random) {
  if (random.one_in(3)) return word + random.between(-4, 4);
  return random.pick<uint32_t>({0, 1, 2, 3, 4, 8, 16, 32, 64, 1U << 16U, 1U << 31U, UINT32_MAX});
}

void mutate(Words& words, testing::Random& random) {
  const std::vector<runtime::SpirvInstruction> instructions = runtime::instructions_of(words);
  const std::span<const uint32_t> chosen = random.pick(instructions).words;
  const std::span<const uint32_t> source = random.pick(instructions).words;
  const Words other(source.begin(), source.end());
  const auto first = words.begin() + (chosen.data() - words.data());
  const size_t position = random.below(chosen.size());
  switch (random.below(8)) {
    case 0:
      words.erase(first, first + chosen.size());
      break;
    case 1:
      words.insert(first, other.begin(), other.end());
      break;
    case 2:  // Related operations have neighbouring numbers.
      *first += random.between(-12, 12);
      break;
    case 3:
      *first += 1U << SpvWordCountShift;
      words.insert(first + chosen.size(), other.back());
      break;
    case 4:
      *first -= 1U << SpvWordCountShift;
      words.erase(first + chosen.size() - 1);
      break;
    case 5:
      if (position > 0) first[position] = other[std::min(position, other.size() - 1)];
      break;
    default:
      if (position > 0) first[position] = other_word(first[position], random);
  }
}

}  // namespace

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  testing::Random random(seed);
  Words words(size / sizeof(uint32_t));
  if (words.size() <= module::spirv_header_words || random.one_in(8)) {
    return LLVMFuzzerMutate(data, size, most);
  }
  std::memcpy(words.data(), data, std::span(words).size_bytes());
  if (!accepts([&] { mutate(words, random); })) return LLVMFuzzerMutate(data, size, most);
  size = std::min(std::span(words).size_bytes(), most);
  std::memcpy(data, words.data(), size);
  return size;
}

}  // namespace anyshape::fuzz
