#include "tapegrad/nn/audio/vocoder.h"

#include <algorithm>

#include "core/arithmetic.h"
#include "kernels/checks.h"
#include "nn/audio/spectra_grid.h"
#include "nn/audio/streaming.h"
#include "nn/audio/trained.h"
#include "nn/diffusion/config.h"
#include "nn/finite.h"
#include "nn/saved/model_files.h"
#include "tapegrad/autograd/graph.h"
#include "tapegrad/autograd/onnx.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/autograd/tape.h"

namespace tapegrad {
namespace {

/// Neighbouring blocks start from the same noise or phases, so a short fade hides what differs.
constexpr int64_t fade_frames = 2;

/// Most of a sound is far below full scale, so the levels crowd towards the quiet end.
std::vector<NoiseLevel> falling_levels(const NoiseSchedule& schedule, int64_t steps) {
  const int64_t last = std::ssize(schedule.levels()) - 1;
  require(steps >= 1 && steps <= last + 1, "Vocoder: steps must be from 1 to {}, but is {}",
          last + 1, steps);
  std::vector<NoiseLevel> levels;
  for (int64_t left = steps; left > 0; --left) {
    levels.push_back(schedule.levels()[std::max(last * left * left / (steps * steps), left - 1)]);
  }
  levels.emplace_back();
  return levels;
}

Speaker denoising_speaker(const nn::DiffWave& network, const NoiseSchedule& schedule, Device device,
                          const VocodeOptions& options) {
  return [&, device](const Tensor& mel, const FrameBlock& block) {
    // A frame's noise depends only on its place in the whole clip, and all channels share it.
    Random random(options.seed);
    const Tensor noise =
        nn::looped(randn({nn::noise_frames, network.config().hop()}, random, {.device = device}),
                   block.first, mel.size(2));
    const Denoiser model =
        graphed([&](const Tensor& x, const Tensor& t) { return network(x, t, mel); });
    nn::LogMel matcher(network.config().spectrogram());
    matcher.to(device);
    const auto correct = [&](const Tensor& sound) {
      return matcher.match(sound.select(1, 0), mel, options.matching).unsqueeze(1);
    };
    const Tensor start = noise.view({1, 1, -1}).expand({mel.size(0), -1, -1});
    return solve(model, schedule.objective(), start, falling_levels(schedule, options.steps),
                 {.sampler = Sampler::ddim, .clip_sample = true}, {.correct = correct})
        .select(1, 0)
        .to(cpu);
  };
}

Speaker speaker_of(const nn::Component& network, const nn::LogMel& log_mel,
                   const NoiseSchedule& schedule, Device device, const VocodeOptions& options) {
  if (const auto* wave = dynamic_cast<const nn::DiffWave*>(&network))
    return denoising_speaker(*wave, schedule, device, options);
  return [&, plain = spectra_speaker(std::cref(dynamic_cast<const nn::SpectralVocoder&>(network)))](
             const Tensor& mel, const FrameBlock& block) {
    return log_mel.match(plain(mel, block), mel.to(cpu), options.matching);
  };
}

}  // namespace

Vocoder Vocoder::load(const std::string& path, Device device) {
  return Vocoder(SavedModel::load(path), device);
}

Vocoder::Vocoder(const SavedModel& saved, Device device)
    : network_(trained<nn::SpectralVocoder, nn::DiffWave>(saved, "vocoder", device)),
      log_mel_(std::make_shared<nn::LogMel>(with_network<nn::SpectralVocoder, nn::DiffWave>(
          *network_, [](const auto& network) { return network.config().spectrogram(); }))),
      device_(device) {
  if (dynamic_cast<const nn::DiffWave*>(&*network_) == nullptr) return;
  schedule_ = NoiseSchedule(read_scheduler_json(saved.setting("scheduler"), saved.source).schedule);
}

void Vocoder::stream(int64_t frames, const Source& source, const Sink& sink, double ceiling,
                     const VocodeOptions& options) const {
  const NoGrad no_grad;
  const int64_t hop = log_mel().options().hop;
  const int64_t window = log_mel().options().n_fft / hop;
  const auto* spectral = dynamic_cast<const nn::SpectralVocoder*>(&*network_);
  const int64_t context = with_network<nn::SpectralVocoder, nn::DiffWave>(
      *network_, [](const auto& network) { return network.config().context_frames(); });
  // Matching reaches further with each round, but ever more faintly.
  const std::vector<FrameBlock> all =
      spectral != nullptr ? spectra_blocks(frames, hop, context + (2 * window))
                          : blocks(frames, hop, (2 * context) + window + fade_frames);
  const Speaker speaker = speaker_of(*network_, log_mel(), schedule_, device_, options);
  Tensor tail;
  for (int64_t done = 0; const FrameBlock& block : all) {
    const Tensor mel = source(block.first, block.count);
    Tensor sound = speaker(mel.to({.dtype = float32, .device = device_}), block);
    if (spectral != nullptr) sound = limited(sound, ceiling, hop / 2);
    require_finite_result("Vocoder", sound);
    const Tensor kept = sound.narrow(1, block.lead * hop, block.kept * hop);
    if (tail.defined()) {
      const Tensor head = kept.narrow(1, 0, tail.size(1));
      head.copy_(lerp(tail, head, linspace(0, 1, tail.size(1))));
    }
    sink(kept);
    const int64_t end = (block.lead + block.kept) * hop;
    tail = sound.slice(1, end, end + (fade_frames * hop));
    if (options.progress && !options.progress(++done, std::ssize(all))) {
      throw Cancelled("Vocoder: cancelled");
    }
  }
}

Tensor Vocoder::speak(const Tensor& spectrogram, const VocodeOptions& options) const {
  const kernels::Check check("Vocoder::speak");
  check.floats("the spectrogram", spectrogram.array(), 3);
  check.that(spectrogram.numel() > 0, "the spectrogram {} is empty", spectrogram.shape());
  std::vector<Tensor> pieces;
  stream(
      spectrogram.size(2),
      [&](int64_t first, int64_t count) { return spectrogram.narrow(2, first, count); },
      [&](const Tensor& sound) { pieces.push_back(sound); }, INFINITY, options);
  return cat(pieces, 1);
}

void Vocoder::save_onnx(const std::string& path, const VocodeOptions& options) const {
  spare_checkpoint(path);
  const auto [sample_rate, n_fft, hop, n_mels] = log_mel().options();
  const auto speak_whole = [&](const std::vector<Tensor>& mel) {
    return std::vector{speaker_of(*network_, log_mel(), schedule_, device_, options)(mel[0], {})};
  };
  const Tensor example = zeros({1, n_mels, 2 * n_fft / hop}, {.device = device_});
  tapegrad::save_onnx(path, speak_whole,
                      {{"spectrogram", example, {{0, "batch"}, {2, "frames", 1, 4 * n_fft / hop}}}},
                      {.outputs = {"sound"},
                       .metadata = {{"sample_rate", std::to_string(sample_rate)},
                                    {"n_fft", std::to_string(n_fft)},
                                    {"hop", std::to_string(hop)}}});
}

void Vocoder::reconstruct(const std::string& in, const std::string& out,
                          const VocodeOptions& options) const {
  const auto rate = static_cast<int>(log_mel().options().sample_rate);
  const int64_t hop = log_mel().options().hop;
  const ClipInfo clip = ClipInfo::measure(in);
  ClipReader reader(in, clip, rate);
  ClipWriter writer(out, clip, rate);
  stream(
      ceil_div(clip.samples_at(rate), hop),
      [&](int64_t first, int64_t count) {
        return log_mel()(Tensor(reader.read(first * hop, count * hop)));
      },
      [&](const Tensor& sound) { writer.write(sound); }, writer.ceiling(), options);
  writer.commit();
}

}  // namespace tapegrad
