#version 460
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 16) in;
#include "common.glsl"

void main() {
  vec3 a = triple(0), b = triple(3), normal = normalize(b);
  put(vec3(dot(a, b), length(a), distance(a, b)));
  put(cross(a, b));
  put(reflect(a, normal));
  put(refract(normalize(a), normal, 0.7));
  put(faceforward(a, b, triple(6)));
  mat3 square = mat3(a, b, triple(6)) + mat3(4);
  mat2x3 tall = mat2x3(triple(9), triple(12));
  put(square * a);
  put(a * tall);
  put((square * tall)[1]);
  put((transpose(tall) * 2)[2]);
  put(outerProduct(a, b.xy)[1]);
  put(vec3(determinant(mat2(square)), determinant(square), determinant(mat4(square))));
  put(inverse(square)[word(0) % 3]);
  vec4 parts = vec4(a, b.x).wzxy;
  parts[word(1) % 4] = (a + b)[word(2) % 3];
  put(parts);
}
