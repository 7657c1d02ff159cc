// The calls of cuBLASLt that need a GPU. The descriptors are the real library's.

#include <cublasLt.h>

#include "cuda/simulator/libraries.h"
#include "tapegrad/kernels/elementwise.h"
#include "tapegrad/kernels/matmul.h"

namespace {

namespace tg = tapegrad;

constexpr size_t product_workspace_bytes = 256;

template <class T, class Get, class Descriptor, class Name>
T attribute(Get get, Descriptor descriptor, Name name) {
  T value{};
  size_t written = 0;
  if (get(descriptor, name, &value, sizeof(T), &written) != CUBLAS_STATUS_SUCCESS) std::abort();
  return value;
}

tg::Layout layout_of(cublasLtMatrixLayout_t matrices) {
  const auto get = cublasLtMatrixLayoutGetAttribute;
  const auto size = [&](auto name) { return attribute<int64_t>(get, matrices, name); };
  const auto type = attribute<cudaDataType>(get, matrices, CUBLASLT_MATRIX_LAYOUT_TYPE);
  const tg::Dtype half = type == CUDA_R_16F ? tg::float16 : tg::bfloat16;
  return {.shape = {attribute<int32_t>(get, matrices, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT),
                    size(CUBLASLT_MATRIX_LAYOUT_ROWS), size(CUBLASLT_MATRIX_LAYOUT_COLS)},
          .strides = {size(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET), 1,
                      size(CUBLASLT_MATRIX_LAYOUT_LD)},
          .dtype = type == CUDA_R_32F ? tg::float32 : half};
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
cublasStatus_t cublasLtCreate(cublasLtHandle_t* /*handle*/) {
  return simulator::breaks_capture() ? CUBLAS_STATUS_ALLOC_FAILED : CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t,
                                              cublasLtMatmulPreference_t, int,
                                              cublasLtMatmulHeuristicResult_t offers[],
                                              int* count) {
  const std::array layouts = {layout_of(a), layout_of(b), layout_of(c)};
  for (const tg::Layout& layout : layouts) {
    if (layout.strides[2] < layout.shape[1]) return CUBLAS_STATUS_INVALID_VALUE;
  }
  const tg::Dtype type = layouts[0].dtype;
  const bool has_types =
      layouts[1].dtype == type && (layouts[2].dtype == type || layouts[2].dtype == tg::float32);
  *count = has_types && !simulator::libraries_do("refuse") ? 1 : 0;
  offers[0].workspaceSize = product_workspace_bytes;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t, cublasLtMatmulDesc_t operation, const void* alpha,
                              const void* a, cublasLtMatrixLayout_t a_layout, const void* b,
                              cublasLtMatrixLayout_t b_layout, const void* beta, const void* c,
                              cublasLtMatrixLayout_t c_layout, void* d, cublasLtMatrixLayout_t,
                              const cublasLtMatmulAlgo_t*, void* workspace, size_t bytes,
                              cudaStream_t stream) {
  using namespace simulator;
  if (c != d || !is_aligned(workspace, 256) || bytes < product_workspace_bytes)
    return CUBLAS_STATUS_INVALID_VALUE;
  const auto get = cublasLtMatmulDescGetAttribute;
  const auto factor = [&](const void* data, cublasLtMatrixLayout_t matrices, auto name) {
    return [data, layout = layout_of(matrices),
            swap = attribute<cublasOperation_t>(get, operation, name) != CUBLAS_OP_N] {
      return in_float(on_host(data, layout).transpose(1, swap ? 2 : 1));
    };
  };
  const bool has_bias =
      attribute<cublasLtEpilogue_t>(get, operation, CUBLASLT_MATMUL_DESC_EPILOGUE) ==
      CUBLASLT_EPILOGUE_BIAS;
  const double gain =
      *static_cast<const float*>(alpha) * (libraries_do("skew-products") ? 1.02 : 1);
  enqueue(stream, "cuBLAS",
          [=, left = factor(a, a_layout, CUBLASLT_MATMUL_DESC_TRANSA),
           right = factor(b, b_layout, CUBLASLT_MATMUL_DESC_TRANSB), layout = layout_of(c_layout),
           adds = *static_cast<const float*>(beta) != 0,
           bias = attribute<const void*>(get, operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER)] {
            use_workspace(workspace, bytes);
            const tg::Array out = on_host(d, layout);
            const tg::Array sums =
                tg::kernels::elementwise({.p = gain}, tg::kernels::matmul(left(), right()));
            if (has_bias)
              tg::kernels::assign(on_host(bias, {{out.size(1), 1}, {1, 1}, out.dtype()}),
                                  {sums, true});
            if (adds) tg::kernels::assign(out, {sums, true});
            tg::kernels::copy(sums, out);
          });
  return CUBLAS_STATUS_SUCCESS;
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
