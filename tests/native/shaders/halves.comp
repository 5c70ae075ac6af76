#version 460
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_shader_explicit_arithmetic_types : require
layout(local_size_x = 32) in;
#include "common.glsl"

// Doubles on either side of a tie between two float16s. As floats, both would be the tie itself.
void main() {
  double tie = double(word(0) % 1024 + 1024) + 0.5lf;
  put(packFloat2x16(f16vec2(dvec2(tie - 1e-9lf, tie + 1e-9lf))));
}
