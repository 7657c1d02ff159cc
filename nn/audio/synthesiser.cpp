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
  PhaseTracker(const PhaseCues& cues, Tensor phases)
      : sizes_(cues.sizes.contiguous()),
        in_time_(cues.time_turns.contiguous()),
        across_(cues.frequency_turns.contiguous()),
        anchors_(cues.anchors.contiguous()),
        holds_(cues.holds.contiguous()),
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
    explicit Turns(const Tensor& angles) : cosines(cos(angles)), sines(sin(angles)) {}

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
    const Phase* anchors = row_of<Phase>(anchors_, 0, frame);
    const float* holds = row_of<float>(holds_, channel, frame);
    for (int64_t k = 0; k < std::ssize(pulls_); ++k) {
      const float weight = sizes[k] * sizes_before[k];
      // A clip starts from the phases of a click.
      const Phase click(k % 2 == 0 ? 1 : -1);
      pulls_[k] =
          weight * ((frame > 0 ? phases_before[k] * turn(k) : click) + (holds[k] * anchors[k]));
      weights_[k] = weight * (1 + holds[k]);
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
      phase *= 1 / std::sqrt(std::max(square, least_square));
    }
  }

  Tensor sizes_;
  Turns in_time_;
  Turns across_;
  Tensor anchors_;
  Tensor holds_;
  Tensor phases_;
  std::vector<Phase> pulls_;
  std::vector<float> weights_;
};

/// The turns of white noise, each by the shortest way, and its phases as pairs side by side.
std::array<Tensor, 3> noise_of(int64_t hop) {
  Random random;
  const Tensor white = randn({noise_frames, hop}, random).view({1, -1});
  const Spectra noise = Spectra::of(white, hop);
  const auto shortest = [](const Tensor& turns) {
    return weighted_sum(1, turns, -2 * std::numbers::pi, round(turns / (2 * std::numbers::pi)));
  };
  const Tensor z = stft(white, spectra_stft(hop)).transpose(1, 2).narrow(1, 0, noise_frames);
  std::array parts = {shortest(noise.time_turns), shortest(noise.frequency_turns),
                      with_magnitudes(z, ones_like(noise.levels)).flatten(2)};
  // Without their history, since a graph that computed them might round a half turn the other way.
  for (Tensor& part : parts) part = Tensor(part.array());
  return parts;
}

// A network can only give the mean of noise, which would ring like metal. So where it is in doubt,
// it gets the turns of real noise, which depend only on a frame's place in the clip, and is held to
// that noise's phases. Rounding errors then die away, where they would grow into another wave.
PhaseCues cues_of(const Spectra& block, const std::array<Tensor, 3>& noise, int64_t first) {
  const auto here = [](const Tensor& x) { return x.to({.dtype = float32, .device = cpu}); };
  const auto now = [&](const Tensor& all) { return looped(all, first, block.levels.size(1)); };
  // An untrained network says anything, and products of these must stay finite.
  const Tensor sizes = exp(clamp(here(block.levels), -16, 2));
  // The best guess at white noise misses by about 0.36.
  const Tensor shares =
      block.doubts.defined() ? clamp((here(block.doubts) - 0.28) / 0.08, 0, 1) : zeros_like(sizes);
  return {.sizes = sizes,
          .time_turns = addcmul(here(block.time_turns) + own_turns(sizes), shares, now(noise[0])),
          .frequency_turns =
              addcmul(here(block.frequency_turns) + std::numbers::pi, shares, now(noise[1])),
          .anchors = now(noise[2]).unflatten(2, {-1, 2}),
          // Never quite 0, so that a phase that has faded comes back.
          .holds = (0.5 * shares) + 1e-4};
}

}  // namespace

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
  const int64_t hop = bins / 2;
  if (!noise_[0].defined() || noise_[0].size(2) != bins) noise_ = noise_of(hop);
  const PhaseCues cues = cues_of(block, noise_, first);
  if (onnx::Tracer::current() != nullptr) {
    phases = traced_phases(cues);
  } else {
    PhaseTracker tracker(cues, phases);
    for (int64_t channel = 0; channel < channels; ++channel) {
      for (int64_t frame = known; frame < frames; ++frame) tracker.track(channel, frame);
    }
  }
  phases_ = phases;
  first_ = first;

  const Tensor magnitudes = cues.sizes * full_scale(hop);
  return griffin_lim(magnitudes.transpose(1, 2), spectra_stft(hop),
                     {.iterations = rounds,
                      .momentum = 0.8,
                      .length = frames * hop,
                      .phases = (phases * magnitudes.unsqueeze(3)).transpose(1, 2),
                      .most_gain = 4});
}

}  // namespace tapegrad::nn
