#version 460
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_shader_atomic_float : require
#extension GL_EXT_shader_atomic_int64 : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
layout(local_size_x = 32) in;
#include "common.glsl"

// Another view of the counters.
layout(set = 0, binding = 1) buffer Totals { uint64_t wide; float fractional; };

// What Vulkan leaves loose, undefined or optional.
void main() {
  float x = real(0);
  put(vec3(asin(x), acos(x), sin(100 * x)));
  put(floatBitsToUint(x * 1e-20 * (real(1) * 1e-20)));
  put(uvec2(floatBitsToUint(x / real(1)), floatBitsToUint(sqrt(abs(x)))));
  precise float unfused = x * real(1) + real(2);
  put(floatBitsToUint(unfused));
  put(word(0) / (word(1) % 2));
  atomicAdd(wide, uint64_t(word(0)));
  atomicAdd(fractional, float(word(0) % 16) / 4);
}
