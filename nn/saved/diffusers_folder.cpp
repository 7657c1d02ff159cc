// Diffusers pipeline folders. Every file has a fixed name: nothing in the index is taken as a path.

#include <algorithm>
#include <array>
#include <filesystem>
#include <string_view>
#include <utility>

#include "core/check.h"
#include "io/file.h"
#include "io/folder.h"
#include "nn/diffusion/config.h"
#include "nn/saved/model_files.h"
#include "tapegrad/nn/diffusion/diffusion_model.h"
#include "tapegrad/nn/diffusion/pixels.h"
#include "tapegrad/nn/lora.h"
#include "tapegrad/nn/models/dit.h"
#include "tapegrad/nn/models/folded_unet.h"
#include "tapegrad/nn/models/unet2d.h"

namespace tapegrad {
namespace {

/// Holds the settings that diffusers has no place for.
constexpr const char* sidecar_name = "/tapegrad.json";
/// And the weights of the components that it has no place for.
constexpr const char* sidecar_weights = "/tapegrad.safetensors";
constexpr const char* weights_stem = "/diffusion_pytorch_model";

/// Where diffusers keeps a kind of network.
struct NetworkPlace {
  std::string class_name;
  std::string component;
  std::string pipeline;
};

std::vector<NetworkPlace> network_places() {
  return {{nn::UNet2dConfig::class_name, "unet", "DDPMPipeline"},
          {nn::DiTConfig::class_name, "transformer", "DiTPipeline"}};
}

/// The network that an index lists. A pipeline of one's own may have either class in either folder.
NetworkPlace indexed_network(const Json& index) {
  const std::vector<NetworkPlace> places = network_places();
  std::optional<NetworkPlace> network;
  for (const auto& [name, value] : index.members()) {
    if (!value.is_list() || value.items().empty() || value.items().back().is_null()) continue;
    if (name == "scheduler") continue;
    if (network || std::ranges::count(places, name, &NetworkPlace::component) == 0) {
      value.reject("absent, as only a UNet or a DiT and a scheduler can be run");
    }
    for (const NetworkPlace& place : places) {
      if (value.items().back() == place.class_name) network = place;
    }
    if (!network) value.reject("a UNet2DModel or a DiTTransformer2DModel");
    network->component = name;
  }
  return network.value_or(places.front());
}

/// A network and a scheduler that were saved one by one have no index.
NetworkPlace network_of(const std::string& folder) {
  const std::string index = folder + "/model_index.json";
  if (io::exists(index)) return indexed_network(Json::read(index));
  return network_places()[io::is_folder(folder + "/transformer") ? 1 : 0];
}

/// The first pipelines kept all their files in one folder.
std::string component_folder(const std::string& folder, const std::string& name) {
  return io::is_folder(folder + "/" + name) ? folder + "/" + name : folder;
}

std::string weights_path(const std::string& folder) {
  for (const char* variant : {"", ".fp16", ".bf16"}) {
    std::string path = folder + weights_stem + variant + ".safetensors";
    if (io::exists(path)) return path;
  }
  fail(
      "{}{}.safetensors is missing. Pickled (.bin) and sharded weights are not read: load them in "
      "diffusers, and call save_pretrained",
      io::escaped(folder), weights_stem);
}

std::string modern_name(std::string name) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 4> renamed = {
      {{".query.", ".to_q."},
       {".key.", ".to_k."},
       {".value.", ".to_v."},
       {".proj_attn.", ".to_out.0."}}};
  for (const auto& [old_name, new_name] : renamed) {
    const size_t at = name.find(old_name);
    if (at != std::string::npos) name.replace(at, old_name.size(), new_name);
  }
  return name;
}

void read_sidecar(const std::string& path, ModelSettings& settings) {
  const Json sidecar = Json::read(path);
  const auto version = sidecar.get<int64_t>("format_version");
  check_format_version(path, version);
  settings["task"] = sidecar.get<std::string>("task");
  for (const auto& [name, value] : sidecar["settings"].members()) {
    settings.emplace(name, value.dump());
  }
  settings = migrated(path, version, settings);
}

Json sidecar_of(const SavedModel& model) {
  Json own = Json::object();
  for (const auto& [name, value] : model.settings) {
    if (name == "task" || name == "model" || name == "scheduler") continue;
    own.set(name, Json::parse(value, model.source));
  }
  return Json::object(
      {{"format_version", format_version}, {"task", model.task()}, {"settings", own}});
}

void warn_of_differences(const DiffusionModel& model, const std::string& pipeline) {
  const PipelineConfig& config = model.config();
  for (const auto& [name, component] : model.components()) {
    if (name == "audio") {
      warn(text("this model makes spectrograms, which {} returns as pictures and not as sound",
                pipeline));
    } else if (const auto* pixels = dynamic_cast<const nn::Pixels*>(component)) {
      warn(text("{} gives pictures as the sampler leaves them: not cleaned{}", pipeline,
                pixels->has_alpha() ? ", and with their colours multiplied by alpha" : ""));
    } else if (name == "autoguide") {
      warn(text("{} samples without this model's guide, as `guidance` 1 does", pipeline));
    } else if (name != "model") {
      warn(text("{} leaves out this model's \"{}\"", pipeline, io::escaped(name)));
    }
  }
  if (pipeline == "DiTPipeline") {
    warn(text(
        "DiTPipeline needs an autoencoder, and this model has none: load the subfolder "
        "\"transformer\", and sample it with a loop of your own. The class label for none is {}",
        model.network().json().get<int64_t>("num_embeds_ada_norm")));
  } else if (!config.classes.empty()) {
    warn(
        "this model is conditional, and DDPMPipeline passes no class labels: sample it with a loop "
        "of your own that gives the UNet class_labels (tapegrad.json has the class names)");
  }
  if (model.sample_shape() != model.padded_shape()) {
    warn(text("diffusers makes padded samples: keep the top left {}x{} pixels", config.width,
              config.height));
  }
  if (config.schedule.objective == Objective::flow) {
    warn("this is a flow model: diffusers samples it rightly only with a flow-matching scheduler");
  }
}

}  // namespace

