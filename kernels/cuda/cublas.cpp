#include <cublas_v2.h>

#include <algorithm>
#include <climits>
#include <optional>

#include "kernels/cuda/per_thread.h"
#include "kernels/cuda/runtime.h"
#include "kernels/slots/matmul.h"
#include "tapegrad/kernels/copy.h"

namespace tapegrad::kernels::gpu {
namespace {

void check(cublasStatus_t status, const char* call) {
  require(status == CUBLAS_STATUS_SUCCESS, "{} failed: {}", call, cublasGetStatusString(status));
}

cublasHandle_t new_cublas() {
  cublasHandle_t handle = nullptr;
  check(cublasCreate(&handle), "cublasCreate");
  // Long sums that are split up stay in float32 until the end.
  check(cublasSetMathMode(handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION),
        "cublasSetMathMode");
  return handle;
}

cudaDataType data_type(const Array& x) {
  if (x.dtype() == bfloat16) return CUDA_R_16BF;
  return x.dtype() == float16 ? CUDA_R_16F : CUDA_R_32F;
}

/// The distance between the columns of a stack of matrices, if they are stored as cuBLAS has them.
std::optional<int> leading_dimension(const Array& x) {
  const int64_t distance = x.size(2) == 1 ? x.size(1) : x.stride(2);
  const bool fits = (x.size(1) == 1 || x.stride(1) == 1) && distance >= x.size(1);
  if (!fits || distance > INT_MAX) return std::nullopt;
  return static_cast<int>(distance);
}

/// A factor of a product, which is copied if its rows and its columns both have gaps.
struct Factor {
  explicit Factor(const Array& x) : array(x) {
    if (const std::optional<int> columns = leading_dimension(x)) {
      leading = *columns;
      return;
    }
    operation = CUBLAS_OP_T;
    const std::optional<int> rows = leading_dimension(x.transpose(1, 2));
    if (!rows) array = contiguous(x);
    leading = rows.value_or(static_cast<int>(x.size(2)));
  }

  Array array;
  cublasOperation_t operation = CUBLAS_OP_N;
  int leading = 0;
};

/// For a column-major result. Returns whether cuBLAS took the product on.
bool gemm(const Array& left, const Array& right, const Gradient& out, int leading) {
  const Factor a(left);
  const Factor b(right);
  const Array& c = out.array;
  const auto size = [](const Array& x, int dim) { return static_cast<int>(x.size(dim)); };
  const auto gap = [](const Array& x) { return x.size(0) > 1 ? x.stride(0) : 0; };
  const float alpha = 1;
  const float beta = out.add ? 1 : 0;

  // From our allocator, because cuBLAS's own workspace would put allocations into a graph. These
  // are the sizes that its manual advises, and setting the stream forgets the workspace.
  const Array workspace = Array::empty({properties().major >= 9 ? 32 << 20 : 4 << 20}, uint8, cuda);
  cublasHandle_t handle = per_thread<new_cublas>();
  check(cublasSetStream(handle, stream()), "cublasSetStream");
  check(cublasSetWorkspace(handle, workspace.bytes(), workspace.numel()), "cublasSetWorkspace");
  const cublasStatus_t status = cublasGemmStridedBatchedEx(
      handle, a.operation, b.operation, size(c, 1), size(c, 2), size(left, 2), &alpha,
      a.array.bytes(), data_type(left), a.leading, gap(a.array), b.array.bytes(), data_type(right),
      b.leading, gap(b.array), &beta, c.bytes(), data_type(c), leading, gap(c), size(c, 0),
      CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
  if (status == CUBLAS_STATUS_NOT_SUPPORTED || status == CUBLAS_STATUS_ARCH_MISMATCH) {
    warn_of_refusal("cuBLAS", text("the {} product of {} and {}", left.dtype(), left, right),
                    cublasGetStatusString(status));
    return false;
  }
  check(status, "cublasGemmStridedBatchedEx");
  return true;
}

bool matmul(const Array& a, const Array& b, const Gradient& out) {
  if (a.dtype() == float64) return false;
  if (std::max({a.size(0), a.size(1), a.size(2), b.size(2)}) > INT_MAX) return false;
  if (const std::optional<int> leading = leading_dimension(out.array)) {
    return gemm(a, b, out, *leading);
  }
  // A row-major result is the column-major result of the transposed product.
  const Array transposed = out.array.transpose(1, 2);
  if (const std::optional<int> leading = leading_dimension(transposed)) {
    return gemm(b.transpose(1, 2), a.transpose(1, 2), {transposed, out.add}, *leading);
  }
  const Array dense = Array::empty(out.array.shape(), out.array.dtype(), cuda);
  if (!matmul(a, b, dense)) return false;
  assign(dense, out);
  return true;
}

const bool cublas_filled = slots::matmul.set_tuned(cuda, matmul);

}  // namespace
}  // namespace tapegrad::kernels::gpu
