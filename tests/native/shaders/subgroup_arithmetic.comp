#version 460
#extension GL_GOOGLE_include_directive : require
#extension GL_KHR_shader_subgroup_arithmetic : require
layout(local_size_x = 32) in;
#include "common.glsl"

shared uint totals[32];

void main() {
  uint a = word(0);
  float x = real(0);
  put(uvec3(gl_SubgroupSize, gl_SubgroupID, gl_SubgroupInvocationID));
  put(uvec4(subgroupAdd(a), subgroupMul(a | 1), subgroupMin(a), subgroupMax(int(a))));
  put(uvec3(subgroupAnd(a | word(1)), subgroupOr(a & word(1)), subgroupXor(a)));
  put(uvec3(subgroupInclusiveAdd(a), subgroupExclusiveAdd(a), subgroupInclusiveMax(a)));
  put(uvec2(subgroupExclusiveMin(int(a)), subgroupExclusiveAnd(a)));
  put(vec4(subgroupAdd(x), subgroupMin(x), subgroupMax(x), subgroupInclusiveMul(x)));
  put(subgroupAdd(triple(1)));

  uint total = subgroupAdd(a % 1000);
  if (subgroupElect()) totals[gl_SubgroupID] = total;
  barrier();
  total = 0;
  for (uint i = 0; i < gl_NumSubgroups; ++i) total += totals[i];
  put(total);
}
