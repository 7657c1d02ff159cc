#include <cublasLt.h>

#include <algorithm>
#include <bit>
#include <climits>
#include <optional>

#include "kernels/cuda/device/small_product.h"
#include "kernels/cuda/job.h"
#include "kernels/cuda/libraries/plan_cache.h"
#include "kernels/cuda/per_thread.h"
#include "kernels/cuda/runtime.h"
#include "kernels/slots/matmul.h"
#include "tapegrad/kernels/copy.h"

namespace tapegrad::kernels::gpu {

void check(cublasStatus_t status, const char* call) {
  require(status == CUBLAS_STATUS_SUCCESS, "{} failed: {}", call, cublasLtGetStatusString(status));
}

namespace {

cublasLtHandle_t new_cublas() {
  cublasLtHandle_t handle = nullptr;
  check(cublasLtCreate(&handle), "cublasLtCreate");
  return handle;
}

/// The distance between the columns of a stack of matrices, if they are stored as cuBLAS has them.
std::optional<int64_t> leading_dimension(const Array& x) {
  const int64_t distance = x.size(2) == 1 ? x.size(1) : x.stride(2);
  const bool fits = (x.size(1) == 1 || x.stride(1) == 1) && distance >= x.size(1);
  return fits && distance <= INT_MAX ? std::optional(distance) : std::nullopt;
}

/// All that cuBLAS's choice of a kernel depends on, for a stack of column-major matrices.
struct Matrices {
  explicit Matrices(const Array& x)
      : dtype(x.dtype()),
        count(static_cast<int32_t>(x.size(0))),
        rows(x.size(1)),
        columns(x.size(2)),
        leading(leading_dimension(x).value()),
        gap(count > 1 ? x.stride(0) : 0),
        alignment(1U << std::countr_zero(address_of(x) | (gap * size_of(dtype)) | 256U)) {}

  cublasLtMatrixLayoutOpaque_t layout() const {
    const cudaDataType half = dtype == bfloat16 ? CUDA_R_16BF : CUDA_R_16F;
    cublasLtMatrixLayoutOpaque_t layout{};
    check(cublasLtMatrixLayoutInit(&layout, dtype == float32 ? CUDA_R_32F : half, rows, columns,
                                   leading),
          "cublasLtMatrixLayoutInit");
    const auto set = [&](cublasLtMatrixLayoutAttribute_t name, auto value) {
      check(cublasLtMatrixLayoutSetAttribute(&layout, name, &value, sizeof value),
            "describing a matrix to cuBLAS");
    };
    set(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, count);
    set(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, gap);
    return layout;
  }

  auto operator<=>(const Matrices&) const = default;

  Dtype dtype;
  int32_t count;
  int64_t rows;
  int64_t columns;
  int64_t leading;
  int64_t gap;
  uint32_t alignment;
};

/// A factor of a product, which is copied if its rows and its columns both have gaps.
struct Factor {
  explicit Factor(const Array& x) : stored(x), is_transposed(!leading_dimension(x)) {
    if (is_transposed) stored = x.transpose(1, 2);
    if (!leading_dimension(stored)) stored = contiguous(x).transpose(1, 2);
  }

  Array stored;
  bool is_transposed;
};

struct Product {
  std::array<Matrices, 3> matrices;
  std::array<bool, 2> is_transposed;
  bool has_bias;

  auto operator<=>(const Product&) const = default;
};

/// The descriptors of a product, and the first kernel that cuBLAS offers for it.
struct ProductPlan {
  explicit ProductPlan(const Product& product) {
    for (size_t i = 0; i < 3; ++i) layouts[i] = product.matrices[i].layout();
    check(cublasLtMatmulDescInit(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F),
          "cublasLtMatmulDescInit");
    set(CUBLASLT_MATMUL_DESC_TRANSA, product.is_transposed[0] ? CUBLAS_OP_T : CUBLAS_OP_N);
    set(CUBLASLT_MATMUL_DESC_TRANSB, product.is_transposed[1] ? CUBLAS_OP_T : CUBLAS_OP_N);
    if (product.has_bias) set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);

