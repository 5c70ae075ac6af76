#version 460
#extension GL_GOOGLE_include_directive : require
#extension GL_KHR_shader_subgroup_ballot : require
#extension GL_KHR_shader_subgroup_vote : require
#extension GL_KHR_shader_subgroup_shuffle : require
layout(local_size_x = 16) in;
#include "common.glsl"

shared uint notes[16];

void main() {
  uint a = word(0);
  put(uvec4(subgroupAll(a % 9 != 0), subgroupAny(a % 9 == 0), subgroupAllEqual(a),
            subgroupAllEqual(workgroup())));
  uvec4 odd = subgroupBallot(a % 2 == 1 || gl_SubgroupInvocationID == 2);
  put(odd);
  put(uvec3(subgroupBallotBitCount(odd), subgroupBallotInclusiveBitCount(odd),
            subgroupBallotExclusiveBitCount(odd)));
  put(uvec4(subgroupBallotFindLSB(odd), subgroupBallotFindMSB(odd), subgroupInverseBallot(odd),
            subgroupBallotBitExtract(odd, 3)));
  put(uvec4(gl_SubgroupEqMask.x, gl_SubgroupLtMask.x, gl_SubgroupLeMask.x, gl_SubgroupGeMask.x));
  put(uvec2(subgroupBroadcast(a, 3), subgroupBroadcastFirst(a)));
  put(uvec2(subgroupShuffle(a, word(1) % gl_SubgroupSize), subgroupShuffleXor(a, 3)));
  put(subgroupShuffleXor(triple(0), 1));

  notes[gl_LocalInvocationIndex] = a;
  subgroupBarrier();
  put(notes[gl_LocalInvocationIndex ^ 3]);
}
