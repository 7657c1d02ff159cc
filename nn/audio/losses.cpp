#include "tapegrad/nn/audio/losses.h"

#include <algorithm>

#include "kernels/checks.h"
#include "tapegrad/autograd/ops.h"

namespace tapegrad::nn {
namespace {

void check_signals(const char* op, const Tensor& output, const Tensor& target) {
  const kernels::Check check(op);
  check.floats("the output", output.array());
  check.floats("the target", target.array());
  check.that(output.shape() == target.shape(), "the output is {}, but the target {}",
             output.shape(), target.shape());
}

}  // namespace

Tensor stft_loss(const Tensor& output, const Tensor& target, const std::vector<int64_t>& sizes) {
  check_signals("stft_loss", output, target);
  require(!sizes.empty(), "stft_loss: there must be at least one size");
  std::vector<Tensor> terms;
  for (const int64_t size : sizes) {
    const Tensor a = clamp(stft_magnitude(output, {.n_fft = size}), 1e-5);
    const Tensor b = clamp(stft_magnitude(target, {.n_fft = size}), 1e-5);
    terms.push_back(l1_loss(a, b) + l1_loss(log(a), log(b)));
  }
  return mean(stack(terms));
}

MelLoss::MelLoss(const MelLossOptions& options) : floor_(options.floor) {
  const kernels::Check check("MelLoss");
  check.that(!options.sizes.empty(), "there must be at least one size");
  check.that(options.n_mels.empty() || options.n_mels.size() == options.sizes.size(),
             "there are {} sizes, but {} counts in n_mels", options.sizes.size(),
             options.n_mels.size());
  check.that(options.floor > 0, "the floor must be positive, but is {}", options.floor);
  for (size_t i = 0; i < options.sizes.size(); ++i) {
    const int64_t size = options.sizes[i];
    const int64_t n_mels =
        options.n_mels.empty() ? std::clamp<int64_t>(size / 8, 10, 160) : options.n_mels[i];
    spectrograms_.push_back(MelSpectrogram(
        {.sample_rate = options.sample_rate, .stft = {.n_fft = size}, .n_mels = n_mels}));
  }
  remember<MelLoss>(options);
}

Tensor MelLoss::operator()(const Tensor& output, const Tensor& target) const {
  check_signals("MelLoss", output, target);
  std::vector<Tensor> terms;
  for (const MelSpectrogram& mel : spectrograms_) {
    terms.push_back(l1_loss(log(mel(output) + floor_), log(mel(target) + floor_)));
  }
  return mean(stack(terms));
}

}  // namespace tapegrad::nn
