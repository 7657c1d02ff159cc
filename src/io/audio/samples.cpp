#include "io/audio/samples.h"

#include <algorithm>
#include <cmath>

#include "core/arithmetic.h"
#include "core/check.h"
#include "io/file.h"

namespace tapegrad::io {
namespace {

/// Calls `visit(frame, sample)` along one channel.
template <class F>
void along(const Array& samples, int64_t channel, const F& visit) {
  const float* from = samples.data<float>() + (channel * samples.stride(0));
  const int64_t stride = samples.stride(1);
  for (int64_t i = 0, frames = samples.size(1); i < frames; ++i) visit(i, from[i * stride]);
}

}  // namespace

void check_samples(std::string_view what, const Array& samples, int64_t channels) {
  require(samples && samples.dim() == 2 && samples.size(0) > 0,
          "{}: expected samples (channels, frames), but got {}", what, samples);
  require(samples.dtype() == float32 && samples.device() == cpu,
          "{}: expected float32 samples on the CPU, but got {} on {}", what, samples.dtype(),
          samples.device());
  require(channels == 0 || samples.size(0) == channels, "{}: expected {} channels, but got {}",
          what, channels, samples);
}

float peak(const Array& samples) {
  check_samples("peak", samples);
  float largest = 0;
  for (int64_t c = 0; c < samples.size(0); ++c) {
    along(samples, c, [&](int64_t, float x) { largest = std::max(largest, std::abs(x)); });
  }
  return largest;
}

Polarity& Polarity::add(const Array& samples) {
  check_samples("Polarity", samples);
  const int64_t channels = std::min<int64_t>(samples.size(0), 64);
  products_.resize(channels);
  const int64_t stride = samples.stride(1);
  for (int64_t c = 0; c < channels && channels > 1; ++c) {
    products_[c].resize(c + 1);
    for (int64_t earlier = 0; earlier <= c; ++earlier) {
      const float* other = samples.data<float>() + (earlier * samples.stride(0));
      along(samples, c,
            [&](int64_t i, double x) { products_[c][earlier] += x * other[i * stride]; });
    }
  }
  return *this;
}

uint64_t Polarity::inverted() const {
  uint64_t bits = 0;
  for (size_t c = 1; c < products_.size(); ++c) {
    // Below a correlation of -0.5, the mean of two channels has under a quarter of their power.
    double closest = 0.5;
    bool is_inverted = false;
    for (size_t earlier = 0; earlier < c; ++earlier) {
      const double scale = std::sqrt(products_[earlier].back() * products_[c].back());
      const double product = products_[c][earlier];
      if (std::abs(product) <= closest * scale) continue;
      closest = std::abs(product) / scale;
      is_inverted = (product < 0) != (((bits >> earlier) & 1U) != 0);
    }
    bits |= uint64_t{is_inverted} << c;
  }
  return bits;
}

Array mix_channels(const Array& samples, int64_t channels, uint64_t inverted) {
  check_samples("mix_channels", samples);
  require(channels >= 1, "mix_channels: expected at least one channel, but got {}", channels);
  const int64_t had = samples.size(0);
  if (channels == had) return samples;
  const int64_t frames = samples.size(1);
  Array result = allocate("mix_channels", {channels, frames}, float32);
  std::fill_n(result.data<float>(), result.numel(), 0.0F);
  const auto is_inverted = [&](int64_t c) { return c < 64 && ((inverted >> c) & 1U) != 0; };
  for (int64_t c = 0; c < channels; ++c) {
    float* to = result.data<float>() + (c * frames);
    const auto sources = static_cast<float>(ceil_div(had - (c % had), channels));
    for (int64_t source = c % had; source < had; source += channels) {
      const float divisor = is_inverted(source) == is_inverted(c % had) ? sources : -sources;
      along(samples, source, [&](int64_t i, float x) { to[i] += x / divisor; });
    }
  }
  return result;
}

Array join_frames(const std::vector<Array>& pieces) {
  require(!pieces.empty(), "join_frames: expected at least one piece");
  check_samples("join_frames", pieces[0]);
  int64_t frames = 0;
  for (const Array& piece : pieces) {
    check_samples("join_frames", piece, pieces[0].size(0));
    frames += piece.size(1);
  }
  Array result = allocate("join_frames", {pieces[0].size(0), frames}, float32);
  auto* to = result.data<float>();
  for (int64_t c = 0; c < result.size(0); ++c) {
    for (const Array& piece : pieces) along(piece, c, [&](int64_t, float x) { *to++ = x; });
  }
  return result;
}

}  // namespace tapegrad::io
