#include "train/tasks/network_choice.h"

#include "core/check.h"
#include "nn/diffusion/config.h"
#include "tapegrad/nn/models/dit.h"
#include "tapegrad/nn/models/folded_unet.h"
#include "tapegrad/nn/models/unet2d.h"

namespace tapegrad::train {

nn::UNet2dConfig default_unet(int64_t pixels, const std::array<int64_t, 3>& widths) {
  const int64_t deep = std::max<int64_t>(widths[2], 128);
  const std::array<int64_t, 7> all = {widths[0], widths[1], widths[2], deep, deep, 256, 256};
  // Levels are added until the last is small enough for its attention to see the whole picture.
  size_t levels = 2;
  while (levels < all.size() && pixels >> (2 * (levels - 1)) > 100) ++levels;
  return {.block_out_channels = {all.begin(), all.begin() + levels},
          .layers_per_block = 1,
          .down_block_types = std::vector<std::string>(levels, "DownBlock2D"),
          .norm_num_groups = 8,
          .attention_head_dim = 32};
}

Option objective_option(TrainOptions& options) {
  using enum Objective;
  return choice_option(
      "objective", options.objective,
      {{"velocity", velocity}, {"noise", noise}, {"sample", sample}, {"flow", flow}},
      "What the model predicts (default: velocity, or sample for small drawn art)");
}

std::vector<Option> diffusion_options(TrainOptions& options) {
  return {objective_option(options),
          switch_option(
              "conditional", options.conditional,
              "Learn classes, from the data file, a metadata table or the sub-folders' names"),
          text_option("label_pattern", "REGEX", options.label_pattern,
                      "Take each class from the first group in the file's name"),
          array_options(options.array).back(),
          size_option("size", options.width, options.height,
                      "Convert to this, or to NxN (default: as suits the data)"),
          number_option("channels", options.channels,
                        "Channels of the images or clips (default: the data's)", 1, 4)};
}

PipelineConfig new_pipeline(Objective objective) {
  PipelineConfig config = {.schedule = {.objective = objective}, .sampler = {.clip_sample = true}};
  // Near pure noise, an error in the predicted noise is a far larger one in the data: 20,000 times
  // on the cosine schedule and 157 times on the linear one. DDPM clips what remains of it.
  if (objective == Objective::noise) {
    config.schedule.beta_schedule = BetaSchedule::linear;
    config.sampler.sampler = Sampler::ddpm;
  }
  return config;
}

NetworkChoice::NetworkChoice(const TaskSetup& setup) : setup_(setup) {
  const TrainOptions& options = setup.options;
  labels = {.enabled = options.conditional,
            .pattern = options.label_pattern,
            .column = options.array.labels};
  if (!setup.base.empty()) {
    const SavedModel base = {.settings = setup.base};
    base_network_ = Json::parse(base.setting("model"), base.source);
    const nn::NetworkSizes sizes(network(default_unet(0)));
    base_pipeline_ = resolved(read_pipeline_config(base), sizes);
    channels = sizes.out_channels;
    height = base_pipeline_->height;
    width = base_pipeline_->width;
  }
  if (setup.held_out && base_pipeline_) {
    labels.classes = base_pipeline_->classes;
    labels.enabled = !labels.classes.empty() && !setup.base.contains("unlabelled");
    const auto as_trained = [&](const char* setting, std::string& value) {
      if (!value.empty() || !setup.base.contains(setting)) return;
      value = Json::parse(setup.base.at(setting), setting).as<std::string>();
    };
    as_trained("label_pattern", labels.pattern);
    as_trained("labels", labels.column);
    return;
  }
  if (!options.model.empty()) take_model_file(options.model);
  if (options.channels != 0) channels = options.channels;
  if (options.height != 0) height = options.height;
  if (options.width != 0) width = options.width;
  is_width_chosen |= options.width != 0;
}

void NetworkChoice::take_model_file(const std::string& path) {
  changes_ = Json::read(path);
  for (const char* of_waves : {"DiffWave", "Codec", "SpectralVocoder", "SpectralCodec"}) {
    if (changes_.get("_class_name", Json()) == of_waves)
      changes_["_class_name"].reject("a network for pictures, such as UNet2DModel");
  }
  // The data is not open yet, so the file is checked against the deepest of the default UNets.
  const Json config = network(default_unet(int64_t{1} << 20));
  const auto sets = [&](const char* key) {
    return changes_.has(key) || (changes_.has("_class_name") && config.has(key));
  };
  const nn::NetworkSizes sizes(config);
  const bool sets_channels = sets("in_channels") || sets("out_channels");
  require(
      sizes.out_channels == sizes.in_channels || !sets_channels || !setup_.options.input.empty(),
      "{}: out_channels must equal in_channels, {}, but is {}", changes_.source(),
      sizes.in_channels, sizes.out_channels);
  require(!sets("num_class_embeds") || sizes.num_class_embeds == 0 || labels.enabled,
          "{}: num_class_embeds makes this model conditional; add `conditional`",
          changes_.source());
  if (sets_channels) channels = sizes.out_channels;
  if (sets("sample_size") && sizes.sample_size.size() == 2) {
    height = sizes.sample_size[0];
    width = sizes.sample_size[1];
    is_width_chosen = true;
  }
}

Json NetworkChoice::network(const nn::UNet2dConfig& unet) const {
  Json config = changes_.has("_class_name") ? changes_
                : base_network_             ? *base_network_
                                            : Json::parse(unet.to_json(), "UNet2d");
  if (config["_class_name"] != nn::UNet2dConfig::class_name) {
    for (const auto& [key, value] : changes_.members()) config.set(key, value);
    if (config["_class_name"] != nn::DiTConfig::class_name) return config;
    // With diffusers' defaults for the keys that are left out.
    const std::string& source = changes_.members().empty() ? config.source() : changes_.source();
    return Json::parse(nn::DiTConfig::from_json(config.dump(), source).to_json(), source);
  }
  // A UNet's other keys follow those that are changed.
  const auto base = nn::UNet2dConfig::from_json(config.dump(), config.source());
  return Json::parse(base.with_json(changes_.dump(), changes_.source()).to_json(), config.source());
}

DiffusionModel NetworkChoice::model(nn::Model parts, const Shape& shape,
                                    const std::vector<std::string>& classes,
                                    const ModelDefaults& defaults) const {
  Json config = network(defaults.unet.value_or(default_unet(shape[1] * shape[2])));
  const std::optional<Objective>& objective = setup_.options.objective;
  PipelineConfig pipeline = new_pipeline(objective.value_or(defaults.objective));
  if (pipeline.schedule.objective != Objective::noise) pipeline.sampler.sampler = defaults.sampler;
  if (defaults.steps) pipeline.sampler.steps = *defaults.steps;
  pipeline.noise_shift = defaults.noise_shift;
  pipeline.weighs_levels = pipeline.schedule.objective == Objective::sample;
  if (defaults.restores) {
    pipeline.restores = true;
    pipeline.weighs_levels = false;
    pipeline.sampler.steps = 1;
  }
  if (base_pipeline_ && base_pipeline_->restores == defaults.restores &&
      (!objective || *objective == base_pipeline_->schedule.objective)) {
    pipeline = *base_pipeline_;
  }
  if (setup_.starts_a_run()) pipeline.autoguidance = defaults.autoguidance;
  // An input settles the shapes, and more steps only drown its lines in speckle.
  if (setup_.starts_a_run() && defaults.input_channels > 0 &&
      pipeline.schedule.objective != Objective::noise) {
    pipeline.sampler.sampler = Sampler::ddpm;
    pipeline.sampler.steps = 6;
  }
  require(setup_.options.extra_or<int64_t>("patch", 0) != 1 ||
              config["_class_name"] != nn::FoldedUNet::class_name,
          "train: `patch` is 1, but this model folds pixels into patches, and its weights fit no "
          "other");
  if (defaults.patch > 1) {
    const Json name = config["_class_name"];
    require((name == nn::UNet2dConfig::class_name || name == nn::FoldedUNet::class_name) &&
                pipeline.schedule.objective == Objective::velocity,
            "train: `patch` is for a UNet whose `objective` is velocity");
    config.set("_class_name", nn::FoldedUNet::class_name).set("patch_size", defaults.patch);
  }
  if (!setup_.held_out) {
    pipeline.sampler.timestep_spacing = Spacing::trailing;
    pipeline.height = shape[1];
    pipeline.width = shape[2];
    std::vector<std::string> all = classes;
    // Adapters add to what their source can do.
    if (setup_.options.lora && base_pipeline_) {
      std::ranges::copy_if(base_pipeline_->classes, std::back_inserter(all), [&](const auto& name) {
        return std::ranges::count(classes, name) == 0;
      });
    }
    const bool has_tags = !defaults.vocabulary.tags().empty();
    if (pipeline.classes != all || (has_tags && setup_.starts_a_run())) {
      pipeline.guidance = all.empty() && !has_tags ? 1 : defaults.guidance;
    }
    pipeline.classes = all;
    config = fitted_to_data(config, shape, std::ssize(all), defaults.input_channels);
  }
  const auto* added = dynamic_cast<const nn::DenoisingNetwork*>(&parts.add("model", config));
  if (added != nullptr && !defaults.vocabulary.tags().empty()) {
    require(added->embedding_width() > 0,
            "train: `captions` needs a network with an embedding_width()");
    parts.add("tags", nn::Tags(defaults.vocabulary, added->embedding_width()));
  }
  // The library's own networks have checked their keys from their text.
  const Json name = config["_class_name"];
  if (name != nn::UNet2dConfig::class_name && name != nn::DiTConfig::class_name)
    config.reject_unknown_keys();
  return DiffusionModel(std::move(parts), pipeline);
}

}  // namespace tapegrad::train