std::vector<std::string> diffusers_files(const std::string& folder) {
  std::vector files = {folder + "/model_index.json", folder + sidecar_name,
                       folder + sidecar_weights, folder + "/scheduler/scheduler_config.json"};
  for (const NetworkPlace& place : network_places()) {
    const std::string own = folder + "/" + place.component;
    files.insert(files.end(), {own + "/config.json", own + weights_stem + ".safetensors"});
  }
  return files;
}

SavedModel read_diffusers_folder(const std::string& folder) {
  const NetworkPlace place = network_of(folder);
  const std::string network = component_folder(folder, place.component);
  const std::string scheduler = component_folder(folder, "scheduler") + "/scheduler_config.json";
  require(io::exists(scheduler),
          "{}: there is no scheduler_config.json, which says what the network predicts; call the "
          "scheduler's save_pretrained on this folder too",
          io::escaped(folder));
  Json config = Json::read(network + "/config.json");
  if (!config.has("_class_name")) config.set("_class_name", place.class_name);
  SavedModel model = {.source = io::escaped(folder)};
  model.settings = {{"task", "image"},
                    {"model", config.dump(2)},
                    {"scheduler", io::read_file(scheduler, io::max_json_file_bytes)}};
  if (io::exists(folder + sidecar_name)) read_sidecar(folder + sidecar_name, model.settings);
  warn_of_unapplied_options(model.settings, read_pipeline_config(model), io::escaped(scheduler));

  for (const auto& [name, weight] : read_weights(weights_path(network)).weights) {
    model.weights.emplace(modern_name(name), weight);
  }
  if (io::exists(folder + sidecar_weights)) {
    model.weights.merge(read_weights(folder + sidecar_weights).weights);
  }
  return model;
}

void SavedModel::save_diffusers(const std::string& folder) const {
  require(settings.contains("pipeline") || task() == "image",
          "{}: diffusers has no pipeline for a {}; export it as safetensors", source, task());
  require(!io::exists(folder + "/" + checkpoint_name),
          "{} holds a run, whose checkpoint would hide the export; choose another folder",
          io::escaped(folder));
  DiffusionModel model(*this);
  nn::merge_lora(model.get());
  const auto network = model.network().json().get<std::string>("_class_name");
  require(network != nn::FoldedUNet::class_name,
          "{}: diffusers has no UNet that folds pixels into patches; export this one as "
          "safetensors, or train with {}",
          source, settings.contains("audio") ? text("`one_shots` no") : text("`patch` 1"));
  const std::vector<NetworkPlace> places = network_places();
  const auto place = std::ranges::find(places, network, &NetworkPlace::class_name);
  require(place != places.end(), "{}: diffusers has no pipeline for a {}; export it as safetensors",
          source, network);
  const bool is_dit = network == nn::DiTConfig::class_name;
  const Shape size = model.padded_shape().slice(1, 3);
  require(!is_dit || size[0] == size[1],
          "{}: diffusers' DiT takes only squares, but this one's samples are {}x{}; export it as "
          "safetensors",
          source, size[1], size[0]);
  warn_of_differences(model, place->pipeline);
  StateDict others = model.state_dict();
  std::erase_if(others,
                [](const auto& entry) { return nn::split_name(entry.first).first == "model"; });
  const std::string own = folder + "/" + place->component;
  io::make_folders(folder);
  io::make_folders(own);
  io::make_folders(folder + "/scheduler");
  write_weights(own + weights_stem + ".safetensors", model.network().state_dict(), {});
  std::filesystem::remove(folder + sidecar_weights);
  if (!others.empty()) write_weights(folder + sidecar_weights, others, {});
  io::write_file(own + "/config.json", setting("model"));
  io::write_file(folder + "/scheduler/scheduler_config.json", setting("scheduler"));
  sidecar_of(*this).write(folder + sidecar_name);
  Json index =
      Json::object({{"_class_name", place->pipeline},
                    {"_diffusers_version", diffusers_version},
                    {"scheduler", Json::list({"diffusers", scheduler_class(setting("scheduler"))})},
                    {place->component, Json::list({"diffusers", network})}});
  if (is_dit) index.set("vae", Json::list({Json(), Json()}));
  index.write(folder + "/model_index.json");
}

}  // namespace tapegrad
