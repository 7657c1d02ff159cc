// The calls of cuFFT that the back end makes.

#include <cufft.h>

#include <complex>
#include <numbers>
#include <vector>

#include "cuda/host/elements.h"

namespace {

struct FftPlan {
  cufftType type = CUFFT_C2C;
  int64_t n = 0;
  int64_t rows = 0;
  cudaStream_t stream = nullptr;
  void* workspace = nullptr;
};

constexpr size_t fft_workspace_bytes = 64;

/// The back end holds a lock around all of its calls.
std::vector<FftPlan> plans;

/// Calls visit(sample, bin, e^(2 pi i k j / n), whether the bin is real) for all j and k of a row.
template <class Visit>
void each_pair(const FftPlan& plan, const Visit& visit) {
  host_gpu::use_workspace(plan.workspace, fft_workspace_bytes);
  const int64_t n = plan.n;
  const int64_t bins = (n / 2) + 1;
  std::vector<std::complex<double>> roots(n);
  for (int64_t j = 0; j < n; ++j) {
    roots[j] =
        std::polar(1.0, 2 * std::numbers::pi * static_cast<double>(j) / static_cast<double>(n));
  }
  for (int64_t bin = 0; bin < plan.rows * bins; ++bin) {
    const int64_t k = bin % bins;
    for (int64_t j = 0; j < n; ++j)
      visit((bin / bins * n) + j, bin, roots[k * j % n], 2 * k % n == 0);
  }
}

bool accepts(const FftPlan& plan, cufftType type, const void* in, const void* out) {
  return plan.type == type && plan.workspace != nullptr &&
         host_gpu::is_aligned(in, sizeof(cufftComplex)) &&
         host_gpu::is_aligned(out, sizeof(cufftComplex));
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
cufftResult cufftCreate(cufftHandle* handle) {
  *handle = static_cast<cufftHandle>(plans.size());
  plans.emplace_back();
  return CUFFT_SUCCESS;
}

cufftResult cufftDestroy(cufftHandle handle) {
  plans[handle] = {};
  return CUFFT_SUCCESS;
}

cufftResult cufftSetAutoAllocation(cufftHandle /*handle*/, int /*allocate*/) {
  return CUFFT_SUCCESS;
}

cufftResult cufftMakePlanMany64(cufftHandle handle, int rank, long long* n, long long* in_sizes,
                                long long /*in_stride*/, long long /*in_distance*/,
                                long long* out_sizes, long long /*out_stride*/,
                                long long /*out_distance*/, cufftType type, long long rows,
                                size_t* bytes) {
  if (host_gpu::breaks_capture()) return CUFFT_ALLOC_FAILED;
  if (host_gpu::libraries_do("refuse") || rank != 1 || in_sizes != nullptr ||
      out_sizes != nullptr) {
    return CUFFT_NOT_SUPPORTED;
  }
  if (*n < 1 || rows < 1) return CUFFT_INVALID_SIZE;
  plans[handle] = {.type = type, .n = *n, .rows = rows};
  *bytes = fft_workspace_bytes;
  return CUFFT_SUCCESS;
}

cufftResult cufftSetStream(cufftHandle handle, cudaStream_t stream) {
  plans[handle].stream = stream;
  return CUFFT_SUCCESS;
}

cufftResult cufftSetWorkArea(cufftHandle handle, void* workspace) {
  plans[handle].workspace = workspace;
  return CUFFT_SUCCESS;
}

cufftResult cufftExecR2C(cufftHandle handle, cufftReal* samples, cufftComplex* bins) {
  const FftPlan plan = plans[handle];
  if (!accepts(plan, CUFFT_R2C, samples, bins)) return CUFFT_INVALID_VALUE;
  host_gpu::enqueue(plan.stream, [=] {
    std::vector<std::complex<double>> sums(plan.rows * ((plan.n / 2) + 1));
    each_pair(plan, [&](int64_t sample, int64_t bin, std::complex<double> root, bool is_real) {
      sums[bin] += double{samples[sample]} * (is_real ? root.real() : std::conj(root));
    });
    for (size_t i = 0; i < sums.size(); ++i) {
      bins[i] = {static_cast<float>(sums[i].real()), static_cast<float>(sums[i].imag())};
    }
  });
  return CUFFT_SUCCESS;
}

cufftResult cufftExecC2R(cufftHandle handle, cufftComplex* bins, cufftReal* samples) {
  const FftPlan plan = plans[handle];
  if (!accepts(plan, CUFFT_C2R, bins, samples)) return CUFFT_INVALID_VALUE;
  host_gpu::enqueue(plan.stream, [=] {
    std::vector<double> sums(plan.rows * plan.n);
    each_pair(plan, [&](int64_t sample, int64_t bin, std::complex<double> root, bool is_real) {
      sums[sample] +=
          (is_real ? 1 : 2) * ((bins[bin].x * root.real()) - (bins[bin].y * root.imag()));
    });
    for (size_t i = 0; i < sums.size(); ++i) samples[i] = static_cast<float>(sums[i]);
    // cuFFT may destroy the input of this transform.
    std::memset(bins, 0xFF, plan.rows * ((plan.n / 2) + 1) * sizeof(cufftComplex));
  });
  return CUFFT_SUCCESS;
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
