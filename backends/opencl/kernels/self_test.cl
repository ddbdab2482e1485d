// Touches what every kernel relies on: a struct by value, 64-bit integers and a builtin.
typedef struct { int scale; } Sizes;

KERNEL void self_test(global float *values, const Sizes s) {
  const long i = get_global_id(0);
  values[i] = floor(values[i]) * s.scale + (i << 32 >> 32);
}
