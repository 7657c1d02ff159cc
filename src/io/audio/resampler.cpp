#include <soxr.h>

#include <algorithm>
#include <mutex>

#include "core/check.h"
#include "io/audio/audio.h"
#include "io/audio/samples.h"
#include "io/file.h"

namespace tapegrad::io {
namespace {

// Making a converter fills tables that all of them share.
std::mutex creation_mutex;

void check_rates(int from_rate, int to_rate) {
  require(std::min(from_rate, to_rate) >= 1 && std::max(from_rate, to_rate) <= max_sample_rate,
          "resample: expected rates of 1 to {} Hz, but got {} and {}", max_sample_rate, from_rate,
          to_rate);
}

std::vector<float*> rows_from(const Array& samples, int64_t frame) {
  std::vector<float*> rows(samples.size(0));
  for (int64_t c = 0; c < samples.size(0); ++c) {
    rows[c] = samples.data<float>() + (c * samples.stride(0)) + frame;
  }
  return rows;
}

}  // namespace

struct Resampler::State {
  int from_rate = 0;
  int to_rate = 0;
  int64_t channels = 0;
  int64_t frames_in = 0;
  int64_t frames_out = 0;
  std::unique_ptr<soxr, void (*)(soxr_t)> converter{nullptr, soxr_delete};

  /// Room for all that is owed.
  Array allocate_output() const {
    const int64_t owed = resampled_frames(frames_in, from_rate, to_rate) - frames_out;
    return allocate("resample", {channels, owed}, float32);
  }

  /// Takes all of `input`, or ends the stream if there is none. Returns the frames written.
  int64_t convert(const Array& input, const Array& output, int64_t first_frame) {
    std::vector<float*> from = input ? rows_from(input, 0) : std::vector<float*>();
    std::vector<float*> to = rows_from(output, first_frame);
    size_t written = 0;
    const soxr_error_t error =
        soxr_process(converter.get(), input ? static_cast<void*>(from.data()) : nullptr,
                     input ? input.size(1) : 0, nullptr, static_cast<void*>(to.data()),
                     output.size(1) - first_frame, &written);
    if (error != nullptr) fail("resample: {}", error);
    frames_out += static_cast<int64_t>(written);
    return static_cast<int64_t>(written);
  }
};

Resampler::Resampler(int from_rate, int to_rate, int64_t channels)
    : state_(std::make_unique<State>(
          State{.from_rate = from_rate, .to_rate = to_rate, .channels = channels})) {
  check_rates(from_rate, to_rate);
  require(channels >= 1, "resample: expected at least one channel, but got {}", channels);
  if (from_rate == to_rate) return;
  const soxr_io_spec_t planar = soxr_io_spec(SOXR_FLOAT32_S, SOXR_FLOAT32_S);
  const soxr_quality_spec_t quality = soxr_quality_spec(SOXR_HQ, 0);
  soxr_error_t error = nullptr;
  const std::scoped_lock lock(creation_mutex);
  state_->converter.reset(
      soxr_create(from_rate, to_rate, channels, &error, &planar, &quality, nullptr));
  if (error != nullptr) fail("resample: from {} to {} Hz: {}", from_rate, to_rate, error);
}

Resampler::~Resampler() = default;

Array Resampler::process(const Array& samples) {
  check_samples("resample", samples, state_->channels);
  if (!state_->converter || samples.numel() == 0) return samples;
  state_->frames_in += samples.size(1);
  const Array output = state_->allocate_output();
  const int64_t ready =
      state_->convert(samples.stride(1) == 1 ? samples : join_frames({samples}), output, 0);
  return join_frames({output.narrow(1, 0, ready)});
}

Array Resampler::finish() {
  Array output = state_->allocate_output();
  std::fill_n(output.data<float>(), output.numel(), 0.0F);
  for (int64_t done = 0, got = 1; got > 0 && done < output.size(1); done += got) {
    got = state_->convert({}, output, done);
  }
  return output;
}

int64_t resampled_frames(int64_t frames, int from_rate, int to_rate) {
  check_rates(from_rate, to_rate);
  return (frames / from_rate * to_rate) +
         (((frames % from_rate * to_rate) + (from_rate / 2)) / from_rate);
}

Array resample(const Array& samples, int from_rate, int to_rate) {
  check_samples("resample", samples);
  Resampler resampler(from_rate, to_rate, samples.size(0));
  if (from_rate == to_rate) return samples;
  const Array most = resampler.process(samples);
  return join_frames({most, resampler.finish()});
}

}  // namespace tapegrad::io
