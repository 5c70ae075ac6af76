// Kernels for nvcc to compile, so that the PTX interpreter runs code that Anyshape did not make.
// Matrices are row-major unless a comment says otherwise.

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_pipeline.h>
#include <mma.h>

#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_scan.cuh>

using namespace nvcuda;

constexpr int tile = 16;

// c[m, n] = a[m, k] @ b[k, n], with a thread for each result and 16 x 16 threads a block.
extern "C" __global__ void tiled_gemm(const float* a, const float* b, float* c, int m, int n,
                                      int k) {
  __shared__ float left[tile][tile];
  __shared__ float right[tile][tile];
  const int x = threadIdx.x, y = threadIdx.y;
  const int row = blockIdx.x * tile + y, column = blockIdx.y * tile + x;
  float total = 0;
  for (int start = 0; start < k; start += tile) {
    left[y][x] = row < m && start + x < k ? a[row * k + start + x] : 0;
    right[y][x] = start + y < k && column < n ? b[(start + y) * n + column] : 0;
    __syncthreads();
    for (int i = 0; i < tile; ++i) total += left[y][i] * right[i][x];
    __syncthreads();
  }
  if (row < m && column < n) c[row * n + column] = total;
}

// c[m, n] += a[m, k] @ transpose(b[n, k]), with a warp for each block and sizes that 16 divides.
// `a` goes through shared memory.
template <typename Operand, typename Sum>
__device__ void wmma_gemm(const Operand* a, const Operand* b, Sum* c, int n, int k) {
  __shared__ __align__(32) Operand staged[tile][tile];
  wmma::fragment<wmma::matrix_a, tile, tile, tile, Operand, wmma::row_major> left;
  wmma::fragment<wmma::matrix_b, tile, tile, tile, Operand, wmma::col_major> right;
  wmma::fragment<wmma::accumulator, tile, tile, tile, Sum> total;
  a += blockIdx.x * tile * k;
  b += blockIdx.y * tile * k;
  c += blockIdx.x * tile * n + blockIdx.y * tile;
  wmma::load_matrix_sync(total, c, n, wmma::mem_row_major);
  for (int start = 0; start < k; start += tile) {
    const int row = threadIdx.x / 2, column = threadIdx.x % 2 * 8;
    __pipeline_memcpy_async(&staged[row][column], a + row * k + start + column,
                            8 * sizeof(Operand));
    __pipeline_commit();
    __pipeline_wait_prior(0);
    __syncwarp();
    wmma::load_matrix_sync(left, &staged[0][0], tile);
    wmma::load_matrix_sync(right, b + start, k);
    wmma::mma_sync(total, left, right, total);
    __syncwarp();
  }
  wmma::store_matrix_sync(c, total, n, wmma::mem_row_major);
}

#define WMMA_GEMM(name, Operand, Sum)                                                         \
  extern "C" __global__ void name(const Operand* a, const Operand* b, Sum* c, int n, int k) { \
    wmma_gemm(a, b, c, n, k);                                                                 \
  }
WMMA_GEMM(wmma_float16, half, float)
WMMA_GEMM(wmma_float16_sums, half, half)
WMMA_GEMM(wmma_bfloat16, __nv_bfloat16, float)
WMMA_GEMM(wmma_int8, signed char, int)

// Sorts 512 keys with 128 threads, and gives the running sums of the sorted keys.
extern "C" __global__ void sort_and_scan(int* keys, int* sums) {
  using Sort = cub::BlockRadixSort<int, 128, 4>;
  using Scan = cub::BlockScan<int, 128>;
  __shared__ union {
    Sort::TempStorage sort;
    Scan::TempStorage scan;
  } storage;
  int own[4];
  for (int i = 0; i < 4; ++i) own[i] = keys[threadIdx.x * 4 + i];
  Sort(storage.sort).Sort(own);
  for (int i = 0; i < 4; ++i) keys[threadIdx.x * 4 + i] = own[i];
  __syncthreads();
  Scan(storage.scan).InclusiveSum(own, own);
  for (int i = 0; i < 4; ++i) sums[threadIdx.x * 4 + i] = own[i];
}

// NVIDIA's maths library is a long exercise in rounding modes, conversions and bit fields.
extern "C" __global__ void functions(const float* x, float* y) {
  const float v = x[threadIdx.x];
  const float results[] = {expf(v),  logf(fabsf(v)),       sinf(v),  tanhf(v),
                           erff(v),  powf(fabsf(v), 1.5F), atanf(v), fmodf(v, 0.7F),
                           cbrtf(v), (float)exp((double)v)};
  for (int i = 0; i < 10; ++i) y[i * blockDim.x + threadIdx.x] = results[i];
}
