#version 460
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 32) in;
#include "common.glsl"

void main() {
  uint a = word(0), b = word(1), small = b % 31 + 1;
  int i = int(a), j = int(b);
  put(uvec4(a + b, a - b, a * b, a / small));
  put(uvec4(a % small, a << small, a >> small, i >> small));
  put(uvec4(i / int(small), (i & 0xffff) % int(small), -i, ~a));
  put(uvec4(a & b, a | b, a ^ b, abs(i)));
  put(uvec4(min(a, b), max(a, b), min(i, j), max(i, j)));
  put(uvec3(clamp(a, 1u << 30, 3u << 30), clamp(i, -1 << 29, 1 << 29), sign(i)));
  put(uvec4(a < b, a >= b, i <= j, i > j));
  put(uvec4(bitCount(a), findLSB(a << small), findMSB(a >> small), findMSB(i >> small)));
  put(uvec2(findLSB(a & b & 1), findMSB(a & b & 1)));
  int offset = int(a % 16), width = int(b % 17);
  put(uvec4(bitfieldReverse(a), bitfieldExtract(a, offset, width),
            bitfieldExtract(i, offset, width), bitfieldInsert(a, b, offset, width)));
  uvec2 wide;
  wide.x = uaddCarry(a, b, wide.y);
  put(wide);
  wide.x = usubBorrow(a, b, wide.y);
  put(wide);
  umulExtended(a, b, wide.y, wide.x);
  put(wide);
  int high, low;
  imulExtended(i, j, high, low);
  put(uvec2(low, high));
  bvec3 below = lessThan(uvec3(a, b, word(2)), uvec3(1u << 31));
  put(uvec3(any(below), all(below), below.x != below.y));
  put(mix(uvec3(1, 2, 3), uvec3(a), not(below)));
}
