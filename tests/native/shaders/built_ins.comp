#version 460
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 5, local_size_y = 3, local_size_z = 2) in;
#include "common.glsl"

void main() {
  put(gl_GlobalInvocationID);
  put(gl_LocalInvocationID);
  put(gl_WorkGroupID);
  put(gl_NumWorkGroups);
  put(floats.length());
  put(close.length());
  put(word(0));
}