    cublasLtMatmulPreferenceOpaque_t wishes{};
    check(cublasLtMatmulPreferenceInit(&wishes), "cublasLtMatmulPreferenceInit");
    const auto wish = [&](cublasLtMatmulPreferenceAttributes_t name, auto value) {
      check(cublasLtMatmulPreferenceSetAttribute(&wishes, name, &value, sizeof value),
            "cublasLtMatmulPreferenceSetAttribute");
    };
    wish(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t{32} << 20U);
    // Long sums that are split up stay in float32 until the end.
    wish(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
         uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, product.matrices[0].alignment);
    wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, product.matrices[1].alignment);
    wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, product.matrices[2].alignment);
    wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, product.matrices[2].alignment);
    int count = 0;
    auto& [a, b, c] = layouts;
    status = cublasLtMatmulAlgoGetHeuristic(per_thread<new_cublas>(), &operation, &a, &b, &c, &c,
                                            &wishes, 1, &offer, &count);
    if (status == CUBLAS_STATUS_SUCCESS && count == 0) status = CUBLAS_STATUS_NOT_SUPPORTED;
    if (status == CUBLAS_STATUS_NOT_SUPPORTED || status == CUBLAS_STATUS_ARCH_MISMATCH) return;
    check(status, "asking cuBLAS for a kernel");
  }

  template <class T>
  void set(cublasLtMatmulDescAttributes_t name, const T& value) {
    check(cublasLtMatmulDescSetAttribute(&operation, name, &value, sizeof(T)),
          "describing a product to cuBLAS");
  }

  cublasLtMatmulDescOpaque_t operation{};
  std::array<cublasLtMatrixLayoutOpaque_t, 3> layouts{};
  cublasLtMatmulHeuristicResult_t offer{};
  cublasStatus_t status = CUBLAS_STATUS_SUCCESS;
};

/// For a column-major result, with a bias for each of its rows or none.
cublasStatus_t gemm(const Array& left, const Array& right, const Array& bias, const Gradient& out) {
  const Factor a(left);
  const Factor b(right);
  const Product product = {{Matrices(a.stored), Matrices(b.stored), Matrices(out.array)},
                           {a.is_transposed, b.is_transposed},
                           bias.defined()};
  ProductPlan plan = plan_for<ProductPlan>(product);
  if (plan.status != CUBLAS_STATUS_SUCCESS) return plan.status;

  const Array memory = Array::empty({static_cast<int64_t>(plan.offer.workspaceSize)}, uint8, cuda);
  if (bias) plan.set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias.bytes_to_read());
  submit({.call = [plan, a = a.stored.bytes_to_read(), b = b.stored.bytes_to_read(),
                   c = out.array.bytes(), workspace = memory.bytes(), alpha = 1.0F,
                   beta = out.add ? 1.0F : 0.0F](cudaStream_t stream) mutable {
    auto* layouts = plan.layouts.data();
    check(cublasLtMatmul(per_thread<new_cublas>(), &plan.operation, &alpha, a, layouts, b,
                         layouts + 1, &beta, c, layouts + 2, c, layouts + 2, &plan.offer.algo,
                         workspace, plan.offer.workspaceSize, stream),
          "cublasLtMatmul");
  }});
  return CUBLAS_STATUS_SUCCESS;
}

bool suits_cublas(const Array& a, const Array& b) {
  return a.dtype() != float64 && std::max({a.size(0), a.size(1), a.size(2), b.size(2)}) <= INT_MAX;
}

bool matmul(const Array& a, const Array& b, const Gradient& out) {
  if (is_small_product(a, b) && small_product(a, b, out)) return true;
  if (!suits_cublas(a, b)) return false;
  const Array transposed = out.array.transpose(1, 2);
  if (!leading_dimension(out.array) && !leading_dimension(transposed)) {
    const Array dense = Array::empty(out.array.shape(), out.array.dtype(), cuda);
    if (!matmul(a, b, dense)) return false;
    assign(dense, out);
    return true;
  }
  // A row-major result is the column-major result of the transposed product.
  const cublasStatus_t status =
      leading_dimension(out.array)
          ? gemm(a, b, {}, out)
          : gemm(b.transpose(1, 2), a.transpose(1, 2), {}, {transposed, out.add});
  if (status == CUBLAS_STATUS_SUCCESS) return true;
  warn_of_refusal("cuBLAS", text("the {} product of {} and {}", a.dtype(), a, b),
                  cublasLtGetStatusString(status));
  return false;
}

bool linear(const Array& x, const Array& weight, const Array& bias, const Array& y) {
  const Array left = weight.unsqueeze(0);
  const Array right = x.transpose(0, 1).unsqueeze(0);
  if (!suits_cublas(left, right) || is_small_product(left, right)) return false;
  // A copy has the result's type, and starts on as many bytes as any kernel asks for.
  const Array own_bias = Array::empty(bias.shape(), y.dtype(), cuda);
  copy(bias, own_bias);
  return gemm(left, right, own_bias, y.transpose(0, 1).unsqueeze(0)) == CUBLAS_STATUS_SUCCESS;
}

const bool cublas_filled =
    slots::matmul.set_tuned(cuda, matmul) && slots::linear.set_tuned(cuda, linear);

}  // namespace
}  // namespace tapegrad::kernels::gpu
