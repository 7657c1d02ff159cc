#include <algorithm>

#include "core/check.h"
#include "core/parallel.h"
#include "io/file.h"
#include "tapegrad/autograd/media.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/core/threads.h"
#include "tapegrad/nn/audio/effect.h"
#include "train/run/plots.h"
#include "train/tasks/effect/alignment.h"
#include "train/tasks/effect/likeness.h"
#include "train/tasks/effect/segments.h"
#include "train/tasks/sound/clip_tasks.h"

namespace tapegrad::train {
namespace {

/// The root mean squares that the dry and the wet sound have between a new network's gains.
constexpr double heard_level = 0.5;
constexpr double spoken_level = 1.5;

/// Wet sound, what a model makes of its dry sound, and 1 for each sample that counts.
struct Comparison {
  Tensor errors() const { return (prediction - target).square() * counted; }
  /// The same with the prediction later by so many samples, and times `sign`.
  Comparison moved(int64_t shift, double sign) const {
    return {target, sign * pad(prediction, {shift, -shift}), counted};
  }
  double esr() const { return sum(errors()).item() / sum(target.square() * counted).item(); }

  Tensor target;
  Tensor prediction;
  Tensor counted;
};

/// Plays up to `most` samples of the spans as `apply` would, each after `lead` that come before it.
Comparison compare(const nn::EffectNetwork& network, const Segments& data, int64_t lead,
                   int64_t most) {
  std::vector<Tensor> targets;
  std::vector<Tensor> sounds;
  std::vector<Tensor> counted;
  for (Span span : data.spans()) {
    if (most == 0) break;
    span.end = span.begin + std::min(span.size(), most);
    most -= span.size();
    targets.push_back(data.wet(span));
    sounds.push_back(data.dry(span, lead));
    counted.push_back(data.counted(span));
  }
  std::vector<Effect> effects;
  while (effects.size() < std::min<size_t>(num_threads(), sounds.size()))
    effects.emplace_back(network);
  for_tasks(std::ssize(sounds), static_cast<int>(effects.size()), [&](int64_t i, int64_t thread) {
    auto* samples = sounds[i].array().data<float>();
    effects[thread].reset();
    effects[thread].process(samples, samples, sounds[i].numel());
  });
  for (Tensor& sound : sounds) sound = sound.slice(0, lead);
  return {cat(targets), cat(sounds), cat(counted)};
}

/// Sets the takes' delays, and returns what a model keeps of that.
Json find_delays(const TaskSetup& setup, Takes& takes) {
  const Json known = base_setting(setup, "recordings");
  const auto usual = known.get<std::optional<int64_t>>("delay", {});
  std::optional<int64_t> given = setup.options.delay;
  if (!given && !setup.starts_a_run() && !setup.held_out && known.get("delay_is_given", false))
    given = usual;
  for (Take& take : takes.all) take.delay = given.value_or(0);
  const int64_t delay = given ? *given : align(takes, usual);
  const auto [least, most] = std::ranges::minmax(takes.all, {}, &Take::delay);
  const auto milliseconds = 1e3 * static_cast<double>(delay) / takes.sample_rate;
  takes.description.push_back(
      least.delay != most.delay
          ? text("taking out delays from {} to {} samples", least.delay, most.delay)
      : delay == 0 ? "the recordings are in time, with no delay to take out"
                   : text("taking out a delay of {} samples ({:.2f} ms){}", delay, milliseconds,
                          delay < 0 ? ": the wet sound comes first" : ""));
  return Json::object({{"delay", delay}, {"delay_is_given", given.has_value()}});
}

Json network_config(const TaskSetup& setup, const Segments& data, int rate) {
  const TrainOptions& options = setup.options;
  const auto architecture = options.extra_or<std::string>("architecture", "");
  Json config = base_setting(setup, "model");
  if (setup.base.empty()) {
    config = nn::EffectNetwork::architecture(architecture.empty() ? "standard" : architecture);
  } else {
    require(architecture == base_setting(setup, "task_options").get("architecture", std::string()),
            "train effect: `architecture` is for a new model, and this one has its own");
    const int own = config.get<int>("sample_rate", 48000);
    require(own == rate, "the model is for a sample rate of {} Hz, but {} has {} Hz", own,
            io::escaped(options.data), rate);
  }
  const Json changes = options.model.empty() ? Json::object() : Json::read(options.model);
  if (changes.get("sample_rate", rate) != rate)
    changes["sample_rate"].reject(text("the recordings', {}", rate));
  if (changes.has("_class_name") && changes["_class_name"] != config["_class_name"])
    config = Json::object();
  if (setup.base.empty()) {
    config.set("input_gain", heard_level / data.dry_level())
        .set("output_gain", data.wet_level() / spoken_level);
  }
  Json all = Json::object();
  for (const auto& [key, value] : config.members()) {
    // Other weights come to rest elsewhere.
    if (key != "resting_state" || setup.held_out) all.set(key, value);
  }
  for (const auto& [key, value] : changes.members()) all.set(key, value);
  return Json::parse(all.set("sample_rate", rate).dump(),
                     options.model.empty() ? "the model" : changes.source());
}

class EffectTask : public Task {
 public:
  explicit EffectTask(const TaskSetup& setup)
      : precision_(setup.options.precision),
        has_own_delay_(setup.held_out && !setup.options.delay) {
    const TrainOptions& options = setup.options;
    require(
        !options.input.empty(),
        "effect: `input` is required: it is the dry sound, and `data` what the device made of it");
    const auto takes = std::make_shared<Takes>(options.input, options.data,
                                               setup.held_out ? Split::held_out : Split::training);
    recordings_ = find_delays(setup, *takes);
    const auto asked = options.extra_or<std::optional<double>>("hold_out", {});
    const SpanSplit split =
        split_spans(*takes, setup.held_out || !options.validate.empty() ? 0 : asked);
    const Segments whole(takes, split.training, {.samples = takes->sample_rate});
    model_.add("model", network_config(setup, whole, takes->sample_rate));
    network_ = &model_.get<nn::EffectNetwork>();

    const bool is_lstm = dynamic_cast<const nn::LstmEffect*>(network_) != nullptr;
    // It remembers more than its context.
    lead_ = network_->context() + (is_lstm ? takes->sample_rate / 2 : 0);
    // Many small steps learn more in a minute than a few large ones.
    recipe_ = {.steps = is_lstm ? 30000 : 15000,
               .batch_size = is_lstm ? 8 : 4,
               .lr = 0.01,
               .warmup_steps = 100,
               .weight_decay = is_lstm ? 0 : 0.002,
               .graph = true,
               .prefers_muon = true};
    Segments::Options items = {network_->context(), samples_of(options, takes->sample_rate)};
    if (items.samples == 0) items.samples = is_lstm ? 1024 : 2048;
    held_out_ = std::make_shared<Segments>(takes, split.held_out, items);
    if (!(held_out_->wet_level() > 0)) held_out_ = nullptr;
    items.shifts = !setup.held_out;
    data_ = std::make_shared<Segments>(takes, split.training, items);
  }

