#include "train/tasks/diffusion_task.h"

#include <algorithm>
#include <bit>

#include "core/check.h"
#include "io/file.h"
#include "tapegrad/autograd/ops/arithmetic.h"
#include "tapegrad/autograd/ops/compare.h"
#include "tapegrad/autograd/ops/factories.h"
#include "tapegrad/autograd/ops/loss.h"
#include "tapegrad/autograd/ops/random.h"
#include "tapegrad/io/json.h"

namespace tapegrad::train {
namespace {

/// The share of samples that are shown without their class, so that guidance works.
constexpr double label_dropout = 0.1;

DiffusionSettings base_of(const TaskSetup& setup) {
  return read_diffusion_settings(setup.base, "the model");
}

DiffusionSettings configure(const TaskSetup& setup, const DiffusionPlan& plan) {
  if (setup.held_out) return base_of(setup);
  const std::optional<Objective>& objective = setup.options.objective;
  PipelineConfig config = new_pipeline(objective.value_or(Objective::velocity), plan.clip_sample);
  if (!setup.base.empty()) {
    const PipelineConfig base = base_of(setup).pipeline;
    if (!objective || *objective == base.schedule.objective) config = base;
    config.sampler.timestep_spacing = Spacing::trailing;
  }
  config.height = plan.sample_shape[1];
  config.width = plan.sample_shape[2];
  if (config.classes != plan.data->classes()) {
    config.classes = plan.data->classes();
    config.guidance = config.classes.empty() ? 1 : plan.guidance;
  }

  nn::UNet2dConfig unet = plan.unet;
  unet.out_channels = unet.in_channels = plan.sample_shape[0];
  unet.sample_size = plan.sample_shape.slice(1, 3);
  const Shape size = padded_size(unet);
  unet.sample_size = size[0] == size[1] ? Dims(size[0]) : Dims(size);
  unet.num_class_embeds.reset();
  if (!config.classes.empty()) unet.num_class_embeds = std::ssize(config.classes) + 1;
  return resolved({unet, config});
}

nn::UNet2dConfig default_unet(int64_t height, int64_t width) {
  // Levels are added until the last is small enough for its attention to see the whole picture.
  constexpr std::array<int64_t, 7> widths = {32, 64, 64, 128, 128, 256, 256};
  size_t levels = 2;
  while (levels < widths.size() && (height * width) >> (2 * (levels - 1)) > 100) ++levels;
  return {.block_out_channels = {widths.begin(), widths.begin() + levels},
          .layers_per_block = 1,
          .down_block_types = std::vector<std::string>(levels, "DownBlock2D"),
          .norm_num_groups = 8,
          .attention_head_dim = 32};
}

void take_model_file(const std::string& path, Blueprint& result) {
  result.model_file = path;
  result.changes = io::read_file(path, io::max_json_file_bytes);
  const io::Json json = io::Json::parse(result.changes, path);
  const auto sets = [&](const char* key) { return json.has(key) || json.has("_class_name"); };
  // The data is not open yet, so the file is checked against the deepest of the default UNets.
  constexpr int64_t large = 1024;
  const nn::UNet2dConfig unet = result.unet(large, large);
  require(unet.out_channels == unet.in_channels,
          "{}: out_channels must equal in_channels, {}, but is {}", io::escaped(path),
          unet.in_channels, *unet.out_channels);
  require(!sets("num_class_embeds") || !unet.num_class_embeds || result.labels.enabled,
          "{}: num_class_embeds makes this model conditional; add --conditional",
          io::escaped(path));
  if (sets("in_channels") || sets("out_channels")) result.channels = unet.in_channels;
  if (sets("sample_size") && !unet.sample_size.empty()) {
    result.height = unet.sample_size[0];
    result.width = unet.sample_size[unet.sample_size.size() - 1];
    result.is_width_chosen = true;
  }
}

}  // namespace

nn::UNet2dConfig Blueprint::unet(int64_t sample_height, int64_t sample_width) const {
  return base.value_or(default_unet(sample_height, sample_width)).with_json(changes, model_file);
}

Blueprint blueprint(const TaskSetup& setup) {
  const TrainOptions& options = setup.options;
  Blueprint result = {.labels = {.enabled = options.conditional,
                                 .pattern = options.label_pattern,
                                 .column = options.array.labels}};
  if (!setup.base.empty()) {
    const auto [unet, config] = base_of(setup);
    result = {unet, unet.in_channels, config.height, config.width, result.labels};
    if (setup.held_out) {
      result.labels.enabled = !config.classes.empty();
      result.labels.classes = config.classes;
      const auto as_trained = [&](const char* setting, std::string& value) {
        if (!value.empty() || !setup.base.contains(setting)) return;
        value = io::Json::parse(setup.base.at(setting), setting).as<std::string>();
      };
      as_trained("label_pattern", result.labels.pattern);
      as_trained("labels", result.labels.column);
      return result;
    }
  }
  if (!options.model.empty()) take_model_file(options.model, result);
  if (options.channels != 0) result.channels = options.channels;
  if (options.height != 0) result.height = options.height;
  if (options.width != 0) result.width = options.width;
  result.is_width_chosen |= options.width != 0;
  return result;
}

PipelineConfig new_pipeline(Objective objective, bool clip_sample) {
  PipelineConfig config = {.schedule = {.objective = objective},
                           .sampler = {.clip_sample = clip_sample}};
  // Near pure noise, an error in the predicted noise is a far larger one in the data: 20,000 times
  // on the cosine schedule and 157 times on the linear one. DDPM clips what remains of it.
  if (objective == Objective::noise) {
    config.schedule.beta_schedule = BetaSchedule::linear;
    config.sampler.sampler = Sampler::ddpm;
  }
  return config;
}

DiffusionTask::DiffusionTask(const TaskSetup& setup, const DiffusionPlan& plan)
    : data_(plan.data),
      config_(configure(setup, plan)),
      settings_(to_model_settings(config_)),
      schedule_(config_.pipeline.schedule),
      unet_(config_.unet),
      precision_(setup.options.precision),
      fine_tunes_(!setup.options.init.empty()) {
  settings_.insert(plan.settings.begin(), plan.settings.end());
  settings_["task"] = setup.options.task;
  const std::string& pattern = setup.options.label_pattern;
  if (!pattern.empty()) settings_["label_pattern"] = io::Json(pattern).dump();
  // A file of labels belongs to the training data alone, but a name holds for other data too.
  const std::string& labels = setup.options.array.labels;
  if (!labels.empty() && io::extension(labels) != ".npy") {
    settings_["labels"] = io::Json(labels).dump();
  }
}

Recipe DiffusionTask::recipe() const {
  Recipe recipe = {.graph = true};
  const auto pixels = static_cast<uint64_t>(padded_size(config_.unet).numel());
  recipe.batch_size =
      static_cast<int64_t>(std::clamp<uint64_t>(std::bit_floor(65536 / pixels), 4, 64));
  // Adam moves each weight by about the rate, so a wider layer's output moves further.
  recipe.lr *= std::min(1.0, 32 / static_cast<double>(config_.unet.block_out_channels[0]));
  if (fine_tunes_) recipe.lr /= 4;
  return recipe;
}

Loss DiffusionTask::loss(const Batch& batch, Random& random) {
  const auto [noisy, timesteps, target] = schedule_.corrupt(clean(batch), random);
  Tensor labels = batch.labels;
  if (labels.defined() && unet_.training()) {
    const auto none = static_cast<double>(config_.pipeline.classes.size());
    labels = where(rand(labels.shape(), random, {.device = labels.device()}) < label_dropout, none,
                   labels);
  }
  return {.total = mse_loss(unet_(noisy.to(precision_), timesteps, labels), target)};
}

void DiffusionTask::to(Device device) {
  unet_.to(device);
  schedule_.to(device);
}

// The classes may differ from the source's. Those that it knows keep their embedding, and the
// others start as its "none", so that the model begins by doing what the source did.
void DiffusionTask::start_from(const SavedModel& saved) {
  const std::string table = "class_embedding.weight";
  const auto [unet, config] = read_diffusion_settings(saved.settings, saved.source);
  const std::vector<std::string>& known = config.classes;
  StateDict weights = saved.weights;
  const Tensor old_rows = weights[table];
  weights.erase(table);
  const auto row_of = [&](int64_t index) {
    return old_rows.defined() && index < old_rows.size(0) ? old_rows[index] : zeros({1});
  };

  const std::vector<std::string>& classes = config_.pipeline.classes;
  if (!classes.empty()) {
    const Tensor rows = weights[table] = empty_like(unet_.state_dict().at(table));
    rows.copy_(row_of(std::ssize(known)));
    for (int64_t i = 0; i < std::ssize(classes); ++i) {
      rows[i].copy_(row_of(std::ranges::find(known, classes[i]) - known.begin()));
    }
  } else if (!known.empty()) {
    warn(text("{} has classes, and without --conditional this run drops them", saved.source));
    Tensor& bias = weights["time_embedding.linear_2.bias"];
    bias = bias + row_of(std::ssize(known));
  }
  unet_.load_state_dict(weights);
}

}  // namespace tapegrad::train
