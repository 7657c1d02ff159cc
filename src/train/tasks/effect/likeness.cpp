#include "train/tasks/effect/likeness.h"

#include <bit>
#include <cmath>
#include <numbers>

#include "tapegrad/autograd/ops.h"

namespace tapegrad::train {
namespace {

/// Those of a response's frames in which any instrument has something to say.
constexpr int64_t low_bins = 200;

/// conj(a) b
Tensor cross_spectrum(const Tensor& a, const Tensor& b) {
  const Pieces x = unbind(a, -1);
  const Pieces y = unbind(b, -1);
  return stack({(x[0] * y[0]) + (x[1] * y[1]), (x[0] * y[1]) - (x[1] * y[0])}, -1);
}

Tensor power_of(const Tensor& spectrum) {
  return spectrum.select(-1, 0).square() + spectrum.select(-1, 1).square();
}

/// What brings the bins of a spectrum to one level, down to 60 dB below their frame's loudest.
Tensor flattening(const Tensor& spectrum) {
  const Tensor sizes = sqrt(power_of(spectrum));
  return (1 / (sizes + (1e-3 * amax(sizes, -2, true)) + 3e-3)).unsqueeze(-1);
}

}  // namespace

Tensor correlation(const Tensor& a, const Tensor& b, int64_t first, int64_t count) {
  // No lag that is asked for may wrap around to one that has a sum.
  const int64_t span =
      std::max({a.numel() + first + count, b.numel() - first, a.numel(), b.numel(), count});
  const FftOptions size = {std::bit_ceil(static_cast<uint64_t>(span))};
  return roll(irfft(cross_spectrum(rfft(a, size), rfft(b, size)), size), -first, 0)
      .narrow(0, 0, count);
}

Tensor flattened(const Tensor& sound, int64_t frame) {
  const StftOptions frames = {.n_fft = frame, .hop = frame / 2};
  // A cut is a click, which would match any other.
  const Tensor fade =
      sin(std::numbers::pi / 2 * (arange(sound.numel()).to(float32) / frame).clamp(0, 1));
  const Tensor spectrum = stft(pad(sound * (fade * flip(fade, 0)).square(), {0, frame}), frames);
  return istft(spectrum * flattening(spectrum), frames, sound.numel());
}

int64_t loudest(const Tensor& x) { return static_cast<int64_t>(argmax(abs(x), 0).item()); }

double prominence(const Tensor& x, int64_t reach) {
  const int64_t at = loudest(x);
  const Tensor others = abs(x);
  const double peak = others[at].item();
  others.slice(0, std::max<int64_t>(at - reach, 0), at + reach + 1).zero_();
  return peak / (amax(others).item() + 1e-20);
}

int64_t nearest_peak(const Tensor& x, int64_t wanted, double share) {
  const std::vector<float> sizes = abs(x).to_vector();
  int64_t best = loudest(x);
  const double least = share * sizes[best];
  for (int64_t i = 1; i + 1 < std::ssize(sizes); ++i) {
    const bool is_peak = sizes[i] >= least && sizes[i] >= std::max(sizes[i - 1], sizes[i + 1]);
    if (is_peak && std::abs(i - wanted) < std::abs(best - wanted)) best = i;
  }
  return best;
}

void Response::add(const Tensor& dry, const Tensor& wet) {
  spectra_.push_back(stft(stack({dry, wet}), {.n_fft = 2048, .hop = 1024, .center = false}));
}

double Response::coherence() const {
  const Tensor both = cat(spectra_, 2);
  const Tensor flat = (both * flattening(both)).narrow(1, 0, low_bins);
  const Tensor turns = cross_spectrum(flat[0], flat[1]);
  // Each frame agrees with itself, which is left out.
  const double alone = sum(power_of(turns)).item();
  return (sum(power_of(sum(turns, 1))).item() - alone) /
         (sum(sum(sqrt(power_of(turns)), 1).square()).item() + 1e-20);
}

Tensor Response::impulse() const {
  const Tensor both = cat(spectra_, 2);
  const Tensor weighted = both[0] * flattening(both[0]) * flattening(both[1]);
  const Tensor power = sum(weighted * both[0], {1, 2});
  const Tensor steadied = power + (0.01 * mean(power.narrow(0, 0, low_bins / 2))) + 1e-20;
  const Tensor response = irfft(sum(cross_spectrum(weighted, both[1]), 1) / steadied.unsqueeze(1));
  return roll(response, response.numel() / 2, 0);
}

double Response::expansion() const {
  constexpr int bands = 11;
  const auto edge = [](double band) { return 1 + std::lround(std::pow(low_bins, band / bands)); };
  const Tensor power = power_of(cat(spectra_, 2));
  std::vector<Tensor> sums(bands);
  for (int band = 0; band < bands; ++band)
    sums[band] = sum(power.slice(1, edge(band), edge(band + 1)), 1);
  Tensor levels = log(stack(sums, 1) + 1e-6);
  levels = levels - amax(levels, {1, 2}, true);
  // Noise and new harmonics rule the bands that are faint in either sound.
  const Tensor counted = (amin(levels - amax(levels, 1, true), 0) > -7).to(float32) *
                         (mean(levels, 0) > -12).to(float32);
  const Tensor means = sum(levels * counted, 2, true) / sum(counted, 1, true).clamp(1);
  const Tensor spreads = sum(((levels - means).square() + 0.05) * counted, {1, 2}) + 1e-9;
  return sqrt(spreads[1] / spreads[0]).item();
}

}  // namespace tapegrad::train
