#include "nn/diffusion/config.h"

#include "core/arithmetic.h"
#include "core/check.h"
#include "tapegrad/nn/models/dit.h"

namespace tapegrad {
namespace {

constexpr int64_t max_side = 1 << 20;
constexpr int64_t max_classes = 1 << 20;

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
  json.read("autoguidance", config.autoguidance);
  json.read("noise_shift", config.noise_shift);
  json.read("weighs_levels", config.weighs_levels);
  json.read("restores", config.restores);
  json.read("steps", config.sampler.steps);
  json.read("eta", config.sampler.eta);
  if (json.has("sampler")) config.sampler.sampler = read_sampler(json["sampler"]);
  json.reject_unknown_keys();
}

bool is_dit(const Json& config) {
  return config.get("_class_name", Json()) == nn::DiTConfig::class_name;
}

}  // namespace

nn::NetworkSizes::NetworkSizes(const Json& config)
    : in_channels(config.get<int64_t>("in_channels", 1)),
      out_channels(config.get("out_channels", in_channels)),
      num_class_embeds(config.get<std::optional<int64_t>>("num_class_embeds", {}).value_or(0)) {
  if (is_dit(config)) {
    const auto classes = config.get<int64_t>("num_embeds_ada_norm", 0);
    ends_with_none = classes > 0;
    num_class_embeds = ends_with_none ? classes + 1 : 0;
    if (out_channels == 2 * in_channels) out_channels = in_channels;
  }
  const Json size = config.get("sample_size", Json());
  if (size.is_null()) return;
  if (size.is_list() && size.items().size() > 3) size.reject("at most three sizes");
  sample_size = size.is_list() ? Shape(size.as<std::vector<int64_t>>())
                               : Shape::filled(2, size.as<int64_t>());
}

StateDict nn::DenoisingNetwork::relabelled(StateDict weights, const std::vector<int64_t>& labels,
                                           int64_t none) const {
  bool are_same = labels.empty() == (none == 0);
  for (int64_t i = 0; i < std::ssize(labels); ++i) are_same &= labels[i] == i;
  require(are_same, "its classes are others, which takes a network that overrides relabelled()");
  return weights;
}

Json size_json(const Shape& size) {
  if (size.size() == 2 && size[0] == size[1]) return size[0];
  return std::vector(size.begin(), size.end());
}

Json fitted_to_data(Json config, const Shape& shape, int64_t classes, int64_t input_channels) {
  Shape size = shape.slice(1, 3);
  int64_t outputs = shape[0];
  if (is_dit(config)) {
    const nn::DiTConfig dit = nn::DiTConfig::from_json(config.dump(), config.source());
    for (int64_t& side : size) side = round_up(side, dit.patch_size);
    if (dit.out_channels == 2 * dit.in_channels) outputs *= 2;
    config.set("num_embeds_ada_norm", classes);
  }
  config.set("in_channels", shape[0] + input_channels).set("out_channels", outputs);
  config.set("sample_size", size_json(size));
  if (!is_dit(config)) config.set("num_class_embeds", classes == 0 ? Json() : Json(classes + 1));
  return config;
}

PipelineConfig resolved(PipelineConfig config, const nn::NetworkSizes& network) {
  const Shape& size = network.sample_size;
  require(!size.empty(), "Pipeline: the network's config must have a sample_size");
  for (const int64_t side : size) {
    require(side >= 1 && side <= max_side, "Pipeline: sample_size must be from 1 to {}, but is {}",
            max_side, size);
  }
  require(config.noise_shift > 0, "Pipeline: noise_shift must be above 0, but is {}",
          config.noise_shift);
  const Shape whole = size.size() == 2 ? size : Shape{0, 0};
  if (config.height == 0) config.height = whole[0];
  if (config.width == 0) config.width = whole[1];
  require(config.height >= 0 && config.height <= whole[0] && config.width >= 0 &&
              config.width <= whole[1],
          "Pipeline: samples of {} do not fit within the network's sample_size {}",
          Shape{config.height, config.width}, size);

  const int64_t labels = network.num_class_embeds;
  require(labels <= max_classes, "Pipeline: there may be {} classes, but the network has {}",
          max_classes, labels);
  if (config.classes.empty()) {
    const int64_t classes = network.ends_with_none ? labels - 1 : labels;
    for (int64_t i = 0; i < classes; ++i) config.classes.push_back(std::to_string(i));
  }
  require(std::ssize(config.classes) <= labels,
          "Pipeline: there are {} class names, but the network has {} classes",
          config.classes.size(), labels);
  return config;
}

PipelineConfig read_pipeline_config(const SavedModel& saved) {
  PipelineConfig config =
      read_scheduler_json(saved.setting("scheduler"), saved.source + ": scheduler_config.json");
  const Sampler of_scheduler = config.sampler.sampler;
  if (saved.settings.contains("pipeline")) {
    read_pipeline(Json::parse(saved.setting("pipeline"), saved.source), config);
  }
  if (!has_own_sampler(saved.settings)) config.sampler.sampler = of_scheduler;
  return config;
}

ModelSettings pipeline_settings(const PipelineConfig& config) {
  Json pipeline = Json::object({{"height", config.height},
                                {"width", config.width},
                                {"classes", config.classes},
                                {"guidance", config.guidance},
                                {"sampler", to_string(config.sampler.sampler)},
                                {"steps", config.sampler.steps},
                                {"eta", config.sampler.eta}});
  // Left out at their defaults, as in the runs that were saved without them.
  if (config.autoguidance != 1) pipeline.set("autoguidance", config.autoguidance);
  if (config.noise_shift != 1) pipeline.set("noise_shift", config.noise_shift);
  if (config.weighs_levels) pipeline.set("weighs_levels", true);
  if (config.restores) pipeline.set("restores", true);
  return {{"scheduler", scheduler_json(config)}, {"pipeline", pipeline.dump()}};
}

}  // namespace tapegrad
