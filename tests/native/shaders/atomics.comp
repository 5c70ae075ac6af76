#version 460
#extension GL_GOOGLE_include_directive : require
#extension GL_KHR_memory_scope_semantics : require
layout(local_size_x = 64) in;
#include "common.glsl"

shared uint histogram[16];
shared int extremes[2];
shared uint own[64];

void main() {
  uint index = gl_LocalInvocationIndex, x = word(0);
  if (index < 16) histogram[index] = 0;
  if (index < 2) extremes[index] = 0;
  own[index] = x;
  barrier();
  atomicAdd(histogram[x % 16], 1);
  atomicMin(extremes[0], int(x));
  atomicMax(extremes[1], int(x));
  put(atomicExchange(own[index], 7));
  put(atomicCompSwap(own[index], 6 + x % 2, 9));
  put(atomicLoad(own[index], gl_ScopeWorkgroup, gl_StorageSemanticsShared, gl_SemanticsAcquire));
  barrier();
  put(uvec3(histogram[index % 16], extremes[0], extremes[1]));

  if (index < 16) atomicAdd(counters[index], histogram[index]);
  atomicMax(counters[16], x);
  atomicOr(counters[17], 1u << x % 23);
  atomicXor(counters[18], x);
  atomicAnd(counters[19], ~(1u << x % 13));
  atomicMin(counters[20], x);
  for (uint seen = 0, old; (old = atomicCompSwap(counters[21], seen, seen + x)) != seen;) seen = old;
}
