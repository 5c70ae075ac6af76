#version 460
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 16) in;
#include "common.glsl"

layout(constant_id = 3) const uint count = 6;
const uint twice = 2 * count;
const uint primes[5] = uint[](2, 3, 5, 7, 11);

struct Range { uint least, most; bool is_empty; };
struct Summary { Range ranges[2]; vec2 sums; };

void widen(inout Range range, uint x) {
  range = Range(range.is_empty ? x : min(range.least, x), max(range.most, x), false);
}

void sort(inout uint values[twice], out uint moves) {
  moves = 0;
  for (uint i = 1; i < twice; ++i) {
    uint x = values[i], j = i;
    for (; j > 0 && values[j - 1] > x; --j, ++moves) values[j] = values[j - 1];
    values[j] = x;
  }
}

Summary summarize(uint first) {
  const Range empty = Range(0, 0, true);
  Summary summary = Summary(Range[](empty, empty), vec2(0));
  for (uint i = first; i < first + count; ++i) {
    widen(summary.ranges[word(i) % 2], word(i));
    summary.sums[i % 2] += real(i);
  }
  return summary;
}

void main() {
  uint values[twice], moves;
  for (uint i = 0; i < twice; ++i) values[i] = word(i) % 1000 * primes[word(i + 1) % 5];
  sort(values, moves);
  for (uint i = 0; i < twice; ++i) put(values[i]);
  put(moves);
  Summary summary = moves % 2 == 0 ? summarize(0) : summarize(9);
  for (uint i = 0; i < 2; ++i) {
    put(uvec3(summary.ranges[i].least, summary.ranges[i].most, summary.ranges[i].is_empty));
  }
  put(summary.sums);
}
