#include "tapegrad/nn/audio/hits.h"

#include <algorithm>
#include <cmath>

#include "core/arithmetic.h"
#include "io/audio/audio.h"
#include "kernels/checks.h"
#include "nn/audio/sound_space.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/autograd/tape.h"
#include "tapegrad/nn/audio/spectrogram.h"

namespace tapegrad::nn {
namespace {

/// The rows of the attack, of the width and of the panning.
constexpr int64_t coarse_bands = 8;
/// Keeps a division by silence finite, at -140 dB.
constexpr double no_power = 1e-14;

/// (count, size): triangles that add up to 1 everywhere. The first two peaks are `step` apart, and
/// the gaps grow by a fixed factor so that the last peak is at the end.
Tensor triangles(int64_t count, int64_t size, double step) {
  const auto place = [&](double i, double growth) {
    return step * std::expm1(i * growth) / std::expm1(growth);
  };
  const auto last = static_cast<double>(count - 1);
  double growth = 1e-9;
  for (double change = 4; change > 1e-12; change /= 2) {
    if (place(last, growth + change) <= static_cast<double>(size - 1)) growth += change;
  }
  const Tensor places = arange(size, {.dtype = float64});
  const Tensor numbers = log1p(places * (std::expm1(growth) / step)) / growth;
  const Tensor distances =
      abs(clamp(numbers, 0, last) - arange(count, places.options()).unsqueeze(1));
  return relu(1 - distances).to(float32);
}

/// A power as a value of the picture. A root keeps quiet parts in sight, and yet, unlike a
/// logarithm, spends the most on the loud ones and reaches true silence.
Tensor as_level(const Tensor& power) { return (1.9 * pow(power, 0.1)) - 1; }
Tensor as_power(const Tensor& level) { return pow((clamp(level, -1, 1.2) + 1) / 1.9, 10); }

/// The powers of a sound in bands, at one resolution. A full-scale tone has about 1.
class BandView {
 public:
  BandView(int64_t hop, int64_t bands, double first_step)
      : stft_({.n_fft = 4 * hop, .hop = hop, .pad_mode = PadMode::constant}),
        bands_(triangles(bands, (2 * hop) + 1, first_step)),
        scaled_(bands_ / (1.5 * static_cast<double>(hop * hop))) {}

  int64_t hop() const { return stft_.hop; }

  /// (..., samples) to (..., frames, bands).
  Tensor powers(const Tensor& sound, int64_t frames) const {
    return powers_of(stft_magnitude(sound, stft_).transpose(-1, -2)).narrow(-2, 0, frames);
  }

  /// Turns the bands of a sound (frames * hop) up or down by gains (frames, bands), which
  /// `gains_for` gives for the powers that they have.
  template <class F>
  Tensor shaped(const Tensor& sound, const F& gains_for) const {
    const int64_t frames = sound.size(0) / hop();
    const Tensor z = stft(sound, stft_).narrow(1, 0, frames);
    const Tensor sizes = Tensor(kernels::magnitude(z.array())).transpose(0, 1);
    const Tensor gains = matmul(gains_for(powers_of(sizes)), bands_);
    return istft(with_magnitudes(z, (sizes * gains).transpose(0, 1)), stft_, sound.size(0));
  }

 private:
  Tensor powers_of(const Tensor& sizes) const { return linear(square(sizes), scaled_); }

  StftOptions stft_;
  Tensor bands_;
  Tensor scaled_;
};

/// The parts of a picture, and the ways to them and back.
class HitLayout {
 public:
  explicit HitLayout(const HitsConfig& config)
      : config_(config),
        hop_(LogMelOptions::for_rate(config.sample_rate).hop),
        frames_(std::max(config.columns, ceil_div(config.samples, hop_))),
        fine_bands_(config.rows - ((config.channels == 2 ? 3 : 1) * coarse_bands)),
        fine_(hop_, fine_bands_, 1),
        coarse_(hop_, coarse_bands, 8),
        attack_(std::max<int64_t>(hop_ / 8, 8), coarse_bands + 1, 1.5),
        times_(triangles(config.columns, frames_, 1)) {}

