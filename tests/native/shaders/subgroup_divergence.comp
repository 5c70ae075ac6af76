#version 460
#extension GL_GOOGLE_include_directive : require
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_ballot : require
layout(local_size_x = 24) in;
#include "common.glsl"

uint present() { return subgroupBallot(true).x; }

void main() {
  uint a = word(0);
  if (a % 3 == 0) {
    put(uvec2(present(), subgroupAdd(a)));
  } else {
    if (a % 2 == 0) put(subgroupExclusiveAdd(a));
    put(uvec2(present(), subgroupElect()));
  }
  put(present());
  for (uint iteration = 0; iteration < word(1) % 5; ++iteration) {
    put(present());
    if (word(iteration) % 3 == 0) continue;
    put(subgroupMax(word(iteration)));
  }
  put(present());
  if (word(2) % 4 == 0) return;
  put(uvec2(present(), subgroupBroadcastFirst(a)));
}
