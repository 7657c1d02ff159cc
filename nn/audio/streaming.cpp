#include "nn/audio/streaming.h"

#include <algorithm>
#include <numeric>

#include "core/arithmetic.h"
#include "core/check.h"
#include "io/file.h"
#include "nn/audio/spectra_grid.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/kernels/copy.h"
#include "tapegrad/kernels/elementwise.h"
#include "tapegrad/nn/audio/spectrogram.h"

namespace tapegrad {
namespace {

constexpr int64_t block_samples = int64_t{1} << 15U;
/// Beyond the reach of the resampler's filter, counted at the lower of the two rates.
constexpr int64_t filter_reach = 256;

}  // namespace

ClipInfo ClipInfo::measure(const std::string& path) {
  io::AudioReader reader(path);
  ClipInfo clip{.sample_rate = reader.sample_rate(),
                .channels = reader.channels(),
                .format = reader.sample_format(),
                .can_seek = reader.can_seek()};
  io::Polarity polarity;
  for (Array piece = reader.read(block_samples); piece.size(1) > 0;
       piece = reader.read(block_samples)) {
    clip.samples += piece.size(1);
    clip.peak = std::max<double>(clip.peak, io::peak(piece));
    polarity.add(piece);
    clip.hash = (31 * clip.hash) + std::hash<std::string_view>()(io::bytes_of(path, piece));
  }
  clip.inverted = polarity.inverted();
  if (reader.truncated()) {
    warn(text("{}: is truncated or damaged; reading the {} frames that are there",
              io::escaped(path), clip.samples));
  }
  return clip;
}

int64_t ClipInfo::samples_at(int rate) const {
  return io::resampled_frames(samples, sample_rate, rate);
}

ClipReader::ClipReader(const std::string& path, const ClipInfo& clip, int rate)
    : file_(path), clip_(clip), rate_(rate), window_(Array::empty({clip.channels, 0})) {
  require(file_.sample_rate() == clip.sample_rate && file_.channels() == clip.channels,
          "{}: the file has changed since it was first read", io::escaped(path));
}

void ClipReader::move_window(int64_t begin, int64_t end) {
  const int64_t window_end = window_begin_ + window_.size(1);
  const bool overlaps = begin >= window_begin_ && begin <= window_end && end >= window_end;
  const int64_t kept = overlaps ? window_end - begin : 0;
  file_.seek(begin + kept);
  window_ = io::join_frames(
      {window_.narrow(1, window_.size(1) - kept, kept), file_.read(end - begin - kept)});
  window_begin_ = begin;
}

Array ClipReader::read(int64_t first, int64_t count) {
  // Both rates have a sample at the start of each period, so reading begins and ends at one.
  const int64_t periods_per_second = std::gcd(clip_.sample_rate, rate_);
  const int64_t period_in = clip_.sample_rate / periods_per_second;
  const int64_t period_out = rate_ / periods_per_second;
  const int64_t margin =
      clip_.sample_rate == rate_ ? 0 : ceil_div(filter_reach, std::min(period_in, period_out));
  const int64_t begin = std::max<int64_t>((first / period_out) - margin, 0);
  const int64_t end = ceil_div(first + count, period_out) + margin;

  const Array piece = kernels::zeros({clip_.channels, count});
  if (begin * period_in >= clip_.samples) return piece;
  move_window(begin * period_in, end * period_in);
  const Array heard = io::resample(window_, clip_.sample_rate, rate_);
  const int64_t skipped = first - (begin * period_out);
  const int64_t found = std::min(count, heard.size(1) - skipped);
  if (found > 0) {
    kernels::elementwise_into({.p = clip_.gain()}, heard.narrow(1, skipped, found), {},
                              piece.narrow(1, 0, found));
  }
  return piece;
}

ClipWriter::ClipWriter(const std::string& path, const ClipInfo& clip, int rate)
    : file_(path, clip.sample_rate, clip.channels,
            clip.peak > 1 ? SampleFormat::float32 : clip.format),
      channels_(clip.channels),
      missing_(clip.samples),
      gain_(clip.peak / model_peak) {
  require(clip.peak <= 1 || file_.has_headroom(),
          "{}: the clip peaks at {:.3g}, above the full scale of this format; write a .wav",
          io::escaped(path), clip.peak);
  if (rate != clip.sample_rate) resampler_.emplace(rate, clip.sample_rate, clip.channels);
}

void ClipWriter::write(const Tensor& piece) {
  const Array samples = (piece * gain_).to(cpu).contiguous().array();
  append(resampler_ ? resampler_->process(samples) : samples);
}

void ClipWriter::commit() {
  if (resampler_) append(resampler_->finish());
  append(kernels::zeros({channels_, missing_}));
  file_.commit();
}

void ClipWriter::append(const Array& samples) {
  const int64_t count = std::min(samples.size(1), missing_);
  if (count > 0) file_.write(kernels::contiguous(samples.narrow(1, 0, count)));
  missing_ -= count;
}

std::vector<FrameBlock> blocks(int64_t frames, int64_t hop, int64_t context, int64_t contexts) {
  const int64_t size = std::max(ceil_div(block_samples, hop), contexts * context);
  std::vector<FrameBlock> all;
  for (int64_t start = 0; start < frames; start += size) {
    const int64_t first = std::max<int64_t>(start - context, 0);
    all.push_back({.first = first,
                   .count = std::min(start + size + context, frames) - first,
                   .lead = start - first,
                   .kept = std::min(size, frames - start)});
  }
  return all;
}

std::vector<FrameBlock> spectra_blocks(int64_t frames, int64_t hop, int64_t context) {
  return blocks(frames, hop, context + ceil_div(nn::Synthesiser::context_frames, 2), 16);
}

Tensor limited(const Tensor& sound, double ceiling, int64_t ramp) {
  const auto is_over = [&](float sample) { return std::abs(sample) > ceiling; };
  Tensor dense = sound.contiguous();
  if (std::ranges::none_of(dense.span<float>(), is_over)) return sound;
  // Clipping, and then restoring the magnitudes, leaves other phases with lower peaks.
  const StftOptions grid = nn::spectra_stft(ramp);
  const Tensor sizes = stft_magnitude(dense, grid);
  for (int round = 0; round < 8; ++round) {
    const Tensor pressed = weighted_sum(3, clamp(dense, -ceiling, ceiling), -2, dense);
    dense = istft(nn::with_magnitudes(stft(pressed, grid), sizes), grid, dense.size(1));
  }
  const Tensor stretches = dense.view({sound.size(0), -1, ramp});
  const Tensor gains =
      pad(clamp(ceiling / amax(abs(stretches), {0, 2}), 0, 1), {1, 1}, PadMode::constant, 1);
  const Tensor borders = minimum(gains.slice(0, 0, -1), gains.slice(0, 1)).unsqueeze(1);
  const Tensor ramps = lerp(borders.slice(0, 0, -1), borders.slice(0, 1), linspace(0, 1, ramp));
  return (stretches * ramps).flatten(1);
}

Speaker spectra_speaker(std::function<nn::Spectra(const Tensor& frames)> network) {
  return [network = std::move(network), synthesiser = nn::Synthesiser()](
             const Tensor& frames, const FrameBlock& block) mutable {
    return synthesiser(network(frames), 2 * block.first, 2 * block.lead);
  };
}

}  // namespace tapegrad
