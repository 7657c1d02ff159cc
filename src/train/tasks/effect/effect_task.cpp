#include <algorithm>

#include "core/check.h"
#include "io/file.h"
#include "tapegrad/autograd/media.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/nn/audio/effect.h"
#include "train/run/plots.h"
#include "train/tasks/effect/alignment.h"
#include "train/tasks/effect/segments.h"
#include "train/tasks/sound/clip_tasks.h"

namespace tapegrad::train {
namespace {

/// The root mean squares at which a new network hears, and of which it makes its result.
constexpr double heard_level = 0.5;
constexpr double spoken_level = 4;

/// A span of the held-out sound, and what a model makes of it.
struct Comparison {
  Tensor target;
  Tensor prediction;
  Tensor errors;
};

/// Plays each span as `apply` would.
std::vector<Comparison> compare(Effect effect, const Segments& data, int64_t context) {
  // An LSTM remembers more than its context.
  const int64_t lead = std::max<int64_t>(context, effect.sample_rate() / 4);
  std::vector<Comparison> all;
  for (const Span& span : data.spans()) {
    const Tensor sound = data.dry(span, lead);
    float* samples = sound.span<float>().data();
    effect.reset();
    effect.process(samples, samples, sound.numel());
    const Tensor target = data.wet(span);
    const Tensor prediction = sound.slice(0, lead);
    all.push_back({target, prediction, (prediction - target).square() * data.counted(span)});
  }
  return all;
}

/// Sets the takes' delays, and returns what a model keeps of that.
Json find_delays(const TaskSetup& setup, Takes& takes) {
  const Json known = base_setting(setup, "recordings");
  const auto usual = known.get<std::optional<int64_t>>("delay", {});
  std::optional<int64_t> given = setup.options.delay;
  if (!given && setup.options.init.empty() && known.get("delay_is_given", false)) given = usual;
  for (Take& take : takes.all) take.delay = given.value_or(0);
  const int64_t delay = given ? *given : align(takes, usual);
  const auto [least, most] = std::ranges::minmax(takes.all, {}, &Take::delay);
  const auto milliseconds = 1e3 * static_cast<double>(delay) / takes.sample_rate;
  takes.description.push_back(
      least.delay != most.delay
          ? text("taking out delays from {} to {} samples", least.delay, most.delay)
      : delay == 0 ? "the recordings are in time, with no delay to take out"
                   : text("taking out a delay of {} samples ({:.2f} ms)", delay, milliseconds));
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
  explicit EffectTask(const TaskSetup& setup) : precision_(setup.options.precision) {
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
    Segments::Options items = {network_->context(), is_lstm ? 1024 : 4096};
    if (options.seconds > 0) items.samples = samples_of(options, takes->sample_rate);
    held_out_ = std::make_shared<Segments>(takes, split.held_out, items);
    if (!(held_out_->wet_level() > 0)) held_out_ = nullptr;
    items.shifts = !setup.held_out;
    data_ = std::make_shared<Segments>(takes, split.training, items);
    recipe_ = {.steps = 20000,
               .batch_size = is_lstm ? 32 : 4,
               .lr = 4e-3,
               .warmup_steps = 100,
               .weight_decay = 0,
               .graph = true,
               .prefers_muon = true};
    if (const char* s = std::getenv("WD")) recipe_.weight_decay = std::atof(s);
    if (const char* s = std::getenv("B1")) recipe_.betas[0] = std::atof(s);
    if (const char* s = std::getenv("CLIP")) recipe_.max_grad_norm = std::atof(s);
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
    return {text("data: {:.1f} s at {} Hz to learn from, and {:.1f} s held out", data_->seconds(),
                 network_->sample_rate(), held_out_ ? held_out_->seconds() : 0)};
  }

  Loss loss(const Batch& batch, Random& /*random*/) override {
    const Tensor scored = batch.clips.slice(2, network_->context());
    const Tensor prediction = (*network_)(batch.clips.select(1, 0).to(precision_)).to(float32);
    return {.total = mean((prediction - scored.select(1, 1)).square() * scored.select(1, 2))};
  }

  std::map<std::string, double> measure() override {
    return {{"esr", ratio_of(compare(Effect(*network_), judged(), network_->context()))}};
  }

  std::string remark(const std::map<std::string, double>& figures) const override {
    return text("ESR {:.3g}", figures.at("esr"));
  }

  void write_samples(const SavedModel& averaged, const std::string& stem,
                     Device /*device*/) const override {
    const std::vector<Comparison> all = compare(Effect(averaged), judged(), network_->context());
    const auto joined = [&](Tensor Comparison::* part) {
      std::vector<Tensor> parts(all.size());
      std::ranges::transform(all, parts.begin(), part);
      return cat(parts);
    };
    const int rate = network_->sample_rate();
    const Tensor target = joined(&Comparison::target);
    const Tensor prediction = joined(&Comparison::prediction);
    for (const auto& [name, sound] : {std::pair("target", target), {"prediction", prediction}}) {
      save_audio(text("{}-{}.wav", stem, name), sound.slice(0, 0, int64_t{2} * rate), rate,
                 SampleFormat::float32);
    }
    const int64_t worst = static_cast<int64_t>(argmax(joined(&Comparison::errors), 0).item());
    const auto around = [&](const Tensor& sound) {
      return sound.slice(0, std::max<int64_t>(worst - (rate / 100), 0))
          .slice(0, 0, rate / 50)
          .to_vector();
    };
    io::write_file(stem + ".svg",
                   wave_plot(around(target), around(prediction), rate,
                             text("{} ESR {:.3g}, at the largest error",
                                  held_out_ ? "held-out" : "training", ratio_of(all))));
  }

 private:
  const Segments& judged() const { return held_out_ ? *held_out_ : *data_; }

  double ratio_of(const std::vector<Comparison>& all) const {
    double errors = 0;
    for (const Comparison& comparison : all) errors += sum(comparison.errors).item();
    return errors / judged().wet_energy();
  }

  Dtype precision_;
  Json recordings_;
  nn::Model model_;
  const nn::EffectNetwork* network_;
  std::shared_ptr<const Segments> data_;
  std::shared_ptr<const Segments> held_out_;
  Recipe recipe_;
};

std::vector<Option> effect_options(TrainOptions& options) {
  std::vector<std::pair<std::string, Json>> architectures;
  for (const char* name : {"standard", "lite", "feather", "nano", "lstm"})
    architectures.emplace_back(name, name);
  return joined({input_options(options),
                 {choice_option("architecture", options.extra["architecture"], architectures,
                                "A WaveNet of that size, or an LSTM (default: standard)"),
                  number_option("delay", options.delay,
                                "Samples by which the data lags its input (default: found)",
                                -(int64_t{1} << 40U), int64_t{1} << 40U),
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
