// The calls of cuBLAS that the back end makes, with the checks that its manual lists.

#include <cublas_v2.h>

#include <algorithm>

#include "cuda/host/elements.h"

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
struct cublasContext {
  cudaStream_t stream = nullptr;
  void* workspace = nullptr;
  size_t workspace_bytes = 0;
};

namespace {

/// A stack of column-major matrices.
struct Matrices {
  Matrices(const void* data, cudaDataType type, cublasOperation_t operation, int leading,
           long long gap)
      : elements(data, type == CUDA_R_32F   ? tapegrad::float32
                       : type == CUDA_R_16F ? tapegrad::float16
                                            : tapegrad::bfloat16),
        is_transposed(operation != CUBLAS_OP_N),
        leading(leading),
        gap(gap) {}

  bool holds(int rows, int columns) const {
    return host_gpu::is_device_memory(elements.data) &&
           leading >= std::max(1, is_transposed ? columns : rows);
  }

  int64_t offset(int64_t matrix, int64_t row, int64_t column) const {
    return (matrix * gap) + (is_transposed ? column + (row * leading) : row + (column * leading));
  }

  host_gpu::Elements elements;
  bool is_transposed;
  int64_t leading;
  int64_t gap;
};

}  // namespace

const char* cublasGetStatusString(cublasStatus_t status) {
  return status == CUBLAS_STATUS_NOT_SUPPORTED ? "not supported" : "an invalid call";
}

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  if (host_gpu::breaks_capture()) return CUBLAS_STATUS_ALLOC_FAILED;
  *handle = new cublasContext;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t /*handle*/, cublasMath_t /*mode*/) {
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  *handle = {.stream = stream};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void* workspace, size_t bytes) {
  if (!host_gpu::is_aligned(workspace, 256)) return CUBLAS_STATUS_INVALID_VALUE;
  handle->workspace = workspace;
  handle->workspace_bytes = bytes;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGemmStridedBatchedEx(
    cublasHandle_t handle, cublasOperation_t a_operation, cublasOperation_t b_operation, int m,
    int n, int k, const void* alpha, const void* a_data, cudaDataType a_type, int a_leading,
    long long a_gap, const void* b_data, cudaDataType b_type, int b_leading, long long b_gap,
    const void* beta, void* c_data, cudaDataType c_type, int c_leading, long long c_gap, int count,
    cublasComputeType_t compute, cublasGemmAlgo_t /*algorithm*/) {
  const Matrices a(a_data, a_type, a_operation, a_leading, a_gap);
  const Matrices b(b_data, b_type, b_operation, b_leading, b_gap);
  const Matrices c(c_data, c_type, CUBLAS_OP_N, c_leading, c_gap);
  if (!a.holds(m, k) || !b.holds(k, n) || !c.holds(m, n)) return CUBLAS_STATUS_INVALID_VALUE;
  if (host_gpu::libraries_do("refuse") || compute != CUBLAS_COMPUTE_32F || a_type != b_type ||
      (c_type != a_type && c_type != CUDA_R_32F)) {
    return CUBLAS_STATUS_NOT_SUPPORTED;
  }
  if (handle->workspace == nullptr && host_gpu::breaks_capture()) return CUBLAS_STATUS_ALLOC_FAILED;
  const float skew = host_gpu::libraries_do("skew-products") ? 1.02F : 1;
  host_gpu::enqueue(handle->stream, [=, own = *handle, alpha = skew * host_gpu::scalar(alpha),
                                     beta = host_gpu::scalar(beta)] {
    host_gpu::use_workspace(own.workspace, own.workspace_bytes);
    for (int64_t i = 0; i < int64_t{count} * m * n; ++i) {
      const int64_t matrix = i / m / n;
      const int64_t row = i % m;
      const int64_t column = i / m % n;
      float sum = 0;
      for (int j = 0; j < k; ++j) {
        sum += a.elements[a.offset(matrix, row, j)] * b.elements[b.offset(matrix, j, column)];
      }
      c.elements.blend(c.offset(matrix, row, column), alpha * sum, beta);
    }
  });
  return CUBLAS_STATUS_SUCCESS;
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
