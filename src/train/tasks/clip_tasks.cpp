#include "train/tasks/clip_tasks.h"

#include <algorithm>
#include <cmath>

#include "core/check.h"
#include "tapegrad/autograd/media.h"
#include "tapegrad/autograd/ops/factories.h"

namespace tapegrad::train {

int64_t samples_of(const TrainOptions& options, int64_t rate) {
  constexpr double longest = 300;
  require(options.seconds >= 0 && options.seconds <= longest,
          "train {}: --seconds must be from 0 to {}, but is {}", options.task, longest,
          options.seconds);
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

AudioFolder wave_folder(const TaskSetup& setup) {
  const TrainOptions& options = setup.options;
  const auto refuse = [&](bool given, const char* flag, const char* reason) {
    require(!given, "train {}: {} does not apply, as {}", options.task, flag, reason);
  };
  refuse(options.conditional, "--conditional", "the model takes no classes");
  refuse(options.flip, "--flip", "it is for images");
  refuse(options.width != 0 || options.height != 0, "--size",
         "--model and --seconds set the sizes");
  refuse(options.channels > 1, "--channels", "the model takes one channel at a time");
  return AudioFolder(options.data, {}, split_of(setup));
}

}  // namespace tapegrad::train
