// All that is known about earlier formats. Each step takes one version to the next.

#include "core/check.h"
#include "io/file.h"
#include "nn/saved/model_files.h"
#include "tapegrad/io/json.h"
#include "tapegrad/nn/models/unet2d.h"

namespace tapegrad {
namespace {

/// Format 1 has one component and one optimiser, which lie where format 2 has the main ones. But
/// the class of a diffusion model's parts followed from its task, and is now in their configs.
void from_version_1(const std::string& path, ModelSettings& settings) {
  if (!settings.contains("scheduler")) return;
  const auto name_class = [&](const char* component, const char* class_name) {
    if (!settings.contains(component)) return;
    Json config = Json::parse(settings[component], path);
    if (!config.is_object() || config.has("_class_name")) return;
    settings[component] = config.set("_class_name", class_name).dump(2);
  };
  if (settings.contains("pipeline")) name_class("audio", "Spectrograms");
  if (settings.contains("pipeline") || settings["task"] == "image") {
    name_class("model", nn::UNet2dConfig::class_name);
  }
}

}  // namespace

void check_format_version(const std::string& path, int64_t version) {
  require(version <= format_version,
          "{}: its format_version is {}, but this release reads only up to {}; it takes a newer "
          "tapegrad",
          io::escaped(path), version, format_version);
  require(version >= 1, "{}: it is damaged: there is no format_version {}", io::escaped(path),
          version);
}

ModelSettings migrated(const std::string& path, int64_t version, ModelSettings settings) {
  check_format_version(path, version);
  if (version < 2) from_version_1(path, settings);
  return settings;
}

}  // namespace tapegrad
