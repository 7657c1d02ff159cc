#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/check.h"
#include "nn/models/config_keys.h"
#include "tapegrad/nn/models/unet2d.h"

namespace tapegrad::nn {
namespace {

constexpr int64_t max_levels = 16;
constexpr int64_t max_layers_per_block = 64;
constexpr int64_t max_size = int64_t{1} << 20;

/// Calls visit(key, field) for each key that is read and written as it stands.
template <class Config, class Visit>
void for_each_key(Config& config, const Visit& visit) {
  visit("in_channels", config.in_channels);
  visit("out_channels", config.out_channels);
  visit("block_out_channels", config.block_out_channels);
  visit("layers_per_block", config.layers_per_block);
  visit("down_block_types", config.down_block_types);
  visit("up_block_types", config.up_block_types);
  visit("norm_num_groups", config.norm_num_groups);
  visit("attention_head_dim", config.attention_head_dim);
  visit("num_class_embeds", config.num_class_embeds);
  visit("dropout", config.dropout);
  visit("resnet_time_scale_shift", config.resnet_time_scale_shift);
  visit("add_attention", config.add_attention);
  visit("downsample_padding", config.downsample_padding);
  visit("freq_shift", config.freq_shift);
  visit("flip_sin_to_cos", config.flip_sin_to_cos);
  visit("norm_eps", config.norm_eps);
  visit("time_embedding_dim", config.time_embedding_dim);
  visit("attn_norm_num_groups", config.attn_norm_num_groups);
  visit("mid_block_type", config.mid_block_type);
  visit("center_input_sample", config.center_input_sample);
}

void require_range(std::string_view key, std::optional<int64_t> value, int64_t least = 1,
                   int64_t most = max_size) {
  require(!value || (*value >= least && *value <= most),
          "UNet2d: {} must be from {} to {}, but is {}", key, least, most, value.value_or(0));
}

void require_choice(std::string_view key, const std::string& value, std::string_view one,
                    std::string_view other) {
  require(value == one || value == other, R"(UNet2d: {} must be "{}" or "{}", but is {})", key, one,
          other, Json(value).dump());
}

void check_blocks(std::string_view key, const std::vector<std::string>& types, size_t levels,
                  const std::string& plain) {
  require(types.size() == levels, "UNet2d: {} has {} entries, but block_out_channels has {}", key,
          types.size(), levels);
  for (const std::string& type : types) require_choice(key, type, plain, "Attn" + plain);
}

void check_numbers(const UNet2dConfig& config) {
  require(config.sample_size.size() <= 2, "UNet2d: sample_size takes 1 or 2 sizes, but is {}",
          config.sample_size);
  for (const int64_t size : config.sample_size) require_range("sample_size", size);
  require_range("in_channels", config.in_channels);
  require_range("out_channels", config.out_channels);
  require_range("layers_per_block", config.layers_per_block, 1, max_layers_per_block);
  require_range("norm_num_groups", config.norm_num_groups);
  require_range("attention_head_dim", config.attention_head_dim);
  require_range("num_class_embeds", config.num_class_embeds);
  require_range("downsample_padding", config.downsample_padding, 0, 1);
  require_range("time_embedding_dim", config.time_embedding_dim);
  require_range("attn_norm_num_groups", config.attn_norm_num_groups);
  require(config.dropout >= 0 && config.dropout < 1,
          "UNet2d: dropout must be at least 0 and below 1, but is {}", config.dropout);
  require(config.norm_eps > 0 && std::isfinite(config.norm_eps),
          "UNet2d: norm_eps must be above 0, but is {}", config.norm_eps);
  const int64_t frequencies = config.block_out_channels[0] / 2;
  require(std::isfinite(config.freq_shift) && config.freq_shift < static_cast<double>(frequencies),
          "UNet2d: freq_shift must be below half of the first block_out_channels, {}, but is {}",
          frequencies, config.freq_shift);
}

bool mid_attends(const UNet2dConfig& config) {
  return config.mid_block_type && config.add_attention;
}

bool attends_at(const UNet2dConfig& config, size_t level) {
  const size_t from_last = config.block_out_channels.size() - 1 - level;
  return config.down_block_types[level].starts_with("Attn") ||
         config.up_block_types[from_last].starts_with("Attn") ||
         (mid_attends(config) && from_last == 0);
}

void check_channels(const UNet2dConfig& config) {
  for (size_t level = 0; level < config.block_out_channels.size(); ++level) {
    const int64_t channels = config.block_out_channels[level];
    require(channels % config.norm_num_groups == 0,
            "UNet2d: block_out_channels has {}, which norm_num_groups of {} does not divide",
            channels, config.norm_num_groups);
    require(!attends_at(config, level) || config.attention_head_dim.value_or(1) <= channels,
            "UNet2d: attention_head_dim is {}, but a level with attention has only {} channels",
            config.attention_head_dim.value_or(1), channels);
  }
  const int64_t groups = config.attn_norm_num_groups.value_or(1);
  require(!mid_attends(config) || config.block_out_channels.back() % groups == 0,
          "UNet2d: attn_norm_num_groups of {} does not divide the last block_out_channels, {}",
          groups, config.block_out_channels.back());
}

/// The opposite way's block types in reverse, or else attention at all levels but the first.
std::vector<std::string> block_types(const std::vector<std::string>& opposite, size_t levels,
                                     bool down) {
  std::vector<std::string> types;
  for (size_t i = 0; i < levels; ++i) {
    const size_t mirrored = levels - 1 - i;
    const bool attends = opposite.size() == levels ? opposite[mirrored].starts_with("Attn")
                                                   : (down ? i : mirrored) > 0;
    types.push_back(text("{}{}Block2D", attends ? "Attn" : "", down ? "Down" : "Up"));
  }
  return types;
}

UNet2dConfig with_keys(UNet2dConfig config, const Json& json) {
  accept_only(json, "_class_name", {UNet2dConfig::class_name});
  for_each_key(config, [&](std::string_view key, auto& field) { json.read(key, field); });
  if (json.has("sample_size")) config.sample_size = read_sample_size(json["sample_size"]);
  if (!config.out_channels) json["out_channels"].reject("a whole number");
  for (const char* key : {"down_block_types", "up_block_types"}) {
    if (json.has(key) && json[key].items().empty()) json[key].reject("one type for each level");
  }

  accept_only(json, "time_embedding_type", {"positional"});
  accept_only(json, "act_fn", {"silu", "swish"});
  accept_only(json, "downsample_type", {"conv"});
  accept_only(json, "upsample_type", {"conv"});
  accept_only(json, "mid_block_scale_factor", {1});
  accept_only(json, "class_embed_type", {Json()});
  // Only a learned time embedding uses it.
  json.get<std::optional<int64_t>>("num_train_timesteps", {});
  reject_other_keys(json);
  return config;
}

/// Gives the lists that `json` leaves out as many levels as those that it has, by dropping the last
/// levels or by repeating the last one.
void fit_levels(UNet2dConfig& config, const Json& json) {
  size_t levels = config.block_out_channels.size();
  for (const char* key : {"up_block_types", "down_block_types", "block_out_channels"}) {
    if (json.has(key)) levels = json[key].items().size();
  }
  const auto fit = [&](const char* key, auto& list) {
    if (!json.has(key)) list.resize(levels, std::decay_t<decltype(list.back())>(list.back()));
  };
  fit("block_out_channels", config.block_out_channels);
  fit("down_block_types", config.down_block_types);
  std::ranges::reverse(config.up_block_types);
  fit("up_block_types", config.up_block_types);
  std::ranges::reverse(config.up_block_types);
}

/// Lowers the groups and the head size that `json` leaves out until they suit every level.
void fit_divisors(UNet2dConfig& config, const Json& json) {
  const size_t levels = config.block_out_channels.size();
  if (config.down_block_types.size() != levels || config.up_block_types.size() != levels) return;
  for (size_t level = 0; level < levels; ++level) {
    const int64_t channels = std::max<int64_t>(config.block_out_channels[level], 1);
    if (!json.has("norm_num_groups")) {
      config.norm_num_groups = std::gcd(config.norm_num_groups, channels);
    }
    if (!json.has("attention_head_dim") && config.attention_head_dim && attends_at(config, level)) {
      config.attention_head_dim = std::min(*config.attention_head_dim, channels);
    }
  }
}

}  // namespace

int64_t UNet2dConfig::size_multiple() const {
  require_range("the length of block_out_channels", std::ssize(block_out_channels), 1, max_levels);
  return int64_t{1} << (block_out_channels.size() - 1);
}

UNet2dConfig UNet2dConfig::resolved() const {
  require_range("the length of block_out_channels", std::ssize(block_out_channels), 1, max_levels);
  for (const int64_t channels : block_out_channels) require_range("block_out_channels", channels);
  const size_t levels = block_out_channels.size();

  UNet2dConfig config = *this;
  config.out_channels = out_channels.value_or(in_channels);
  if (down_block_types.empty()) config.down_block_types = block_types(up_block_types, levels, true);
  if (up_block_types.empty()) config.up_block_types = block_types(down_block_types, levels, false);

  check_numbers(config);
  check_blocks("down_block_types", config.down_block_types, levels, "DownBlock2D");
  check_blocks("up_block_types", config.up_block_types, levels, "UpBlock2D");
  require_choice("resnet_time_scale_shift", resnet_time_scale_shift, "default", "scale_shift");
  require(!mid_block_type || *mid_block_type == "UNetMidBlock2D",
          R"(UNet2d: mid_block_type must be "UNetMidBlock2D" or null, but is {})",
          Json(mid_block_type).dump());
  check_channels(config);
  return config;
}

UNet2dConfig UNet2dConfig::from_json(std::string_view json_text, const std::string& source) {
  // What is absent does not follow the other keys: it is what diffusers would take.
  return resolved_in(source, with_keys(UNet2dConfig{}.resolved(), Json::parse(json_text, source)));
}

UNet2dConfig UNet2dConfig::with_json(std::string_view json_text, const std::string& source) const {
  const Json json = Json::parse(json_text, source);
  if (json.has("_class_name")) return from_json(json_text, source);
  UNet2dConfig config = with_keys(resolved(), json);
  if (json.has("in_channels") != json.has("out_channels")) {
    if (json.has("out_channels")) config.in_channels = config.out_channels.value_or(in_channels);
    config.out_channels = config.in_channels;
  }
  fit_levels(config, json);
  fit_divisors(config, json);
  return resolved_in(source, config);
}

std::string UNet2dConfig::to_json() const {
  const UNet2dConfig config = resolved();
  Json size;
  if (sample_size.size() == 1) size = sample_size[0];
  if (sample_size.size() == 2) size = Json::list({sample_size[0], sample_size[1]});
  Json json = Json::object({{"_class_name", UNet2dConfig::class_name}, {"sample_size", size}});
  for_each_key(config, [&](std::string_view key, const auto& field) { json.set(key, field); });
  return json.dump(2);
}

}  // namespace tapegrad::nn
