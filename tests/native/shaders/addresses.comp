#version 460
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_buffer_reference2 : require
#extension GL_EXT_buffer_reference_uvec2 : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
layout(local_size_x = 32) in;
#include "common.glsl"

layout(buffer_reference, buffer_reference_align = 4) buffer Word { uint value; };
layout(buffer_reference, buffer_reference_align = 16) readonly buffer Quads { uvec4 quads[]; };

// It points to more random words, which may be written.
layout(push_constant) uniform Pushed { Word start; } pushed;

uint follow(Word word, uint steps) {
  for (uint i = 0; i < steps; ++i) word = pushed.start + word.value % 1024;
  return word.value;
}

void main() {
  put(follow(pushed.start, word(0) % 6));
  put(Quads(pushed.start).quads[word(1) % 256]);
  Word own = Word(uint64_t(pushed.start) + 4 * (2048 + thread()));
  own.value += word(2);
  put(atomicAdd(own.value, 5));
  put(Word(uvec2(own)).value);
}
