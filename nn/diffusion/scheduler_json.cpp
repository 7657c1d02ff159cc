#include <algorithm>
#include <array>
#include <string_view>

#include "core/check.h"
#include "nn/diffusion/config.h"
#include "nn/diffusion/spacing.h"
#include "tapegrad/io/json.h"

namespace tapegrad {
namespace {

// The two that are written here.
constexpr const char* beta_class = "DDPMScheduler";
constexpr const char* flow_class = "FlowMatchEulerDiscreteScheduler";

// In the order of the enums.
constexpr std::array objective_names = {"epsilon", "sample", "v_prediction"};
constexpr std::array beta_names = {"linear", "scaled_linear", "squaredcos_cap_v2", "sigmoid"};
constexpr std::array spacing_names = {"leading", "trailing", "linspace"};

struct SchedulerClass {
  const char* name;
  /// The sampler that steps as it does.
  std::optional<Sampler> sampler = {};
  /// Whether its betas default to those of Stable Diffusion.
  bool low_betas = false;
};

/// Those that sample a model trained on a beta schedule or a straight flow. DDPM goes without its
/// sampler, which needs hundreds of steps to do what the others do in twenty.
constexpr std::array<SchedulerClass, 18> scheduler_classes = {{
    {beta_class},
    {"DDPMParallelScheduler"},
    {"DDIMScheduler", Sampler::ddim},
    {"DDIMParallelScheduler", Sampler::ddim},
    {"EulerDiscreteScheduler", Sampler::euler},
    {"HeunDiscreteScheduler", Sampler::heun, true},
    {"DPMSolverMultistepScheduler", Sampler::dpmpp_2m},
    {"DPMSolverSinglestepScheduler"},
    {"DPMSolverSDEScheduler", {}, true},
    {"KDPM2DiscreteScheduler", {}, true},
    {"KDPM2AncestralDiscreteScheduler", {}, true},
    {"EulerAncestralDiscreteScheduler"},
    {"PNDMScheduler"},
    {"LMSDiscreteScheduler"},
    {"DEISMultistepScheduler"},
    {"UniPCMultistepScheduler"},
    {flow_class, Sampler::euler},
    {"FlowMatchHeunDiscreteScheduler"},
}};

/// Python writes -Infinity, which is not JSON, for the default of lambda_min_clipped.
Json parse(std::string json, const std::string& source) {
  constexpr std::string_view infinity = "-Infinity";
  if (const size_t at = json.find(infinity); at != std::string::npos) {
    json.replace(at, infinity.size(), "null");
  }
  return Json::parse(json, source);
}

/// The position among `names` of the key's value, or 0 if it is absent.
template <class Result, size_t Count>
Result choice(const Json& json, const char* key, const std::array<const char*, Count>& names) {
  const auto found = std::ranges::find(names, json.get<std::string>(key, names[0]));
  if (found == names.end()) {
    json[key].reject("one of " + Json(std::vector<std::string>(names.begin(), names.end())).dump());
  }
  return static_cast<Result>(found - names.begin());
}

bool departs(const Json& json, const char* key, const Json& usual) {
  return json.has(key) && !json[key].is_null() && json[key] != usual;
}

const SchedulerClass& class_of(const Json& json) {
  std::array<const char*, scheduler_classes.size()> names{};
  std::ranges::transform(scheduler_classes, names.begin(), &SchedulerClass::name);
  return scheduler_classes.at(choice<size_t>(json, "_class_name", names));
}

using UsualValues = std::vector<std::pair<const char*, Json>>;

/// The options that no sampler here has, each with the value at which that makes no difference.
UsualValues foreign_options() {
  return {{"algorithm_type", "dpmsolver++"},
          {"base_image_seq_len", 256},
          {"base_shift", 0.5},
          {"disable_corrector", Json::list()},
          {"dynamic_thresholding_ratio", 0.995},
          {"euler_at_final", false},
          {"final_sigmas_type", "zero"},
          {"flow_shift", 1},
          {"interpolation_type", "linear"},
          {"lambda_min_clipped", {}},
          {"lower_order_final", true},
          {"max_image_seq_len", 4096},
          {"max_shift", 1.15},
          {"noise_sampler_seed", {}},
          {"predict_x0", true},
          {"sample_max_value", 1},
          {"shift", 1},
          {"shift_terminal", {}},
          {"sigma_max", {}},
          {"sigma_min", {}},
          {"skip_prk_steps", false},
          {"solver_order", 2},
          {"solver_p", {}},
          {"solver_type", "midpoint"},
          {"stochastic_sampling", false},
          {"thresholding", false},
          {"time_shift_type", "exponential"},
          {"timestep_values", {}},
          {"use_beta_sigmas", false},
          {"use_dynamic_shifting", false},
          {"use_exponential_sigmas", false},
          {"use_lu_lambdas", false}};
}

/// A key that changes what the model was taught is an error, and so is an unknown one.
void check_other_keys(const Json& json) {
  for (const auto& [key, usual] : UsualValues{{"use_flow_sigmas", false},
                                              {"invert_sigmas", false},
                                              {"timestep_type", "discrete"},
                                              {"predict_epsilon", true}}) {
    if (departs(json, key, usual)) json[key].reject(usual.dump());
  }
  for (const auto& [key, usual] : foreign_options()) json.ignore({key});
  for (const auto& [key, value] : json.members()) {
    if (key.starts_with('_') || key == "tensor_format") json.ignore({key});
  }
  json.reject_unknown_keys();
}

NoiseScheduleOptions read_schedule(const Json& json) {
  NoiseScheduleOptions schedule = {
      .objective = choice<Objective>(json, "prediction_type", objective_names),
      .beta_schedule = choice<BetaSchedule>(json, "beta_schedule", beta_names)};
  const SchedulerClass& kind = class_of(json);
  if (std::string_view(kind.name).starts_with("FlowMatch")) schedule.objective = Objective::flow;
  if (kind.low_betas) {
    schedule.beta_start = 0.00085;
    schedule.beta_end = 0.012;
  }
  json.read("num_train_timesteps", schedule.num_train_timesteps);
  json.read("beta_start", schedule.beta_start);
  json.read("beta_end", schedule.beta_end);
  if (departs(json, "trained_betas", {})) json.read("trained_betas", schedule.trained_betas);
  json.read("rescale_betas_zero_snr", schedule.zero_terminal_snr);
  return schedule;
}

SamplerOptions read_sampler(const Json& json, Objective objective) {
  SamplerOptions sampler = {.timestep_spacing = {}, .clip_sample = objective != Objective::flow};
  if (json.has("timestep_spacing")) {
    sampler.timestep_spacing = choice<Spacing>(json, "timestep_spacing", spacing_names);
  }
  json.read("steps_offset", sampler.steps_offset);
  json.read("clip_sample", sampler.clip_sample);
  json.read("clip_sample_range", sampler.clip_sample_range);
  json.read("set_alpha_to_one", sampler.set_alpha_to_one);
  sampler.use_karras_sigmas = departs(json, "use_karras_sigmas", false);
  if (departs(json, "variance_type", {})) {
    constexpr std::array names = {"fixed_small", "fixed_small_log", "fixed_large",
                                  "fixed_large_log"};
    sampler.large_variance = choice<int>(json, "variance_type", names) >= 2;
  }
  // Of the samplers that do well in few steps, ddim is the one that clips.
  const SchedulerClass& kind = class_of(json);
  const bool clipped = sampler.clip_sample && std::string_view(kind.name).starts_with("DDPM");
  sampler.sampler = kind.sampler.value_or(clipped ? Sampler::ddim : Sampler::dpmpp_2m);
  return sampler;
}

}  // namespace

PipelineConfig read_scheduler_json(const std::string& json, const std::string& source) {
  const Json all = parse(json, source);
  PipelineConfig config = {.schedule = read_schedule(all)};
  config.sampler = read_sampler(all, config.schedule.objective);
  check_other_keys(all);
  return config;
}

bool has_own_sampler(const ModelSettings& settings) {
  const std::string name = scheduler_class(settings.at("scheduler"));
  return settings.contains("pipeline") && (name == beta_class || name == flow_class);
}

void warn_of_unapplied_options(const ModelSettings& settings, const PipelineConfig& config,
                               const std::string& source) {
  const Json all = parse(settings.at("scheduler"), source);
  const bool own_sampler = has_own_sampler(settings);
  const SamplerOptions& options = config.sampler;
  const Sampler sampler = options.sampler;
  const SchedulerClass& kind = class_of(all);
  if (!own_sampler && kind.sampler != sampler) {
    const bool ddpm = std::string_view(kind.name).starts_with("DDPM");
    warn(text("{}: {} gives way to the default sampler {}{}", source, kind.name, sampler,
              ddpm ? text(", which needs fewer steps; its own way is ddpm with {} steps",
                          config.schedule.num_train_timesteps)
                   : ""));
  }

  UsualValues unapplied = foreign_options();
  const NoiseSchedule schedule(config.schedule);
  const NoiseLevel first =
      spacing_of(options) == Spacing::leading ? NoiseLevel{} : schedule.levels().back();
  if (!clips(options, schedule.objective(), first)) {
    // With its own sampler, a model keeps this for the others.
    if (!own_sampler) unapplied.emplace_back("clip_sample", false);
    if (options.clip_sample) unapplied.emplace_back("clip_sample_range", 1);
  }
  if (is_discrete(sampler)) unapplied.emplace_back("use_karras_sigmas", false);
  if (sampler != Sampler::ddim) unapplied.emplace_back("set_alpha_to_one", true);
  if (sampler != Sampler::ddpm && options.large_variance)
    unapplied.emplace_back("variance_type", "fixed_small");
  std::string keys;
  for (const auto& [key, usual] : unapplied) {
    if (departs(all, key, usual)) keys += text(R"({}"{}")", keys.empty() ? "" : ", ", key);
  }
  if (!keys.empty())
    warn(text("{}: the default sampler {} does not apply {}", source, sampler, keys));
}

std::string scheduler_json(const PipelineConfig& config) {
  const NoiseScheduleOptions& schedule = config.schedule;
  const SamplerOptions& sampler = config.sampler;
  const bool is_flow = schedule.objective == Objective::flow;
  Json json =
      Json::object({{"_class_name", is_flow ? flow_class : beta_class},
                    {"_diffusers_version", diffusers_version},
                    {"num_train_timesteps", schedule.num_train_timesteps},
                    {"clip_sample", sampler.clip_sample},
                    {"clip_sample_range", sampler.clip_sample_range},
                    {"steps_offset", sampler.steps_offset},
                    {"variance_type", sampler.large_variance ? "fixed_large" : "fixed_small"}});
  if (!is_flow) {
    json.set("prediction_type", objective_names.at(static_cast<size_t>(schedule.objective)));
    json.set("beta_schedule", beta_names.at(static_cast<size_t>(schedule.beta_schedule)));
    json.set("beta_start", schedule.beta_start);
    json.set("beta_end", schedule.beta_end);
    json.set("rescale_betas_zero_snr", schedule.zero_terminal_snr);
    if (!schedule.trained_betas.empty()) json.set("trained_betas", schedule.trained_betas);
  }
  if (sampler.timestep_spacing) json.set("timestep_spacing", to_string(*sampler.timestep_spacing));
  // DDPMScheduler does not know these two, and passes them on to a scheduler made from its config.
  if (sampler.use_karras_sigmas) json.set("use_karras_sigmas", true);
  if (!sampler.set_alpha_to_one) json.set("set_alpha_to_one", false);
  return json.dump(2);
}

std::string scheduler_class(const std::string& json) {
  return class_of(parse(json, "scheduler")).name;
}

}  // namespace tapegrad
