#include <cufft.h>

#include <map>
#include <mutex>
#include <tuple>

#include "kernels/cuda/runtime.h"
#include "kernels/slots/stft.h"

namespace tapegrad::kernels::gpu {
namespace {

void check(cufftResult status, const char* call) {
  require(status == CUFFT_SUCCESS, "{} failed with cuFFT's error {}", call,
          static_cast<int>(status));
}

struct FftPlan {
  cufftHandle handle = 0;
  size_t workspace = 0;
  cufftResult status = CUFFT_SUCCESS;
};

FftPlan make_plan(cufftType type, long long rows, long long n) {
  FftPlan plan;
  check(cufftCreate(&plan.handle), "cufftCreate");
  check(cufftSetAutoAllocation(plan.handle, 0), "cufftSetAutoAllocation");
  // Without embeddings the rows are dense, and the strides and distances are ignored.
  plan.status = cufftMakePlanMany64(plan.handle, 1, &n, nullptr, 1, 0, nullptr, 1, 0, type, rows,
                                    &plan.workspace);
  if (plan.status != CUFFT_SUCCESS) cufftDestroy(plan.handle);
  return plan;
}

/// cuFFT wants real arrays aligned as complex ones too.
bool is_aligned(const Array& x) {
  return reinterpret_cast<uintptr_t>(x.bytes()) % sizeof(cufftComplex) == 0;
}

bool transform(cufftType type, const Array& frames, const Array& spectra) {
  if (frames.dtype() != float32 || frames.numel() == 0) return false;
  if (!is_aligned(frames) || !is_aligned(spectra)) return false;

  // Plans are never destroyed, because a graph that uses one's tables may be replayed at any time.
  static std::mutex mutex;
  static std::map<std::tuple<cufftType, int64_t, int64_t>, FftPlan> plans;
  const std::scoped_lock lock(mutex);
  const std::tuple key(type, frames.size(0), frames.size(1));
  if (!plans.contains(key)) plans[key] = std::apply(make_plan, key);
  const FftPlan& plan = plans[key];
  if (plan.status != CUFFT_SUCCESS) {
    warn_of_refusal("cuFFT", text("the transform of frames {}", frames),
                    text("error {}", static_cast<int>(plan.status)));
    return false;
  }

  const Array workspace = Array::empty({static_cast<int64_t>(plan.workspace)}, uint8, cuda);
  check(cufftSetStream(plan.handle, stream()), "cufftSetStream");
  check(cufftSetWorkArea(plan.handle, workspace.bytes()), "cufftSetWorkArea");
  auto* bins = reinterpret_cast<cufftComplex*>(spectra.data<float>());
  if (type == CUFFT_R2C) {
    check(cufftExecR2C(plan.handle, frames.data<float>(), bins), "cufftExecR2C");
  } else {
    check(cufftExecC2R(plan.handle, bins, frames.data<float>()), "cufftExecC2R");
  }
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
