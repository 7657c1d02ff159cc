#include <cufft.h>

#include <map>
#include <mutex>
#include <tuple>

#include "kernels/cuda/job.h"
#include "kernels/cuda/runtime.h"
#include "kernels/slots/stft.h"

namespace tapegrad::kernels::gpu {

void check(cufftResult status, const char* call) {
  require(status == CUFFT_SUCCESS, "{} failed with cuFFT's error {}", call,
          static_cast<int>(status));
}

namespace {

struct FftPlan {
  cufftHandle handle = 0;
  size_t workspace = 0;
  cufftResult status = CUFFT_SUCCESS;
};

FftPlan make_plan(cufftType type, long long rows, long long n) {
  // cuFFT sets a plan up on the default stream, which the queue does not wait for. On a busy H100,
  // making one while the queue ran sometimes ended in an illegal access.
  TAPEGRAD_CHECKED(cudaStreamSynchronize, queue());
  FftPlan plan;
  check(cufftCreate(&plan.handle), "cufftCreate");
  check(cufftSetAutoAllocation(plan.handle, 0), "cufftSetAutoAllocation");
  // Without embeddings the rows are dense, and the strides and distances are ignored.
  plan.status = cufftMakePlanMany64(plan.handle, 1, &n, nullptr, 1, 0, nullptr, 1, 0, type, rows,
                                    &plan.workspace);
  if (plan.status != CUFFT_SUCCESS) cufftDestroy(plan.handle);
  TAPEGRAD_CHECKED(cudaStreamSynchronize, nullptr);
  return plan;
}

/// cuFFT wants real arrays aligned as complex ones too.
bool is_aligned(const Array& x) { return address_of(x) % sizeof(cufftComplex) == 0; }

/// Guards the plans, each of which holds the stream and the workspace of its next call.
std::mutex fft_mutex;

/// Plans are never destroyed, because a graph that uses one's tables may be replayed at any time.
FftPlan fft_plan(cufftType type, const Array& frames) {
  static std::map<std::tuple<cufftType, int64_t, int64_t>, FftPlan> plans;
  const std::scoped_lock lock(fft_mutex);
  const std::tuple key(type, frames.size(0), frames.size(1));
  if (!plans.contains(key)) plans[key] = std::apply(make_plan, key);
  return plans[key];
}

bool transform(cufftType type, const Array& frames, const Array& spectra) {
  if (frames.dtype() != float32 || frames.numel() == 0) return false;
  if (!is_aligned(frames) || !is_aligned(spectra)) return false;
  const FftPlan plan = fft_plan(type, frames);
  if (plan.status != CUFFT_SUCCESS) {
    warn_of_refusal("cuFFT", text("the transform of frames {}", frames),
                    text("error {}", static_cast<int>(plan.status)));
    return false;
  }

  const Array memory = Array::empty({static_cast<int64_t>(plan.workspace)}, uint8, cuda);
  submit({.call = [type, handle = plan.handle, workspace = memory.bytes(),
                   samples = frames.data<float>(),
                   bins = reinterpret_cast<cufftComplex*>(spectra.bytes())](cudaStream_t stream) {
    const std::scoped_lock lock(fft_mutex);
    check(cufftSetStream(handle, stream), "cufftSetStream");
    check(cufftSetWorkArea(handle, workspace), "cufftSetWorkArea");
    check(type == CUFFT_R2C ? cufftExecR2C(handle, samples, bins)
                            : cufftExecC2R(handle, bins, samples),
          "a transform");
  }});
  return true;
}

bool rfft(const Array& frames, const Array& spectra) {
  return transform(CUFFT_R2C, frames, spectra);
}

bool irfft(const Array& spectra, const Array& frames) {
  return transform(CUFFT_C2R, frames, spectra);
}

const bool cufft_filled = slots::rfft.set_tuned(cuda, rfft) && slots::irfft.set_tuned(cuda, irfft);

}  // namespace
}  // namespace tapegrad::kernels::gpu
