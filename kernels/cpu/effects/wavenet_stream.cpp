#include <cstring>

#include "kernels/cpu/effects/streams.h"

namespace tapegrad::kernels {
namespace {

/// So many samples go through all layers together, within the first level of the cache.
constexpr int64_t stream_block = 128;

}  // namespace

WaveNetStream::WaveNetStream(Circuit circuit)
    : circuit_(std::move(circuit)), tracks_(circuit_.signals.size()), rows_(tracks_.size()) {
  for (const Circuit::Step& step : circuit_.steps) {
    Track& track = tracks_[step.in];
    track.now = track.past = std::max(track.past, round_up(step.filter.reach(), 16));
  }
  int64_t floats = 0;
  for (size_t i = 0; i < tracks_.size(); ++i) {
    tracks_[i].offset = floats;
    tracks_[i].stride = Rows::stride_for((2 * tracks_[i].past) + stream_block);
    floats += circuit_.signals[i].rows * tracks_[i].stride;
  }
  memory_.resize(floats / 16);
}

void WaveNetStream::process(const float* in, float* out, int64_t count) {
  for (int64_t done = 0; done < count; done += stream_block) {
    const int64_t samples = std::min(stream_block, count - done);
    for (size_t i = 0; i < tracks_.size(); ++i) {
      Track& track = tracks_[i];
      const Rows rows = {reinterpret_cast<float*>(memory_.data()) + track.offset, track.stride};
      if (track.past == 0) track.now = 0;
      if (track.now + round_up(samples, time_unit) > track.stride) {
        for (int64_t row = 0; row < circuit_.signals[i].rows; ++row)
          std::memmove(rows[row], rows[row] + track.now - track.past, track.past * sizeof(float));
        track.now = track.past;
      }
      rows_[i] = rows.from(track.now);
      track.now += samples;
    }
    std::copy_n(in + done, samples, rows_.front().data);
    for (const Circuit::Step& step : circuit_.steps) Circuit::run(step, rows_, {0, samples}, 0);
    std::copy_n(rows_.back().data, samples, out + done);
  }
}

}  // namespace tapegrad::kernels
