#include "nn/diffusion/config.h"

#include <utility>

#include "core/arithmetic.h"
#include "core/check.h"
#include "nn/diffusion/scheduler_json.h"
#include "tapegrad/io/json.h"

namespace tapegrad {
namespace {

using io::Json;

constexpr int64_t max_side = 1 << 20;
constexpr int64_t max_classes = 1 << 20;

Shape sample_size(const nn::UNet2dConfig& unet) {
  const Shape& size = unet.sample_size;
  require(!size.empty(), "Pipeline: the UNet's config must have a sample_size");
  for (const int64_t side : size) {
    require(side >= 1 && side <= max_side, "Pipeline: sample_size must be from 1 to {}, but is {}",
            max_side, size);
  }
  return {size[0], size[size.size() - 1]};
}

Sampler read_sampler(const Json& name) {
  for (const Sampler sampler :
       {Sampler::ddpm, Sampler::ddim, Sampler::euler, Sampler::heun, Sampler::dpmpp_2m}) {
    if (name.as<std::string>() == to_string(sampler)) return sampler;
  }
  name.reject("the name of a sampler");
}

void read_pipeline(const Json& json, PipelineConfig& config) {
  json.read("height", config.height);
  json.read("width", config.width);
  json.read("classes", config.classes);
  json.read("guidance", config.guidance);
  json.read("steps", config.sampler.steps);
  json.read("eta", config.sampler.eta);
  if (json.has("sampler")) config.sampler.sampler = read_sampler(json["sampler"]);
  json.reject_unknown_keys();
}

}  // namespace

Shape padded_size(const nn::UNet2dConfig& unet) {
  const Shape size = sample_size(unet);
  return {round_up(size[0], unet.size_multiple()), round_up(size[1], unet.size_multiple())};
}

DiffusionSettings resolved(DiffusionSettings settings) {
  auto& [unet, config] = settings;
  unet = unet.resolved();
  require(unet.out_channels == unet.in_channels,
          "Pipeline: the UNet must predict its {} input channels, but out_channels is {}",
          unet.in_channels, *unet.out_channels);

  const Shape size = sample_size(unet);
  if (config.height == 0) config.height = size[0];
  if (config.width == 0) config.width = size[1];
  require(
      config.height > 0 && config.height <= size[0] && config.width > 0 && config.width <= size[1],
      "Pipeline: samples of {} do not fit within the UNet's sample_size {}",
      Shape{config.height, config.width}, size);

  const int64_t embeddings = unet.num_class_embeds.value_or(0);
  require(embeddings <= max_classes, "Pipeline: there may be {} classes, but the UNet has {}",
          max_classes, embeddings);
  if (config.classes.empty()) {
    for (int64_t i = 0; i < embeddings; ++i) config.classes.push_back(std::to_string(i));
  }
  require(std::ssize(config.classes) <= embeddings,
          "Pipeline: there are {} class names, but the UNet has {} classes", config.classes.size(),
          embeddings);
  return settings;
}

DiffusionSettings read_diffusion_settings(const ModelSettings& settings,
                                          const std::string& source) {
  const SavedModel saved = {.settings = settings, .source = source};
  require(saved.task() == "image" || settings.contains("pipeline"),
          "{}: this is a {}, and only models of images or audio make samples", source,
          saved.task());
  DiffusionSettings result = {
      nn::UNet2dConfig::from_json(saved.setting("model"), source),
      read_scheduler_json(saved.setting("scheduler"), source + ": scheduler_config.json")};
  const Sampler of_scheduler = result.pipeline.sampler.sampler;
  if (settings.contains("pipeline")) {
    read_pipeline(Json::parse(saved.setting("pipeline"), source), result.pipeline);
  }
  if (!has_own_sampler(settings)) result.pipeline.sampler.sampler = of_scheduler;
  return resolved(std::move(result));
}

ModelSettings to_model_settings(const DiffusionSettings& settings) {
  const PipelineConfig& config = settings.pipeline;
  const Json pipeline = Json::object({{"height", config.height},
                                      {"width", config.width},
                                      {"classes", config.classes},
                                      {"guidance", config.guidance},
                                      {"sampler", to_string(config.sampler.sampler)},
                                      {"steps", config.sampler.steps},
                                      {"eta", config.sampler.eta}});
  return {{"model", settings.unet.to_json()},
          {"scheduler", scheduler_json(config)},
          {"pipeline", pipeline.dump()}};
}

}  // namespace tapegrad
