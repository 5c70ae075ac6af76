// Each shader reads random numbers, and each of its threads puts results into a row of its own.

const uint most_threads = 1024, row_length = 128, input_length = 4096;

layout(set = 0, binding = 0) readonly buffer Inputs {
  uint words[input_length];
  float floats[];  // Between -1 and 1.
};

layout(set = 0, binding = 1) buffer Outputs {
  uint counters[64];                      // Shared by all threads.
  uint exact[most_threads * row_length];  // Compared bit for bit.
  float close[];                          // Compared within rounding.
};

uint exact_count = 0, close_count = 0;

uint workgroup() {
  uvec3 id = gl_WorkGroupID, count = gl_NumWorkGroups;
  return id.x + count.x * (id.y + count.y * id.z);
}
uint threads() { return gl_WorkGroupSize.x * gl_WorkGroupSize.y * gl_WorkGroupSize.z; }
uint thread() { return workgroup() * threads() + gl_LocalInvocationIndex; }

uint word(uint n) { return words[(thread() * 7 + n) % input_length]; }
float real(uint n) { return floats[(thread() * 7 + n) % input_length]; }
vec3 triple(uint n) { return vec3(real(n), real(n + 1), real(n + 2)); }

void put(uint x) { exact[thread() * row_length + exact_count++] = x; }
void put(int x) { put(uint(x)); }
void put(bool x) { put(x ? 2u : 1u); }
void put(uvec2 x) { put(x.x); put(x.y); }
void put(uvec3 x) { put(x.xy); put(x.z); }
void put(uvec4 x) { put(x.xy); put(x.zw); }
void put(float x) { close[thread() * row_length + close_count++] = x; }
void put(vec2 x) { put(x.x); put(x.y); }
void put(vec3 x) { put(x.xy); put(x.z); }
void put(vec4 x) { put(x.xy); put(x.zw); }
