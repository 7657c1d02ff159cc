#include "train/tasks/sound/clip_tasks.h"

#include <algorithm>
#include <cmath>

#include "core/check.h"
#include "tapegrad/autograd/media.h"

namespace tapegrad::train {

std::vector<Option> clip_options(TrainOptions& options) {
  return {number_option("sample_rate", options.sample_rate,
                        "Convert clips to this rate (default: the data's)", 1),
          number_option("seconds", options.seconds,
                        "The length of a clip (default: as suits the data)", 0.001, 300),
          number_option<Json, double>("transpose", options.extra["transpose"],
                                      "Also learn each clip up to this many semitones higher and "
                                      "lower (default: a few, if there is little data)",
                                      0, 12)};
}

int64_t samples_of(const TrainOptions& options, int64_t rate) {
  if (options.seconds == 0) return 0;
  return std::max<int64_t>(std::llround(options.seconds * static_cast<double>(rate)), 1);
}

std::vector<Excerpt> transposed(std::vector<Excerpt> excerpts, double semitones) {
  if (semitones == 0) return excerpts;
  const size_t count = excerpts.size();
  for (const double quarters : {-4, -3, -2, -1, 1, 2, 3, 4}) {
    for (size_t i = 0; i < count; ++i) {
      excerpts.push_back(excerpts[i]);
      excerpts.back().speed = std::exp2(semitones * quarters / 48);
    }
  }
  return excerpts;
}

std::string described_transposing(double semitones) {
  return text("data: also taking each clip up to {:g} semitones higher and lower (`transpose`)",
              semitones);
}

std::string described(const nn::LogMelOptions& mel) {
  return text("spectrograms: {} mel bands, n_fft {}, hop {}", mel.n_mels, mel.n_fft, mel.hop);
}

void write_clips(const std::string& stem, const std::vector<Tensor>& clips, int rate,
                 const Tensor& spectrograms) {
  for (size_t i = 0; i < clips.size(); ++i) save_audio(text("{}-{}.wav", stem, i), clips[i], rate);
  nn::save_spectrograms(stem + ".png", spectrograms);
}

}  // namespace tapegrad::train
