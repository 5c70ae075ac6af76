// Implemented here so that the runtime needs no library for it, even in a cross build.

#include "base/blake2b.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>

namespace anyshape {
namespace {

static_assert(std::endian::native == std::endian::little, "words are copied from and to bytes");

constexpr size_t block_bytes = 128;

using State = std::array<uint64_t, 8>;

constexpr State initialisation_vector{0x6a09e667f3bcc908, 0xbb67ae8584caa73b, 0x3c6ef372fe94f82b,
                                      0xa54ff53a5f1d36f1, 0x510e527fade682d1, 0x9b05688c2b3e6c1f,
                                      0x1f83d9abfb41bd6b, 0x5be0cd19137e2179};

// The order in which each round takes a block's words.
constexpr uint8_t sigma[10][16] = {{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15},
                                   {14, 10, 4, 8, 9, 15, 13, 6, 1, 12, 0, 2, 11, 7, 5, 3},
                                   {11, 8, 12, 0, 5, 2, 15, 13, 10, 14, 3, 6, 7, 1, 9, 4},
                                   {7, 9, 3, 1, 13, 12, 11, 14, 2, 6, 5, 10, 4, 0, 15, 8},
                                   {9, 0, 5, 7, 2, 4, 10, 15, 14, 1, 11, 12, 6, 8, 3, 13},
                                   {2, 12, 6, 10, 0, 11, 8, 3, 4, 13, 7, 5, 15, 14, 1, 9},
                                   {12, 5, 1, 15, 14, 13, 4, 10, 0, 7, 6, 3, 9, 2, 8, 11},
                                   {13, 11, 7, 14, 12, 1, 3, 9, 5, 0, 15, 4, 8, 6, 2, 10},
                                   {6, 15, 14, 9, 11, 3, 0, 8, 12, 2, 13, 7, 1, 4, 10, 5},
                                   {10, 2, 8, 4, 7, 6, 1, 5, 15, 11, 9, 14, 3, 12, 13, 0}};

[[gnu::always_inline]] inline void half_mix(uint64_t& a, uint64_t& b, uint64_t& c, uint64_t& d,
                                            uint64_t word, int first_rotation,
                                            int second_rotation) {
  a += b + word;
  d = std::rotr(d ^ a, first_rotation);
  c += d;
  b = std::rotr(b ^ c, second_rotation);
}

// `total` counts the message's bytes up to the end of `block`. The loops are unrolled so that the
// working words stay in registers.
void compress(State& state, std::string_view block, uint64_t total, bool is_last) {
  uint64_t words[16] = {};
  std::ranges::copy(block, reinterpret_cast<char*>(words));
  uint64_t v[16];
  std::ranges::copy(state, v);
  std::ranges::copy(initialisation_vector, v + 8);
  v[12] ^= total;
  if (is_last) v[14] = ~v[14];
#pragma GCC unroll 12
  for (size_t round = 0; round < 12; ++round) {
    // The columns of a 4 x 4 matrix, and then its diagonals.
#pragma GCC unroll 8
    for (size_t line = 0; line < 8; ++line) {
      const size_t slant = line / 4;
      uint64_t& a = v[line % 4];
      uint64_t& b = v[4 + (line + slant) % 4];
      uint64_t& c = v[8 + (line + 2 * slant) % 4];
      uint64_t& d = v[12 + (line + 3 * slant) % 4];
      half_mix(a, b, c, d, words[sigma[round % 10][2 * line]], 32, 24);
      half_mix(a, b, c, d, words[sigma[round % 10][2 * line + 1]], 16, 63);
    }
  }
  for (size_t i = 0; i < state.size(); ++i) state[i] ^= v[i] ^ v[i + 8];
}

}  // namespace

Blake2b blake2b(std::string_view message) {
  Blake2b hash;
  State state = initialisation_vector;
  state[0] ^= 0x01010000U | hash.size();  // A depth and a fan-out of 1, no key, and the length.
  size_t done = 0;
  for (; message.size() - done > block_bytes; done += block_bytes) {
    compress(state, message.substr(done, block_bytes), done + block_bytes, false);
  }
  compress(state, message.substr(done), message.size(), true);
  std::memcpy(hash.data(), state.data(), hash.size());
  return hash;
}

}  // namespace anyshape
