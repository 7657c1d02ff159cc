#include "train/tasks/picture_defaults.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/arithmetic.h"
#include "core/check.h"
#include "io/file.h"
#include "tapegrad/autograd/ops/arithmetic.h"
#include "tapegrad/nn/diffusion/input_picture.h"
#include "tapegrad/nn/models/folded_unet.h"
#include "train/loop/plan.h"

namespace tapegrad::train {
namespace {

/// What suits a run that sees at least so many pictures.
struct Scale {
  double pictures = 0;
  std::array<int64_t, 3> widths = {};
  int64_t batch_size = 0;
};

constexpr std::array<Scale, 3> scales = {
    {{0, {32, 64, 64}, 16}, {100'000, {48, 64, 96}, 32}, {3'000'000, {64, 128, 192}, 64}}};

int64_t default_steps(int64_t count) { return std::clamp<int64_t>(4 * count, 2000, 5000); }

/// By a nominal speed, so that the choice does not depend on the clock. `places` are the pixels or
/// patches of a picture.
const Scale& scale_of(const TrainOptions& options, int64_t count, int64_t places) {
  auto seen = static_cast<double>(options.steps.value_or(default_steps(count))) *
              static_cast<double>(options.batch_size.value_or(32));
  if (const std::optional<double> work = core_minutes_of(options)) {
    constexpr double places_a_core_minute = 7.5e6;
    seen = *work * places_a_core_minute / static_cast<double>(places);
  }
  // With few pictures, more would only learn them by heart sooner.
  seen = std::min(seen, 300 * static_cast<double>(count));
  return *std::ranges::find_if(scales.rbegin(), scales.rend(),
                               [&](const Scale& scale) { return seen >= scale.pictures; });
}

int64_t patch_of(const DiffusionModel& model) {
  const auto* folded = dynamic_cast<const nn::FoldedUNet*>(&model.network());
  return folded != nullptr ? folded->patch_size() : 1;
}

}  // namespace

ModelDefaults picture_defaults(const TaskSetup& setup, const PictureData& data) {
  const ImageDataset& images = *data.images;
  const bool pixels = data.pixels.has_value();
  const TrainOptions& options = setup.options;
  const int64_t area = images.height() * images.width();
  const bool is_free = setup.base.empty() && options.model.empty();
  const bool folds = is_free && !data.restores && area > int64_t{32} * 32 &&
                     options.objective.value_or(Objective::velocity) == Objective::velocity;
  const auto suitable = static_cast<int64_t>(std::clamp(std::ceil(std::sqrt(area) / 40), 2.0, 4.0));
  ModelDefaults defaults = {.guidance = 1.5,
                            .patch = options.extra_or<int64_t>("patch", folds ? suitable : 1),
                            .sampler = pixels ? Sampler::euler : Sampler::dpmpp_2m,
                            .noise_shift = pixels || folds ? 1.7 : 1,
                            .autoguidance = 2,
                            .input_channels = data.restores ? 0 : images.input_channels(),
                            .restores = data.restores,
                            .vocabulary = data.vocabulary};
  if (pixels) defaults.autoguidance = defaults.patch > 1 ? 4 : 2.6;
  const bool has_tags = !data.vocabulary.tags().empty();
  if (!images.classes().empty() || has_tags) defaults.autoguidance = pixels ? 2 : 1.5;
  if (images.input_channels() > 0 || options.lora) defaults.autoguidance = 1.5;
  if (data.restores) {
    defaults.objective = Objective::sample;
    defaults.guidance = defaults.autoguidance = 1;
  }
  if (!is_free) return defaults;

  if (pixels && defaults.patch == 1) defaults.objective = Objective::sample;
  const int64_t places = ceil_div(area, defaults.patch * defaults.patch);
  std::array widths = scale_of(options, images.size(), places).widths;
  for (int64_t& width : widths) width = std::max(width, 16 * defaults.patch);
  // Restoring needs only a pixel's surroundings.
  defaults.unet = default_unet(data.restores ? std::min<int64_t>(places, 1024) : places, widths);
  defaults.unet->add_attention = !data.restores;
  return defaults;
}

Recipe picture_recipe(Recipe recipe, const TrainOptions& options, const DiffusionModel& model,
                      int64_t count) {
  const Shape shape = model.padded_shape();
  const int64_t places = shape.numel() / shape[0] / patch_of(model) / patch_of(model);
  recipe.steps = options.lora ? 1000 : default_steps(count);
  recipe.batch_size = std::clamp(static_cast<int64_t>(std::bit_floor<uint64_t>(65536 / places)),
                                 int64_t{4}, scale_of(options, count, places).batch_size);
  recipe.prefers_muon = true;
  if (options.optimizer != "adamw") recipe.lr *= 3;
  recipe.graph = true;
  return recipe;
}

void start_quietly(const nn::DenoisingNetwork& network) {
  if (dynamic_cast<const nn::UNet2d*>(&network) == nullptr &&
      dynamic_cast<const nn::FoldedUNet*>(&network) == nullptr) {
    return;
  }
  constexpr std::array<std::pair<const char*, double>, 4> factors = {
      {{"conv_out.", 0}, {".conv2.", 0.05}, {".to_out.", 0.05}, {"class_embedding.", 0.3}}};
  for (const auto& [name, weight] : network.state_dict()) {
    for (const auto& [part, factor] : factors) {
      if (name.find(part) != std::string::npos) weight.detach().copy_(weight.detach() * factor);
    }
  }
}

std::vector<std::string> describe_choices(const DiffusionModel& model) {
  std::vector<std::string> lines;
  if (const auto* pixels = dynamic_cast<const nn::Pixels*>(model.space())) {
    const nn::PixelsConfig& config = pixels->config();
    if (!config.palette.empty()) {
      lines.push_back(text("samples: each takes {} colours, from a palette of {}",
                           config.colours > 0 ? text("at most {}", config.colours) : "its",
                           config.palette.size() / 8));
    } else if (config.grain) {
      lines.emplace_back("samples: this is flat art, so they are cleaned of grain");
    }
  }
  for (const nn::Tags* tags : model.all<nn::Tags>()) {
    const std::vector<std::string>& all = tags->vocabulary().tags();
    const std::span first(all.begin(), std::min<size_t>(all.size(), 12));
    lines.push_back(text("{} tags: {}{}", all.size(),
                         io::escaped(fmt::to_string(fmt::join(first, ", "))),
                         first.size() < all.size() ? ", ..." : ""));
  }
  if (!model.all<nn::InputPicture>().empty()) {
    lines.push_back(model.config().restores
                        ? text("pairs: the model corrects its input in one pass, and invents "
                               "nothing (`restore`)")
                        : text("pairs: the model draws a new picture from its input (`restore`)"));
  }
  const Json network = model.network().json();
  std::string line = text("network: {}", io::escaped(network.get<std::string>("_class_name")));
  if (network.has("block_out_channels"))
    line += " of widths " + network["block_out_channels"].dump();
  if (patch_of(model) > 1) {
    line += text(", on {0}x{0} patches (diffusers needs `patch` 1)", patch_of(model));
  }
  lines.push_back(text("{}; objective: {}", line, model.schedule().objective()));
  return lines;
}

}  // namespace tapegrad::train
