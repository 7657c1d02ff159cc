#include "train/tasks/effect/apply_effect.h"

#include "core/arithmetic.h"
#include "core/check.h"
#include "core/parallel.h"
#include "io/file.h"
#include "io/folder.h"
#include "nn/audio/streaming.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/core/threads.h"
#include "tapegrad/nn/audio/effect.h"
#include "train/run/file_jobs.h"

namespace tapegrad::train {
namespace {

/// The progress counts seconds.
void play_file(const nn::EffectNetwork& network, const FileJob& job, const Progress& progress) {
  ClipInfo clip = ClipInfo::measure(job.in);
  // What an effect does depends on the level, so that stays as it is.
  clip.peak = model_peak;
  const int rate = network.sample_rate();
  ClipReader reader(job.in, clip, rate);
  ClipWriter writer(job.out, clip, rate);
  std::vector<Effect> effects;
  effects.reserve(clip.channels);
  for (int64_t c = 0; c < clip.channels; ++c) effects.emplace_back(network);
  const int64_t total = clip.samples_at(rate);
  double peak = 0;
  for (int64_t first = 0; first < total; first += rate) {
    const Array sound = reader.read(first, std::min<int64_t>(rate, total - first));
    for_tasks(clip.channels, num_threads(), [&](int64_t c, int64_t /*thread*/) {
      float* samples = sound.select(0, c).data<float>();
      effects[c].process(samples, samples, sound.size(1));
    });
    peak = std::max<double>(peak, io::peak(sound));
    writer.write(Tensor(sound));
    if (progress && !progress((first / rate) + 1, ceil_div(total, rate)))
      throw Cancelled("apply: cancelled");
  }
  if (peak > std::max(writer.ceiling(), 1.0)) {
    warn(text("{} is clipped: it peaks at {:.3g}, which takes floats, in the input and in a .wav",
              io::escaped(job.out), peak));
  }
  writer.commit();
}

}  // namespace

void apply_effect(const SavedModel& model, const ApplyOptions& options) {
  const SampleOptions& steering = options.sample;
  require(!steering.steps && !steering.sampler && !steering.guidance && !steering.tile &&
              steering.seed == 0 && (steering.label + steering.prompt + steering.negative).empty(),
          "apply: {} is an effect, which takes none of the options that steer a picture",
          model.source);
  const nn::Model parts(model);
  const bool is_folder = io::is_folder(options.in);
  const std::vector<FileJob> jobs = claim_clips(options.in, options.out, options.outputs);
  for (int64_t done = 0; const FileJob& job : jobs) {
    io::make_parent_folders(job.out);
    play_file(parts.get<nn::EffectNetwork>(), job, is_folder ? Progress() : steering.progress);
    if (is_folder && steering.progress && !steering.progress(++done, std::ssize(jobs)))
      throw Cancelled("apply: cancelled");
  }
}

}  // namespace tapegrad::train
