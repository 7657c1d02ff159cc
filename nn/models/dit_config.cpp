#include <cmath>

#include "nn/diffusion/config.h"
#include "nn/models/config_keys.h"
#include "tapegrad/nn/models/dit.h"

namespace tapegrad::nn {
namespace {

/// Calls visit(key, field) for each key that is read and written as it stands.
template <class Config, class Visit>
void for_each_dit_key(Config& config, const Visit& visit) {
  visit("patch_size", config.patch_size);
  visit("in_channels", config.in_channels);
  visit("out_channels", config.out_channels);
  visit("num_layers", config.num_layers);
  visit("num_attention_heads", config.num_attention_heads);
  visit("attention_head_dim", config.attention_head_dim);
  visit("num_embeds_ada_norm", config.num_embeds_ada_norm);
  visit("dropout", config.dropout);
  visit("attention_bias", config.attention_bias);
  visit("activation_fn", config.activation_fn);
  visit("norm_elementwise_affine", config.norm_elementwise_affine);
  visit("norm_eps", config.norm_eps);
}

}  // namespace

DiTConfig DiTConfig::resolved() const {
  const auto within = [](const char* key, int64_t value, int64_t least = 1,
                         int64_t most = 1 << 20) {
    require(value >= least && value <= most, "DiT: {} must be from {} to {}, but is {}", key, least,
            most, value);
  };
  DiTConfig config = *this;
  config.out_channels = out_channels.value_or(in_channels);
  within("patch_size", patch_size, 1, 1024);
  within("in_channels", in_channels);
  within("out_channels", *config.out_channels);
  within("num_layers", num_layers, 1, 1024);
  within("num_attention_heads", num_attention_heads);
  within("attention_head_dim", attention_head_dim);
  within("num_embeds_ada_norm", num_embeds_ada_norm, 0);
  require(sample_size.size() == 1 || sample_size.size() == 2,
          "DiT: sample_size takes 1 or 2 sizes, but is {}", sample_size);
  if (sample_size.size() == 1) config.sample_size.push_back(sample_size[0]);
  for (const int64_t side : sample_size) {
    within("sample_size", side);
    require(side % patch_size == 0,
            "DiT: sample_size must be a multiple of patch_size, {}, but is {}", patch_size, side);
  }
  require(width() % 4 == 0,
          "DiT: num_attention_heads times attention_head_dim must be a multiple of 4, but is {}",
          width());
  require(dropout >= 0 && dropout < 1, "DiT: dropout must be at least 0 and below 1, but is {}",
          dropout);
  require(norm_eps > 0 && std::isfinite(norm_eps), "DiT: norm_eps must be above 0, but is {}",
          norm_eps);
  const Json activations = Json::list({"gelu-approximate", "gelu", "geglu", "swiglu"});
  require(std::ranges::count(activations.items(), Json(activation_fn)) > 0,
          "DiT: activation_fn must be one of {}, but is {}", activations.dump(),
          Json(activation_fn).dump());
  return config;
}

DiTConfig DiTConfig::from_json(std::string_view json_text, const std::string& source) {
  const Json json = Json::parse(json_text, source);
  DiTConfig config;
  accept_only(json, "_class_name", {class_name});
  accept_only(json, "norm_type", {"ada_norm_zero"});
  for_each_dit_key(config, [&](std::string_view key, auto& field) { json.read(key, field); });
  if (json.has("sample_size")) config.sample_size = read_sample_size(json["sample_size"]);
  // Neither changes what diffusers computes.
  json.ignore({"norm_num_groups", "upcast_attention"});
  reject_other_keys(json);
  return resolved_in(source, config);
}

std::string DiTConfig::to_json() const {
  const DiTConfig config = resolved();
  Json json =
      Json::object({{"_class_name", class_name}, {"sample_size", size_json(config.sample_size)}});
  for_each_dit_key(config, [&](std::string_view key, const auto& field) { json.set(key, field); });
  return json.dump(2);
}

}  // namespace tapegrad::nn
