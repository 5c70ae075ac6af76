#version 460
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_shader_explicit_arithmetic_types : require
layout(local_size_x = 32) in;
#include "common.glsl"

layout(set = 0, binding = 0) readonly buffer Bytes { int8_t bytes[]; };

void main() {
  uint64_t a = pack64(uvec2(word(0), word(1))), b = pack64(uvec2(word(2), word(3) >> 20));
  put(unpack32(a * b + (a >> 37)));
  put(unpack32(a / b));
  put(unpack32(uint64_t(int64_t(a) / int64_t(b) >> 3)));
  put(int64_t(a) < int64_t(b));
  u16vec2 halves = unpack16(word(4));
  put(uint(halves.x * halves.y));
  put(int(int16_t(halves.x) >> 3));
  i8vec4 quarters = unpack8(int(word(5)));
  put(pack32(quarters.wzyx + bytes[thread()]));
  put(int(max(quarters.x, quarters.y)));
  precise double x = real(0), fine = (x + 1e-12lf) - x;
  put(vec3(fine * 1e12lf, sqrt(abs(x)), floor(x * 100)));
  put(float(double(a) / double(b)));
  float16_t h = float16_t(int(word(6) % 64) - 32), k = float16_t(word(7) % 32) / 4.0hf;
  put(vec4(h * k, h + k, min(h, k), -h));
  put(packFloat2x16(f16vec2(h, k)));
}
