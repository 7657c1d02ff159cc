// The calls of cuFFT that the back end makes.

#include <cufft.h>

#include <cmath>
#include <vector>

#include "cuda/simulator/libraries.h"
#include "kernels/slots/stft.h"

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

/// The frames and the spectra of a plan that is running.
std::array<tapegrad::Array, 2> arrays_of(const FftPlan& plan, cufftReal* samples,
                                         cufftComplex* bins) {
  simulator::use_workspace(plan.workspace, fft_workspace_bytes);
  const int64_t count = (plan.n / 2) + 1;
  return {simulator::on_host(samples, {{plan.rows, plan.n}, {plan.n, 1}}),
          simulator::on_host(bins, {{plan.rows, count, 2}, {2 * count, 2, 1}})};
}

bool accepts(const FftPlan& plan, cufftType type, const void* in, const void* out) {
  return plan.type == type && plan.workspace != nullptr &&
         simulator::is_aligned(in, sizeof(cufftComplex)) &&
         simulator::is_aligned(out, sizeof(cufftComplex));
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
  if (simulator::breaks_capture()) return CUFFT_ALLOC_FAILED;
  if (simulator::libraries_do("refuse") || rank != 1 || in_sizes != nullptr ||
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
  simulator::enqueue(plan.stream, "cuFFT", [=] {
    const auto [frames, spectra] = arrays_of(plan, samples, bins);
    tapegrad::kernels::slots::rfft(frames, spectra);
  });
  return CUFFT_SUCCESS;
}

cufftResult cufftExecC2R(cufftHandle handle, cufftComplex* bins, cufftReal* samples) {
  const FftPlan plan = plans[handle];
  if (!accepts(plan, CUFFT_C2R, bins, samples)) return CUFFT_INVALID_VALUE;
  simulator::enqueue(plan.stream, "cuFFT", [=] {
    const auto [frames, spectra] = arrays_of(plan, samples, bins);
    tapegrad::kernels::slots::irfft(spectra, frames);
    // cuFFT may destroy the input of this transform.
    tapegrad::kernels::fill(spectra, NAN);
  });
  return CUFFT_SUCCESS;
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
