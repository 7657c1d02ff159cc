#include "tapegrad/nn/diffusion/diffusion_model.h"

#include <algorithm>
#include <utility>

#include "core/arithmetic.h"
#include "core/check.h"
#include "io/file.h"
#include "nn/diffusion/canvas.h"
#include "nn/diffusion/classes.h"
#include "nn/diffusion/config.h"
#include "nn/diffusion/spacing.h"
#include "nn/saved/model_files.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/nn/lora.h"
#include "tapegrad/nn/models/folded_unet.h"
#include "tapegrad/nn/models/unet2d.h"

namespace tapegrad {
namespace {

/// The share of samples that are trained with blank conditions, so that guidance works.
constexpr double blank_share = 0.1;
constexpr double least_weighed_spread = 0.3;

nn::Model components_of(const SavedModel& saved) {
  require(saved.task() == "image" || saved.settings.contains("pipeline"),
          "{}: its task is {}, and only models of images or audio make samples", saved.source,
          saved.task());
  SavedModel whole = saved;
  if (without_guide(saved).weights.size() < saved.weights.size()) {
    whole.settings.emplace("autoguide", saved.setting("model"));
  }
  return nn::Model(whole);
}

/// Indices into `levels`, for each of the items. The shift is that of Esser et al. 2024.
Tensor draw_levels(const Tensor& items, int64_t levels, double shift, Random& random) {
  const TensorOptions there = {.device = items.device()};
  if (shift == 1) return randint(0, levels, {items.size(0)}, random, there);
  const Tensor even = rand({items.size(0)}, random, there);
  const auto count = static_cast<double>(levels);
  return (even * (shift * count) / (1 + (even * (shift - 1)))).clamp(0, count - 1).to(int64);
}

Tensor predict(const nn::DenoisingNetwork& network, bool restores, const Tensor& noisy,
               const Tensor& timesteps, NamedTensors conditions) {
  if (!restores) return network.predict(noisy, timesteps, conditions);
  const Tensor picture = std::as_const(conditions)["picture"];
  conditions.erase("picture");
  const Tensor change =
      network.predict(picture.to(noisy.dtype()), zeros_like(timesteps), conditions);
  return picture + change.to(picture.dtype());
}

Tensor where_rows(const Tensor& rows, const Tensor& chosen, const Tensor& other) {
  Shape shape = Shape::filled(chosen.dim(), 1);
  shape[0] = rows.size(0);
  return where(rows.view(shape), chosen, other);
}

}  // namespace

DiffusionModel::DiffusionModel(nn::Model components, const PipelineConfig& config)
    : Model(std::move(components)),
      config_(resolved(config, network_->sizes())),
      schedule_(config.schedule) {
  const nn::NetworkSizes& sizes = network_->sizes();
  require(sizes.out_channels == sizes.in_channels ||
              (sizes.out_channels < sizes.in_channels && !conditioners_.empty()),
          "Pipeline: the network must predict its {} input channels, but out_channels is {}",
          sizes.in_channels, sizes.out_channels);
  for (nn::Space* space : all<nn::Space>()) {
    require(std::exchange(space_, space) == nullptr, "Pipeline: a model has at most one space");
    // The loss would be least with a space that maps everything to nothing.
    space->freeze();
  }
  require(!config_.restores || schedule_.objective() == Objective::sample,
          "Pipeline: a model that restores must have the objective sample, but has {}",
          schedule_.objective());
  require(dynamic_cast<const nn::FoldedUNet*>(network_) == nullptr ||
              (schedule_.objective() == Objective::velocity &&
               config_.schedule.beta_schedule == BetaSchedule::cosine &&
               config_.schedule.trained_betas.empty() && schedule_.levels().size() == 1000),
          "Pipeline: a UNet on patches (`patch`) needs the `objective` velocity, and the cosine "
          "schedule of 1000 steps");
  guide_ = dynamic_cast<const nn::DenoisingNetwork*>(this->components()["autoguide"]);
  if (config_.classes.empty()) return;
  classes_ =
      class_conditioner(config_.classes, sizes.num_class_embeds > std::ssize(config_.classes));
  conditioners_.push_back(classes_.get());
}

DiffusionModel::DiffusionModel(const SavedModel& saved)
    : DiffusionModel{components_of(saved), read_pipeline_config(saved)} {}

Device DiffusionModel::device() const {
  const std::vector<Tensor> all = parameters();
  return all.empty() ? cpu : all.front().device();
}

void DiffusionModel::to(Device device) {
  Model::to(device);
  schedule_.to(device);
}

Shape DiffusionModel::sample_shape() const {
  Shape shape = network_->sizes().sample_size;
  if (shape.size() == 2) shape = {config_.height, config_.width};
  shape.insert(0, network_->sizes().out_channels);
  return shape;
}

Shape DiffusionModel::padded_shape() const {
  Shape shape = network_->sizes().sample_size;
  for (int64_t& side : shape) side = round_up(side, network_->size_multiple());
  shape.insert(0, network_->sizes().out_channels);
  return shape;
}

std::pair<NamedTensors, NamedTensors> DiffusionModel::conditions(const NamedTensors& inputs,
                                                                 const Canvas& canvas) const {
  NamedTensors told;
  NamedTensors blanks;
  for (const nn::Conditioner* conditioner : conditioners_) {
    NamedTensors own = conditioner->encode(inputs);
    for (auto& [name, value] : own) {
      require(!told.contains(name), "Pipeline: two conditioners give \"{}\"", name);
      value = canvas.padded(value);
    }
    blanks.merge(conditioner->blank(own));
    told.merge(own);
  }
  return {told, blanks};
}

Tensor DiffusionModel::loss(const NamedTensors& batch, Random& random, Dtype precision) const {
  const Tensor& items = batch["images"];
  const Tensor clean = space_ != nullptr ? space_->encode(items) : items;
  const Canvas canvas(*this, {});
  const Tensor data = canvas.padded(clean);
  const Tensor levels = draw_levels(data, std::ssize(schedule_.levels()),
                                    training() ? config_.noise_shift : 1, random);
  const Corrupted seen = schedule_.corrupt(data, randn_like(data, random), levels);
  Tensor forgets;
  const auto answer = [&] {
    auto [told, blanks] = conditions(batch, canvas);
    if (!training()) blanks.clear();
    if (!blanks.empty() && !forgets.defined()) {
      forgets = rand({items.size(0)}, random, {.device = items.device()}) < blank_share;
    }
    for (const auto& [name, blank] : blanks) told[name] = where_rows(forgets, blank, told[name]);
    if (batch.contains("augmentation")) {
      Tensor& embedding = told["embedding"];
      embedding = embedding.defined() ? embedding + batch["augmentation"] : batch["augmentation"];
    }
    return predict(*network_, config_.restores, seen.noisy.to(precision), seen.timesteps, told);
  };
  Tensor target = seen.target;
  if (batch.contains("rehearsed")) {
    target =
        where_rows(batch["rehearsed"] > 0, nn::without_lora(answer).to(target.dtype()), target);
  }
  const Tensor prediction = answer();
  if (!config_.weighs_levels) return mse_loss(prediction, target);
  const Tensor errors = mean(square(prediction.to(float32) - target).flatten(1), {1});
  return mean(errors / square(schedule_.spreads(levels).to(float32).clamp(least_weighed_spread)));
}

Denoiser DiffusionModel::denoiser(const SampleOptions& options, int64_t offset,
                                  int64_t count) const {
  require(classes_ || options.label.empty(),
          "sample: this model has no classes, so it cannot make a \"{}\"",
          io::escaped(options.label));
  require((options.prompt.empty() && options.negative.empty()) ||
              std::ranges::any_of(conditioners_, &nn::Conditioner::takes_prompt),
          "sample: this model knows no tags, so it cannot follow {}; train it with `captions`",
          spelled(options.prompt.empty() ? "negative" : "prompt"));
  NamedTensors inputs;
  for (const auto& [name, x] : options.inputs) {
    require(!all<nn::Conditioner>().empty() || (classes_ && name == "labels"),
            "sample: this model has no conditioner to take the input \"{}\"", name);
    Shape rows = x.shape();
    rows[0] = count;
    inputs[name] = x.size(0) == 1 ? x.expand(rows) : x.narrow(0, offset, count);
  }
  for (const nn::Conditioner* conditioner : conditioners_) {
    inputs.merge(conditioner->inputs(options, options.first + offset, count));
  }
  for (auto& [name, x] : inputs) x = x.to(device());

  const Canvas canvas(*this, options);
  auto [told, blanks] = conditions(inputs, canvas);
  double guidance =
      options.guidance.value_or(guide_ != nullptr ? config_.autoguidance : config_.guidance);
  require(guidance == 1 || !blanks.empty() || guide_ != nullptr,
          "sample: guidance needs a guide, or a conditional model with a class for \"none\", so "
          "here it must be 1, but is {}",
          guidance);
  // Its effect adds up over the rounds.
  if (options.mask.defined() && guidance > 1) guidance = 1 + ((guidance - 1) / rounds_under_a_mask);
  // Below 1 the point is to weaken the conditions, and not the network.
  const bool uses_guide = guide_ != nullptr && (guidance > 1 || blanks.empty());
  blanks.insert(told.begin(), told.end());
  const auto given = [&](const auto* network, const NamedTensors& conditions) -> Denoiser {
    return [=, restores = config_.restores](const Tensor& x, const Tensor& t) {
      const auto on_window = [&](const Tensor& part, const NamedTensors& seen) {
        return predict(*network, restores, part, t, seen);
      };
      return canvas.predict(on_window, x, conditions);
    };
  };
  const Denoiser wanted = given(network_, told);
  const Denoiser weak = given(uses_guide ? guide_ : network_, blanks);
  if (options.negative.empty()) return guided(wanted, weak, guidance);

  require(guidance > 1, "sample: `negative` needs a `guidance` above 1, but that is {}", guidance);
  SampleOptions opposite = options;
  opposite.prompt = options.negative;
  for (const nn::Conditioner* conditioner : conditioners_) {
    if (!conditioner->takes_prompt()) continue;
    for (const auto& [name, x] : conditioner->inputs(opposite, options.first + offset, count)) {
      inputs[name] = x.to(device());
    }
  }
  const Denoiser unwanted = given(network_, conditions(inputs, canvas).first);
  if (!uses_guide) return guided(wanted, unwanted, guidance);
  // The guide hardly knows the tags, so the sample is steered as far from each of the two.
  return guided(wanted, guided(weak, unwanted, 0.5), (2 * guidance) - 1);
}

ModelSettings DiffusionModel::settings() const {
  ModelSettings settings = pipeline_settings(config_);
  settings.merge(configs());
  // diffusers draws noise of a UNet's sample_size, and pads nothing.
  if (Json unet = network_->json(); unet["_class_name"] == nn::UNet2dConfig::class_name) {
    settings["model"] = unet.set("sample_size", size_json(padded_shape().slice(1, 3))).dump(2);
  }
  return settings;
}

}  // namespace tapegrad
