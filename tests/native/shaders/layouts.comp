#version 460
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 8) in;
#include "common.glsl"

struct Record { vec3 position; float weight; mat2x3 frame; float history[3]; };

// Other views of the random floats.
layout(set = 0, binding = 0, std140) readonly buffer Padded {
  layout(offset = 4 * input_length) Record padded[8];
};
layout(set = 0, binding = 0, std430, row_major) readonly buffer ByRows {
  layout(offset = 4 * input_length) mat3x2 by_rows[4];
  Record records[];
};

layout(push_constant) uniform Pushed {
  uvec2 address;
  uint factor;
  float scale;
  uint table[4];
} pushed;

void put(Record record) {
  put(vec4(record.position, record.weight));
  put(record.frame[0] - record.frame[1]);
  put(record.history[word(0) % 3]);
}

void main() {
  put(padded[word(1) % 8]);
  put(records[thread() % 16]);
  put(records.length());
  put(by_rows[word(2) % 4] * triple(0));
  put(by_rows[1][word(3) % 3]);
  put(by_rows[2][2][word(4) % 2] * pushed.scale);
  put(pushed.table[word(5) % 4] * pushed.factor);
}
