#include <complex>
#include <numeric>

#include "autograd/onnx/tracer.h"
#include "core/check.h"
#include "nn/audio/spectra_grid.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/autograd/tape.h"
#include "tapegrad/nn/audio/spectrogram.h"

namespace tapegrad::nn {
namespace {

using Phase = std::complex<float>;

/// The rows of a contiguous tensor (channels, frames, bins), or of one with pairs.
template <class T>
T* row_of(const Tensor& x, int64_t channel, int64_t frame) {
  return reinterpret_cast<T*>(x.array().data<float>()) +
         (((channel * x.size(1)) + frame) * x.size(2));
}

/// Finds the phases of frame after frame. Each bin is drawn to where its turn takes it from the
/// frame before, and to where the turns of the bins beside it do, as hard as both ends are loud.
class PhaseTracker {
 public:
  PhaseTracker(Tensor sizes, const Tensor& time_turns, const Tensor& frequency_turns, Tensor phases)
      : sizes_(std::move(sizes)),
        in_time_({cos(time_turns), sin(time_turns)}),
        across_({cos(frequency_turns), sin(frequency_turns)}),
        phases_(std::move(phases)),
        pulls_(sizes_.size(2)),
        weights_(sizes_.size(2)) {}

  void track(int64_t channel, int64_t frame) {
    pull_from_before(channel, frame);
    if (channel > 0) pull_to_first_channel(channel, frame);
    solve(channel, frame);
  }

 private:
  struct Turns {
    Tensor cosines;
    Tensor sines;

    auto row(int64_t channel, int64_t frame) const {
      return [re = row_of<float>(cosines, channel, frame),
              im = row_of<float>(sines, channel, frame)](int64_t bin) {
        return Phase(re[bin], im[bin]);
      };
    }
  };

  void pull_from_before(int64_t channel, int64_t frame) {
    const int64_t before = std::max<int64_t>(frame - 1, 0);
    const float* sizes = row_of<float>(sizes_, channel, frame);
    const float* sizes_before = row_of<float>(sizes_, channel, before);
    const Phase* phases_before = row_of<Phase>(phases_, channel, before);
    const auto turn = in_time_.row(channel, frame);
    for (int64_t k = 0; k < std::ssize(pulls_); ++k) {
      weights_[k] = sizes[k] * sizes_before[k];
      // A clip starts from the phases of a click.
      const Phase click(k % 2 == 0 ? 1 : -1);
      pulls_[k] = weights_[k] * (frame > 0 ? phases_before[k] * turn(k) : click);
    }
  }

  /// Channels that sound alike keep in phase, as those of a panned sound are. Others are left free.
  void pull_to_first_channel(int64_t channel, int64_t frame) {
    const float* own = row_of<float>(sizes_, channel, frame);
    const float* first = row_of<float>(sizes_, 0, frame);
    const auto dot = [&](const float* a, const float* b) {
      return std::inner_product(a, a + pulls_.size(), b, 0.0);
    };
    const double likeness = dot(own, first) / std::sqrt(dot(own, own) * dot(first, first));
    const auto strength = static_cast<float>(4 * std::pow(likeness, 32));
    const Phase* phases = row_of<Phase>(phases_, 0, frame);
    for (size_t k = 0; k < pulls_.size(); ++k) {
      pulls_[k] += strength * weights_[k] * phases[k];
      weights_[k] *= 1 + strength;
    }
  }

  /// Least squares along a chain: one pass up the bins, and one down.
  void solve(int64_t channel, int64_t frame) {
    const int64_t last = std::ssize(pulls_) - 1;
    const float* sizes = row_of<float>(sizes_, channel, frame);
    const auto turn = across_.row(channel, frame);
    const auto link = [&](int64_t k) { return sizes[k] * sizes[k - 1]; };
    for (int64_t k = 1; k <= last; ++k) {
      const float passed = link(k) / (weights_[k - 1] + link(k));
      pulls_[k] += (passed * turn(k)) * pulls_[k - 1];
      weights_[k] += passed * weights_[k - 1];
    }
    Phase* phases = row_of<Phase>(phases_, channel, frame);
    phases[last] = pulls_[last] / weights_[last];
    for (int64_t k = last; k > 0; --k) {
      const float share = 1 / (weights_[k - 1] + link(k));
      phases[k - 1] =
          (share * pulls_[k - 1]) + ((share * link(k) * std::conj(turn(k))) * phases[k]);
    }
    for (Phase& phase : std::span(phases, last + 1)) {
      const float square = (phase.real() * phase.real()) + (phase.imag() * phase.imag());
      phase = square > 1e-20F ? phase * (1 / std::sqrt(square)) : Phase(1);
    }
  }