  nn::Model& model() override { return model_; }
  std::shared_ptr<const Dataset> data() const override { return data_; }
  std::shared_ptr<const Dataset> held_out() const override { return held_out_; }
  Recipe recipe() const override { return recipe_; }

  ModelSettings settings() const override {
    ModelSettings settings = model_.configs();
    settings["task"] = "effect";
    settings["recordings"] = recordings_.dump();
    return settings;
  }

  std::vector<std::string> describe() const override {
    return {text("data: {:.1f} s at {} Hz to learn from{}", data_->seconds(),
                 network_->sample_rate(),
                 held_out_ ? text(", and {:.1f} s held out", held_out_->seconds()) : "")};
  }

  Loss loss(const Batch& batch, Random& /*random*/) override {
    const Tensor scored = batch.clips.slice(2, network_->context());
    const Tensor prediction = (*network_)(batch.clips.select(1, 0).to(precision_)).to(float32);
    return {.total = mean((prediction - scored.select(1, 1)).square() * scored.select(1, 2))};
  }

  std::map<std::string, double> measure() override {
    Comparison comparison = compare(*network_, judged(), lead_, INT64_MAX);
    // Another recording's delay is known only to a few samples, and one would spoil the score.
    constexpr int64_t reach = 16;
    if (has_own_delay_) {
      const Tensor scores =
          correlation(comparison.prediction, comparison.target, -reach, (2 * reach) + 1);
      const int64_t best = loudest(scores);
      comparison = comparison.moved(best - reach, scores[best].item() < 0 ? -1 : 1);
    }
    const double esr = comparison.esr();
    return {{"esr", esr}, {"loss", esr}};
  }

  std::string remark(const std::map<std::string, double>& figures) const override {
    return text("ESR {:.3g}", figures.at("esr"));
  }

  void write_samples(const SavedModel& averaged, const std::string& stem,
                     Device /*device*/) const override {
    const int rate = network_->sample_rate();
    const Comparison comparison =
        compare(nn::Model(averaged).get<nn::EffectNetwork>(), judged(), lead_, int64_t{20} * rate);
    const auto& [target, prediction, counted] = comparison;
    const Tensor clips = stack({target, prediction}).slice(1, 0, int64_t{2} * rate);
    const Tensor within = clips / amax(abs(clips) / 0.99).clamp(1);
    save_audio(stem + "-target.wav", within[0], rate);
    save_audio(stem + "-prediction.wav", within[1], rate);
    const int64_t worst = loudest(comparison.errors());
    const auto around = [&](const Tensor& sound) {
      return sound.slice(0, std::max<int64_t>(worst - (rate / 100), 0))
          .slice(0, 0, rate / 50)
          .to_vector();
    };
    io::write_file(stem + ".svg",
                   wave_plot(around(target), around(prediction), rate,
                             text("{} ESR {:.3g}, at the largest error",
                                  held_out_ ? "held-out" : "training", comparison.esr())));
  }

 private:
  const Segments& judged() const { return held_out_ ? *held_out_ : *data_; }

  Dtype precision_;
  bool has_own_delay_;
  Json recordings_;
  nn::Model model_;
  const nn::EffectNetwork* network_;
  std::shared_ptr<const Segments> data_;
  std::shared_ptr<const Segments> held_out_;
  int64_t lead_;
  Recipe recipe_;
};

std::vector<Option> effect_options(TrainOptions& options) {
  std::vector<std::pair<std::string, Json>> architectures;
  for (const char* name : {"standard", "lite", "feather", "nano", "lstm"})
    architectures.emplace_back(name, name);
  return joined({input_options(options),
                 {choice_option("architecture", options.extra["architecture"], architectures,
                                "A WaveNet of that size, or an LSTM (default: standard)"),
                  delay_option(options.delay),
                  number_option("seconds", options.seconds,
                                "The length of a clip (default: as suits the data)", 0.001, 10),
                  hold_out_option(options)}});
}

const bool has_effect_task = register_task(
    {.name = "effect",
     .options = effect_options,
     .make = [](const TaskSetup& setup) { return std::make_unique<EffectTask>(setup); },
     .starts_from_any = false});

}  // namespace
}  // namespace tapegrad::train
