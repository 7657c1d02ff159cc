#include "train/tasks/sound/wave_task.h"

#include <cmath>
#include <utility>

#include "core/check.h"
#include "nn/audio/sound_space.h"
#include "nn/audio/streaming.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/autograd/tape.h"
#include "tapegrad/nn/audio/losses.h"
#include "tapegrad/nn/models/codec.h"

namespace tapegrad::train {
namespace {

/// Moves about a share of `kept` to the result: whole clips from all over the folder where they are
/// short against it, and else their middles, since an end is often silent.
std::vector<Excerpt> take_held_out(std::vector<Excerpt>& kept, const AudioFolder& folder,
                                   double share) {
  std::vector<Excerpt> taken;
  const double longest = share * folder.seconds() / 4;
  double owed = 0;
  for (const Excerpt& whole : std::exchange(kept, {})) {
    const double rate = folder.clips()[whole.clip].sample_rate;
    const double seconds = static_cast<double>(whole.count) / rate;
    owed += share * seconds;
    const bool is_due = owed >= std::min(seconds, longest);
    const int64_t count = is_due ? std::min<int64_t>(std::llround(owed * rate), whole.count) : 0;
    const int64_t first = count > 0 ? (whole.count - count) / 2 : 0;
    if (first > 0) kept.push_back({whole.clip, 0, first});
    if (count > 0) taken.push_back({whole.clip, first, count});
    if (const int64_t end = first + count; end < whole.count) {
      kept.push_back({whole.clip, end, whole.count - end});
    }
    owed -= static_cast<double>(count) / rate;
  }
  return taken;
}

/// How far the error lies below the sound, in the square roots of magnitudes. Windows of several
/// lengths make both timing and pitch count.
class SpectralSnr {
 public:
  explicit SpectralSnr(int rate) : shortest_(nn::LogMelOptions::for_rate(rate).hop) {}

  void add(const Tensor& result, const Tensor& source) {
    for (int64_t size = shortest_; size <= 8 * shortest_; size *= 2) {
      const auto roots = [&](const Tensor& x) {
        return sqrt(stft_magnitude(x, {.n_fft = size, .pad_mode = PadMode::constant}));
      };
      const Tensor wanted = roots(source);
      const double scale = 1 / std::sqrt(static_cast<double>(size));
      sound_ += scale * sum(square(wanted)).item();
      error_ += scale * sum(square(roots(result) - wanted)).item();
    }
  }

  double decibels() const { return 10 * std::log10(sound_ / error_); }

