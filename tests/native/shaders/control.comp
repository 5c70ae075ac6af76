#version 460
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 32) in;
#include "common.glsl"

uint collatz_steps(uint n) {
  uint steps = 0;
  while (true) {
    if (n <= 1 || steps == 50) return steps;
    n = n % 2 == 0 ? n / 2 : 3 * n + 1;
    ++steps;
  }
}

void main() {
  put(collatz_steps(word(0) % 100));
  uint a = 0, b = 1, sum = 0;
  for (uint i = 0; i < word(1) % 20; ++i) {
    uint next = a + b;
    a = b;
    b = next;
    if (word(i) % 3 == 0) continue;
    switch (word(i) % 7) {
      case 0: sum += a;  // Falls through.
      case 1: sum ^= b; break;
      case 4: continue;
      case 5:
      case 6: sum *= 3; break;
      default: sum -= i;
    }
    if (sum % 11 == 5) break;
  }
  put(uvec3(a, b, sum));
  do {
    uint old = a;
    a = b;
    b = old;
  } while (++sum % 5 != 0);
  put(uvec2(a, b));
  if (word(2) % 2 == 0 && collatz_steps(sum % 9) > 3) return;
  put(sum);
}
