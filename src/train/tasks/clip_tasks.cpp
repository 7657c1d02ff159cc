#include "train/tasks/clip_tasks.h"

#include <algorithm>
#include <cmath>

#include "core/check.h"
#include "tapegrad/autograd/media.h"
#include "tapegrad/autograd/ops/factories.h"

namespace tapegrad::train {

std::vector<Option> clip_options(TrainOptions& options) {
  return {number_option("sample_rate", options.sample_rate,
                        "Convert clips to this rate (default: the data's)", 1),
          number_option("seconds", options.seconds,
                        "The length of a clip (default: as suits the data)", 0.001, 300)};
}

std::vector<Option> wave_options(TrainOptions& options) {
  return joined({clip_options(options),
                 {number_option("channels", options.channels, "One at a time", 1, 1)}});
}

int64_t samples_of(const TrainOptions& options, int64_t rate) {
  if (options.seconds == 0) return 0;
  return std::max<int64_t>(std::llround(options.seconds * static_cast<double>(rate)), 1);
}

std::string described(const nn::LogMelOptions& mel) {
  return text("spectrograms: {} mel bands, n_fft {}, hop {}", mel.n_mels, mel.n_fft, mel.hop);
}

void write_clips(const std::string& stem, const Tensor& clips, int rate,
                 const Tensor& spectrograms) {
  for (int64_t i = 0; i < clips.size(0); ++i)
    save_audio(text("{}-{}.wav", stem, i), clips[i], rate);
  nn::save_spectrograms(stem + ".png", spectrograms);
}

Tensor examples(const Dataset& data) {
  Shape shape = data.item_shape();
  shape.insert(0, std::min<int64_t>(data.size(), 4));
  const Tensor items = empty(shape);
  Random random;
  for (int64_t i = 0; i < shape[0]; ++i) {
    data.read(i * data.size() / shape[0], random, items[i].span<float>());
  }
  return items;
}

}  // namespace tapegrad::train
