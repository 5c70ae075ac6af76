#version 460
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 8, local_size_y = 8) in;
#include "common.glsl"

const uint side = 40;
shared float left[8][9], right[8][9];

void main() {
  uvec2 local = gl_LocalInvocationID.xy, place = gl_GlobalInvocationID.xy;
  float sum = 0;
  for (uint k = 0; k < side; k += 8) {
    left[local.y][local.x] = floats[place.y * side + k + local.x];
    right[local.y][local.x] = floats[side * side + (k + local.y) * side + place.x];
    barrier();
    for (uint i = 0; i < 8; ++i) sum += left[local.y][i] * right[i][local.x];
    barrier();
  }
  put(sum);
}
