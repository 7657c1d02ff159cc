// Kernels for the interpreter's own test. The last argument of each plants a fault, or leaves it
// out.

/// Only the second warp reads what the first has written, so one order gets away without a barrier.
extern "C" __global__ void pass_on(float* x, int has_barrier) {
  __shared__ float copy[32];
  if (threadIdx.x < 32) copy[threadIdx.x] = x[threadIdx.x];
  if (has_barrier != 0) __syncthreads();
  if (threadIdx.x >= 32) x[threadIdx.x] = copy[threadIdx.x - 32];
}

extern "C" __global__ void shifted(float* x, int shift) {
  x[static_cast<int>(threadIdx.x) + shift] = 0;
}

extern "C" __global__ void shifted_in_shared(float* x, int shift) {
  __shared__ float copy[64];
  copy[threadIdx.x + shift] = x[threadIdx.x];
  __syncthreads();
  x[threadIdx.x] = copy[63 - threadIdx.x];
}

extern "C" __global__ void wide(float* x, int first) { *reinterpret_cast<float4*>(x + first) = {}; }

extern "C" __global__ void shuffle(float* x, int takers) {
  if (threadIdx.x < takers) x[threadIdx.x] = __shfl_xor_sync(~0U, x[threadIdx.x], 1);
}

extern "C" __global__ void atomic(float* x, int amount) {
  atomicAdd(x, static_cast<float>(amount));
}
