#version 460
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 32) in;
#include "common.glsl"

void main() {
  vec4 x = 1.25 * vec4(triple(0), real(3));
  put(uvec4(packUnorm4x8(x), packSnorm4x8(x), packUnorm2x16(x.xy), packSnorm2x16(x.zw)));
  put(unpackUnorm4x8(word(0)));
  put(unpackSnorm4x8(word(0)));
  put(unpackUnorm2x16(word(1)));
  put(unpackSnorm2x16(word(1)));
  // Vulkan lets a float16 be rounded either way, so these need no rounding.
  put(packHalf2x16(floor(x.xy * 1000) / 64));
  put(unpackHalf2x16(word(2) & 0xbfffbfff | 0x04000400));
  put(unpackDouble2x32(double(x.x) * 3));
  put(float(packDouble2x32(uvec2(word(3), word(4) & 0x803fffff | 0x40000000))));
}
