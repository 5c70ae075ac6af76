#version 460
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 37) in;
#include "common.glsl"

shared uint sums[37];
shared bool is_large;

uint prefix_sum(uint value) {
  uint own = gl_LocalInvocationIndex;
  for (uint step = 1; step < threads(); step *= 2) {
    sums[own] = value;
    barrier();
    if (own >= step) value += sums[own - step];
    barrier();
  }
  return value;
}

void main() {
  // An array that is indexed at run time, and lives across barriers.
  uint kept[5];
  for (uint i = 0; i < 5; ++i) kept[i] = word(i);
  for (uint iteration = 0; iteration <= workgroup() % 3; ++iteration) {
    kept[word(iteration) % 5] = prefix_sum(word(iteration) % 100);
  }
  if (gl_LocalInvocationIndex == 36) is_large = word(0) > word(1);
  barrier();
  if (is_large) put(prefix_sum(1));
  for (uint i = 0; i < 5; ++i) put(kept[i]);

  // Through a buffer, to the next thread.
  uint first = workgroup() * threads(), last = row_length - 1;
  exact[thread() * row_length + last] = word(6);
  memoryBarrierBuffer();
  barrier();
  put(exact[(first + (gl_LocalInvocationIndex + 1) % threads()) * row_length + last]);
}