  /// (channels, samples) to (rows, columns).
  Tensor picture_of(const Tensor& clip) const {
    const Tensor sound = pad(clip, {0, (frames_ * hop_) - clip.size(1)});
    const Tensor pooling = times_ / sum(times_, 1, true);
    const Tensor head =
        sound.narrow(1, 0, std::min(sound.size(1), (config_.columns + 2) * attack_.hop()));
    // In so short a window the lowest band only follows the wave up and down.
    std::vector<Tensor> parts = {
        matmul(pooling, as_level(mean(fine_.powers(sound, frames_), 0))),
        as_level(mean(attack_.powers(head, config_.columns), 0)).slice(1, 1)};
    if (config_.channels == 2) {
      const Tensor mid = (sound[0] + sound[1]) / 2;
      const Pieces powers = unbind(matmul(
          pooling, coarse_.powers(stack({sound[0], sound[1], mid, sound[0] - mid}), frames_)));
      const Tensor total = powers[2] + powers[3];
      // What is 80 dB down has no image to speak of.
      parts.push_back((2 * pow(powers[3] / (total + 1e-8), 0.25)) - 1);
      parts.push_back((powers[0] - powers[1]) /
                      (4 * sqrt((powers[2] * powers[3]) + square((1e-3 * total) + 1e-8))));
    }
    return cat(parts, 1).transpose(0, 1);
  }

  /// (rows, columns) to (channels, samples).
  Tensor sound_of(const Tensor& picture) const {
    const Tensor rows = matmul(picture, times_).transpose(0, 1);
    const Tensor powers = as_power(rows.narrow(1, 0, fine_bands_));
    const int64_t frames = audible_frames(powers);
    const Tensor attack = as_power(picture.narrow(0, fine_bands_, coarse_bands).transpose(0, 1));
    Tensor sound = fitted(powers.narrow(0, 0, frames), attack).unsqueeze(0);
    if (config_.channels == 2) {
      sound = widened(sound[0], rows.narrow(0, 0, frames).slice(1, fine_bands_ + coarse_bands));
    }
    const int64_t length = std::min(sound.size(1), config_.samples);
    const auto rise = static_cast<double>(config_.sample_rate) / 4000;
    const Tensor places = arange(length, sound.options());
    const Tensor fades = minimum(
        places / rise, (static_cast<double>(length) - places) / (static_cast<double>(length) / 10));
    return pad(sound.narrow(1, 0, length) * clamp(fades, 0, 1), {0, config_.samples - length});
  }

 private:
  /// Up to where it has fallen by 70 dB.
  static int64_t audible_frames(const Tensor& powers) {
    const std::vector totals = sum(powers, 1).to_vector<float>();
    const float least = 1e-7F * std::ranges::max(totals);
    int64_t frames = std::ssize(totals);
    while (frames > 2 && totals[frames - 2] <= least) --frames;
    return frames;
  }

  /// A sound with these powers. It starts as a click, and nothing may come before that, which
  /// leaves little choice of phases but those of something that was struck.
  Tensor fitted(const Tensor& powers, const Tensor& attack) const {
    // Hits that shared their noise would cancel in parts when they are layered.
    Random random(std::llround(1000 * mean(as_level(powers) + 1).item()));
    Tensor sound = 1e-3 * randn({powers.size(0) * hop_}, random);
    sound[config_.sample_rate / 2000].fill_(1);
    const int64_t attack_frames = std::min(config_.columns, sound.size(0) / attack_.hop());
    const int64_t head = attack_frames * attack_.hop();
    // The attack adds only what the long windows cannot see, and less of that towards its end.
    const Tensor hold = clamp(linspace(1.5, -0.1, attack_frames), 0, 1).unsqueeze(1);
    const Tensor times = arange(attack_frames, hold.options());
    const Tensor blur = softmax(square(times - times.unsqueeze(1)) / -200, 1);
    const Tensor wanted = attack.narrow(0, 0, attack_frames) + no_power;
    const auto attack_gains = [&](const Tensor& all) {
      const Tensor found = all.slice(1, 1) + no_power;
      const Tensor ratios = (wanted / matmul(blur, wanted)) / (found / matmul(blur, found));
      return pad(exp(0.5 * hold * log(ratios)), {1, 0}, PadMode::constant, 1);
    };
    const auto fine_gains = [&](const Tensor& found) { return sqrt(powers / (found + no_power)); };
    Tensor before = sound;
    for (int round = 0; round < 32; ++round) {
      const double momentum = round > 1 ? 0.8 : 0;
      const Tensor ahead =
          weighted_sum(1 + momentum, sound, -momentum, std::exchange(before, sound));
      ahead.narrow(0, 0, head).copy_(attack_.shaped(ahead.narrow(0, 0, head), attack_gains));
      sound = fine_.shaped(without_stray_peaks(ahead), fine_gains);
    }
    return sound;
  }