 private:
  int64_t shortest_;
  double sound_ = 1e-12;
  double error_ = 1e-12;
};

}  // namespace

std::vector<Option> wave_options(TrainOptions& options) {
  return joined(
      {clip_options(options),
       {number_option("channels", options.channels, "One at a time", 1, 1),
        hold_out_option(options),
        choice_option("adversarial", options.extra["adversarial"], {{"yes", true}, {"no", false}},
                      "Also train against a critic, in slower steps")}});
}

bool chooses(const TaskSetup& setup, const std::string& other, const std::string& usual) {
  const Json file = setup.options.model.empty() ? Json::object() : Json::read(setup.options.model);
  const Json theirs = Json::parse(other, "a config");
  const Json ours = Json::parse(usual, "a config");
  const auto name = theirs.get<std::string>("_class_name");
  if (file.has("_class_name")) return file.get<std::string>("_class_name") == name;
  if (!setup.base.empty()) return base_setting(setup, "model").get("_class_name", name) == name;
  return std::ranges::any_of(file.members(), [&](const auto& member) {
    return theirs.has(member.first) && !ours.has(member.first);
  });
}

WaveTask::WaveTask(const TaskSetup& setup, AudioFolder folder, AudioDatasetOptions items,
                   const WaveDefaults& defaults)
    : task_(setup.options.task),
      precision_(setup.options.precision),
      measured_seconds_(defaults.measured_seconds),
      measured_(folder.excerpts()) {
  const TrainOptions& options = setup.options;
  require(defaults.learns_fast || !options.extra_or("adversarial", false),
          "train {}: `adversarial` is for the default kind of model, which gives spectra", task_);
  items.random_segments = false;
  if (!setup.held_out) {
    const double seconds = folder.seconds();
    const bool holds_out = defaults.learns_fast && options.validate.empty() && seconds >= 10;
    held_share_ = setup.starts_a_run()
                      ? options.extra_or("hold_out", holds_out ? std::min(0.05, 30 / seconds) : 0)
                      : base_setting(setup, "held_out").get("share", 0.0);
    semitones_ = options.extra_or("transpose", defaults.learns_fast && seconds < 600 ? 3.0 : 0);
    std::vector<Excerpt> kept = measured_;
    items.excerpts = measured_ = take_held_out(kept, folder, held_share_);
    if (!measured_.empty()) held_out_ = std::make_shared<AudioDataset>(folder, items);
    items.excerpts = transposed(kept, semitones_);
    items.random_segments = true;
  }
  data_ = std::make_shared<AudioDataset>(std::move(folder), items);
}

ModelSettings WaveTask::settings() const {
  ModelSettings settings = model_.configs();
  settings["task"] = task_;
  if (held_share_ > 0) settings["held_out"] = Json::object({{"share", held_share_}}).dump();
  return settings;
}

std::vector<std::string> WaveTask::describe() const {
  std::vector<std::string> lines;
  if (held_out_) {
    lines.push_back(text("data: holding out {:.3g} s for validation (`hold_out`)",
                         held_share_ * data_->folder().seconds()));
  }
  if (semitones_ > 0) lines.push_back(described_transposing(semitones_));
  return lines;
}

void WaveTask::to(Device device) {
  model_.to(device);
  device_ = device;
}

std::vector<int64_t> WaveTask::stft_sizes() const {
  return nn::CodecConfig::for_rate(rate()).stft_sizes;
}

void WaveTask::each_piece(const std::function<void(const Tensor&, double)>& hear) const {
  constexpr int64_t piece = int64_t{1} << 19U;
  double left = measured_seconds_ * rate();
  for (const Excerpt& excerpt : measured_) {
    const ClipInfo& clip = data_->folder().clips()[excerpt.clip];
    const int64_t first = io::resampled_frames(excerpt.first, clip.sample_rate, rate());
    const int64_t length =
        std::max<int64_t>(io::resampled_frames(excerpt.count, clip.sample_rate, rate()), 1);
    ClipReader reader(data_->folder().files().path(excerpt.clip), clip, rate());
    for (int64_t done = 0; done < length; done += piece) {
      const double count = std::min(static_cast<double>(std::min(piece, length - done)), left);
      if (count < 1) return;
      left -= count;
      hear(Tensor(reader.read(first + done, std::llround(count))),
           count / static_cast<double>(length));
    }
  }
}

std::map<std::string, double> WaveTask::measure() {
  const NoGrad no_grad;
  const Pass pass = pass_through({settings(), model_.state_dict()}, device_);
  const nn::LogMel log_mel(mel_options());
  const std::vector<int64_t> sizes = stft_sizes();
  SpectralSnr trained(rate());
  SpectralSnr untrained(rate());
  double errors = 0;
  double weights = 0;
  each_piece([&](const Tensor& sound, double weight) {
    const Tensor result = pass(sound);
    const int64_t length = sound.size(1);
    trained.add(result, sound);
    if (!untrained_snr_) untrained.add(log_mel.invert(log_mel(sound)).narrow(1, 0, length), sound);
    const Shape padding = {0, std::max<int64_t>((std::ranges::max(sizes) / 2) + 1 - length, 0)};
    errors += weight * nn::stft_loss(pad(result, padding), pad(sound, padding), sizes).item();
    weights += weight;
  });
  if (!untrained_snr_) untrained_snr_ = untrained.decibels();
  return {{"spectral_snr", trained.decibels()},
          {"untrained_snr", *untrained_snr_},
          {"spectral_error", errors / weights}};
}

std::string WaveTask::remark(const std::map<std::string, double>& figures) const {
  return text("a spectral SNR of {:.1f} dB, where Griffin-Lim gets {:.1f} from the mel bands",
              figures.at("spectral_snr"), figures.at("untrained_snr"));
}

void WaveTask::write_samples(const SavedModel& averaged, const std::string& stem,
                             Device device) const {
  const Pass pass = pass_through(averaged, device);
  const nn::LogMel log_mel(mel_options());
  const AudioDataset& shown = held_out_ ? *held_out_ : *data_;
  const int64_t count = std::min<int64_t>(shown.size(), 4);
  Random random;
  std::vector<Tensor> results;
  std::vector<Tensor> pictures;
  for (int64_t i = 0; i < count; ++i) {
    const Tensor source = empty(shown.item_shape());
    shown.read(i * shown.size() / count, random, source.span<float>());
    const Tensor result = pass(source);
    pictures.push_back(log_mel(cat({source, result})));
    results.push_back(nn::within_full_scale("a sample", result));
  }
  write_clips(stem, results, rate(), stack(pictures));
}

}  // namespace tapegrad::train
