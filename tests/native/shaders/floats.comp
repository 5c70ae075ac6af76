#version 460
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 32) in;
#include "common.glsl"

void main() {
  float x = real(0), y = real(1), large = 20 * x, positive = abs(large) + 0.01;
  put(vec4(x + y, x - y, x * y, x / y));
  put(vec4(floor(large), ceil(large), trunc(large), roundEven(floor(large) / 2)));
  put(vec4(fract(large), abs(x), sign(x), mod(large, 4)));
  put(vec4(min(x, y), max(x, y), clamp(x, -0.5, 0.25), mix(x, y, real(2))));
  put(vec4(step(x, y), smoothstep(-0.5, 0.5, x), fma(x, y, large), radians(large)));
  put(vec4(sqrt(positive), inversesqrt(positive), pow(positive, y), degrees(x)));
  put(vec4(exp(large), log(positive), exp2(large), log2(positive)));
  put(vec3(sin(3 * x), cos(3 * x), tan(x)));
  put(vec2(atan(large), atan(x, y)));
  put(vec3(sinh(3 * x), cosh(3 * x), tanh(3 * x)));
  put(vec3(asinh(large), acosh(positive + 1), atanh(0.9 * x)));
  float whole;
  int exponent;
  put(vec3(modf(large, whole), frexp(large, exponent), ldexp(x, int(word(0) % 60) - 30)));
  put(whole);
  put(exponent);
  put(uvec4(int(large), uint(positive), x < y, x >= y));
  put(vec2(word(0), int(word(0))));
  float odd = uintBitsToFloat(word(1) & 0x80000001 | 0x7f800000);
  put(uvec2(isnan(odd), isinf(odd)));
}
