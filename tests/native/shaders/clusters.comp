#version 460
#extension GL_GOOGLE_include_directive : require
#extension GL_KHR_shader_subgroup_clustered : require
#extension GL_KHR_shader_subgroup_quad : require
#extension GL_KHR_shader_subgroup_shuffle_relative : require
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_EXT_shader_subgroup_extended_types_int64 : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
layout(local_size_x = 20) in;
#include "common.glsl"

// What Debian's lavapipe cannot check: clusters, and a last subgroup that is not full.
void main() {
  uint a = word(0), lane = gl_SubgroupInvocationID;
  put(uvec3(gl_NumSubgroups, subgroupClusteredAdd(a, 4), subgroupClusteredMax(a, 2)));
  put(uvec3(subgroupQuadBroadcast(a, 2), subgroupQuadSwapVertical(a), subgroupQuadSwapDiagonal(a)));
  uint before = subgroupShuffleUp(a, 1), after = subgroupShuffleDown(a, 2);
  put(lane % 4 < 2 ? after : before);
  put(unpack32(subgroupAdd(uint64_t(a))));
}