  Tensor sizes_;
  Turns in_time_;
  Turns across_;
  Tensor phases_;
  std::vector<Phase> pulls_;
  std::vector<float> weights_;
};

/// The turns of white noise, each by the shortest way.
Spectra noise_turns(int64_t hop, const TensorOptions& options) {
  Random random;
  const Spectra noise = Spectra::of(randn({noise_frames, hop}, random, options).view({1, -1}), hop);
  const auto shortest = [](const Tensor& turns) {
    const Tensor whole = round(turns / (2 * std::numbers::pi));
    // Without its history, since a graph that computed it might round a half turn the other way.
    return Tensor(weighted_sum(1, turns, -2 * std::numbers::pi, whole).array());
  };
  return {.time_turns = shortest(noise.time_turns),
          .frequency_turns = shortest(noise.frequency_turns)};
}

}  // namespace

// A network can only give the mean of noise, which would ring like metal. So where it is in doubt,
// it gets the turns of real noise, which depend only on a frame's place in the clip.
Spectra Synthesiser::with_noise(const Spectra& block, int64_t first) {
  if (!block.doubts.defined()) return block;
  const Tensor& levels = block.levels;
  if (!noise_.time_turns.defined() || noise_.time_turns.size(2) != levels.size(2))
    noise_ = noise_turns(levels.size(2) / 2, levels.options());
  // The best guess at white noise misses by about 0.36.
  const Tensor shares = clamp((block.doubts - 0.28) / 0.08, 0, 1);
  const auto share_of = [&](const Tensor& noise) {
    return shares * looped(noise, first, levels.size(1));
  };
  return {levels, block.time_turns + share_of(noise_.time_turns),
          block.frequency_turns + share_of(noise_.frequency_turns)};
}

Tensor Synthesiser::operator()(const Spectra& block, int64_t first, int64_t known) {
  check_spectra("Synthesiser", block, block.levels);
  const int64_t channels = block.levels.size(0);
  const int64_t frames = block.levels.size(1);
  const int64_t bins = block.levels.size(2);
  require(frames > 0 && bins >= 3 && bins % 2 == 1,
          "Synthesiser: the spectra must be (channels, frames, 2 * hop + 1), but are {}",
          block.levels.shape());
  const NoGrad no_grad;
  Tensor phases = empty({channels, frames, bins, 2});
  if (known != 0) {
    require(phases_.defined() && known > 0 && first >= first_ &&
                first + known <= first_ + phases_.size(1),
            "Synthesiser: the {} frames from {} on were not in the block before", known, first);
    phases.narrow(1, 0, known).copy_(phases_.narrow(1, first - first_, known));
  }
  const Spectra rough = with_noise(block, first);
  const auto here = [](const Tensor& x) { return x.to({.dtype = float32, .device = cpu}); };
  // An untrained network says anything, and products of these must stay finite.
  const Tensor sizes = exp(clamp(here(rough.levels), -16, 2)).contiguous();
  const Tensor in_time = (here(rough.time_turns) + own_turns(sizes)).contiguous();
  const Tensor across = (here(rough.frequency_turns) + std::numbers::pi).contiguous();
  if (onnx::Tracer::current() != nullptr) {
    phases = traced_phases(sizes, in_time, across);
  } else {
    PhaseTracker tracker(sizes, in_time, across, phases);
    for (int64_t channel = 0; channel < channels; ++channel) {
      for (int64_t frame = known; frame < frames; ++frame) tracker.track(channel, frame);
    }
  }
  phases_ = phases;
  first_ = first;

  const int64_t hop = bins / 2;
  return griffin_lim((sizes * full_scale(hop)).transpose(1, 2), spectra_stft(hop),
                     {.iterations = rounds,
                      .momentum = 0.8,
                      .length = frames * hop,
                      .phases = phases.transpose(1, 2)});
}

}  // namespace tapegrad::nn