  /// Nothing peaks above what was trained on. And noise, whose rare peaks nobody hears, may not
  /// stand far above its loudest moment, so that it cannot take the attack's headroom.
  Tensor without_stray_peaks(const Tensor& sound) const {
    const int64_t moment = hop_ / 4;
    const double loudest = std::sqrt(amax(mean(square(sound).view({-1, moment}), 1)).item());
    const double ceiling = std::min(model_peak, 2.4 * loudest);
    return cat({clamp(sound.slice(0, 0, moment), -model_peak, model_peak),
                clamp(sound.slice(0, moment), -ceiling, ceiling)});
  }

  /// Left and right. The side is made of the sound itself as far as that is panned, and of an echo
  /// for the rest.
  Tensor widened(const Tensor& sound, const Tensor& image) const {
    const Tensor share = pow((clamp(image.narrow(1, 0, coarse_bands), -1, 1) + 1) / 2, 4);
    const Tensor panning = clamp(image.slice(1, coarse_bands), -1, 1);
    const auto scaled = [&](const Tensor& x, const Tensor& gains) {
      return coarse_.shaped(x, [&](const Tensor& /*found*/) { return gains; });
    };
    const Tensor echo = pad(sound, {config_.sample_rate / 150, 0}).narrow(0, 0, sound.size(0));
    const Tensor mid = scaled(sound, sqrt(1 - share));
    const Tensor side =
        scaled(sound, sqrt(share) * panning) + scaled(echo, sqrt(share * (1 - square(panning))));
    return stack({mid + side, mid - side});
  }

  HitsConfig config_;
  int64_t hop_;
  int64_t frames_;
  int64_t fine_bands_;
  BandView fine_;
  BandView coarse_;
  BandView attack_;
  /// (columns, frames)
  Tensor times_;
};

const bool has_hits = register_component<Hits>("Hits");

}  // namespace

HitsConfig HitsConfig::for_rate(int64_t sample_rate) {
  const int64_t hop = LogMelOptions::for_rate(sample_rate).hop;
  return {.sample_rate = sample_rate, .samples = 128 * hop, .rows = hop >= 512 ? 128 : 96};
}

Hits::Hits(const HitsConfig& config)
    : Hits(Json::object({{"sample_rate", config.sample_rate},
                         {"channels", config.channels},
                         {"samples", config.samples},
                         {"rows", config.rows},
                         {"columns", config.columns}})) {}

Hits::Hits(const Json& config)
    : Space(config),
      config_({.sample_rate = bounded(config["sample_rate"], 4000, io::max_sample_rate),
               .channels = bounded(config["channels"], 1, 2),
               .samples = bounded(config["samples"], 1, int64_t{1} << 24U),
               .rows = bounded(config["rows"], 4 * coarse_bands, 512),
               .columns = bounded(config["columns"], 8, 512)}) {
  config.ignore({"_class_name"});
  config.reject_unknown_keys();
  remember<Hits>(config_);
}

Tensor Hits::encode(const Tensor& sounds) const {
  if (sounds.dim() == 4) return sounds;
  const kernels::Check check("Hits::encode");
  check.floats("the sounds", sounds.array(), 3);
  check.that(sounds.size(1) == config_.channels && sounds.size(2) == config_.samples,
             "the sounds must be (N, {}, {}), but are {}", config_.channels, config_.samples,
             sounds.shape());
  const NoGrad no_grad;
  const HitLayout layout(config_);
  const Tensor pictures = empty({sounds.size(0), 1, config_.rows, config_.columns});
  for (int64_t i = 0; i < sounds.size(0); ++i) {
    pictures[i][0].copy_(layout.picture_of(sounds[i].to({.dtype = float32, .device = cpu})));
  }
  return pictures.to(sounds.device());
}

Tensor Hits::decode(const Tensor& pictures) const {
  const kernels::Check check("Hits::decode");
  check.floats("the pictures", pictures.array(), 4);
  check.that(pictures.shape().slice(1, 4) == Shape{1, config_.rows, config_.columns},
             "the pictures must be (N, 1, {}, {}), but are {}", config_.rows, config_.columns,
             pictures.shape());
  const NoGrad no_grad;
  const HitLayout layout(config_);
  const Tensor sounds = empty({pictures.size(0), config_.channels, config_.samples});
  for (int64_t i = 0; i < sounds.size(0); ++i) {
    const Tensor picture = pictures[i][0].to({.dtype = float32, .device = cpu});
    sounds[i].copy_(within_full_scale("Hits::decode", layout.sound_of(picture)));
  }
  return sounds;
}

}  // namespace tapegrad::nn
