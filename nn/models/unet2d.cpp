#include "tapegrad/nn/models/unet2d.h"

#include <algorithm>

#include "core/check.h"
#include "nn/models/conditions.h"
#include "nn/models/model_memory.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/nn/layers.h"

namespace tapegrad::nn {
namespace {

int64_t time_channels(const UNet2dConfig& config) {
  return config.time_embedding_dim.value_or(4 * config.block_out_channels[0]);
}

/// What one block holds: a resblock for each of `inputs`, which all give `channels`.
struct BlockSizes {
  enum class Resampler : uint8_t { none, down, up };

  std::vector<int64_t> inputs = {};
  int64_t channels = 0;
  size_t attentions = 0;
  int64_t attention_groups = 0;
  Resampler resampler = Resampler::none;
};

/// The sizes of all blocks, which are known before anything is allocated.
struct UNetSizes {
  explicit UNetSizes(const UNet2dConfig& config) {
    const std::vector<int64_t>& widths = config.block_out_channels;
    const size_t last = widths.size() - 1;
    const auto layers = static_cast<size_t>(config.layers_per_block);
    const auto block = [&](size_t level, const std::string& type, size_t count) {
      return BlockSizes{.inputs = std::vector(count, widths[level]),
                        .channels = widths[level],
                        .attentions = type.starts_with("Attn") ? count : 0,
                        .attention_groups = config.norm_num_groups};
    };

    std::vector<int64_t> skips = {widths[0]};
    for (size_t level = 0; level <= last; ++level) {
      down.push_back(block(level, config.down_block_types[level], layers));
      down.back().inputs[0] = skips.back();
      if (level < last) down.back().resampler = BlockSizes::Resampler::down;
      skips.insert(skips.end(), level < last ? layers + 1 : layers, widths[level]);
    }

    mid = block(last, "", config.mid_block_type ? 2 : 0);
    mid.attentions = config.mid_block_type && config.add_attention ? 1 : 0;
    // With scale_shift, diffusers leaves this one norm out unless it is asked for.
    mid.attention_groups = config.attn_norm_num_groups.value_or(
        config.resnet_time_scale_shift == "default" ? config.norm_num_groups : 0);

    for (size_t level = last + 1; level-- > 0;) {
      up.push_back(block(level, config.up_block_types[last - level], layers + 1));
      up.back().inputs[0] = widths[std::min(level + 1, last)];
      if (level > 0) up.back().resampler = BlockSizes::Resampler::up;
      for (int64_t& inputs : up.back().inputs) {
        inputs += skips.back();
        skips.pop_back();
      }
    }
  }

  std::vector<BlockSizes> down;
  BlockSizes mid;
  std::vector<BlockSizes> up;
};

/// Counts the weights, which is near enough without the biases, and cannot overflow in doubles.
void require_memory(const UNet2dConfig& config, const UNetSizes& sizes) {
  const auto product = [](auto... factors) { return (static_cast<double>(factors) * ...); };
  const int64_t time = time_channels(config);
  const int64_t first = config.block_out_channels[0];
  double count = product(9, first, config.in_channels + config.out_channels.value_or(0)) +
                 product(time, first + time + config.num_class_embeds.value_or(0));
  const auto count_block = [&](const BlockSizes& block) {
    const int64_t channels = block.channels;
    const bool resamples = block.resampler != BlockSizes::Resampler::none;
    count += product((4 * block.attentions) + (resamples ? 9 : 0), channels, channels);
    for (const int64_t inputs : block.inputs) {
      count += product((10 * inputs) + (9 * channels) + (2 * time), channels);
    }
  };
  std::ranges::for_each(sizes.down, count_block);
  std::ranges::for_each(sizes.up, count_block);
  count_block(sizes.mid);
  require_room_for_weights("UNet2d", count, "reduce block_out_channels or layers_per_block");
}

class Block : public Callable {
 public:
  Block(const BlockSizes& sizes, const UNet2dConfig& config) {
    for (size_t i = 0; i < sizes.attentions; ++i) {
      attentions_.push_back(
          AttentionBlock(sizes.channels, {.head_dim = config.attention_head_dim.value_or(0),
                                          .groups = sizes.attention_groups,
                                          .eps = config.norm_eps}));
    }
    for (const int64_t inputs : sizes.inputs) {
      resnets_.push_back(ResBlock(inputs, sizes.channels,
                                  {.time_channels = time_channels(config),
                                   .groups = config.norm_num_groups,
                                   .eps = config.norm_eps,
                                   .dropout = config.dropout,
                                   .scale_shift = config.resnet_time_scale_shift != "default"}));
    }
    if (sizes.resampler == BlockSizes::Resampler::down) {
      resampler_ =
          &add("downsamplers",
               Sequential(Downsample2d(sizes.channels, {.padding = config.downsample_padding})));
    } else if (sizes.resampler == BlockSizes::Resampler::up) {
      resampler_ = &add("upsamplers", Sequential(Upsample2d(sizes.channels)));
    }
  }

  /// On the way down: it adds each layer's result to `skips`.
  Tensor down(const Tensor& x, const Tensor& time, std::vector<Tensor>& skips) const {
    return skips.back() = call(x, [&](Tensor h) {
             for (size_t i = 0; i < resnets_.size(); ++i) h = skips.emplace_back(layer(i, h, time));
             return resampler_ != nullptr ? skips.emplace_back((*resampler_)(h)) : h;
           });
  }

  /// On the way up each layer takes one of `skips`. The middle block gets none.
  Tensor up(const Tensor& x, const Tensor& time, std::vector<Tensor>* skips) const {
    return call(x, [&](Tensor h) {
      for (size_t i = 0; i < resnets_.size(); ++i) {
        if (skips != nullptr) {
          h = cat({h, skips->back()}, 1);
          skips->pop_back();
        }
        h = layer(i, h, time);
      }
      return resampler_ != nullptr ? (*resampler_)(h) : h;
    });
  }

 private:
  /// One resblock, and the attention that follows it if there is one.
  Tensor layer(size_t index, const Tensor& x, const Tensor& time) const {
    const Tensor h = resnets_[index](x, time);
    return index < attentions_.size() ? attentions_[index](h) : h;
  }

  const Layer* resampler_ = nullptr;
  ModuleList<AttentionBlock>& attentions_ = add("attentions", ModuleList<AttentionBlock>());
  ModuleList<ResBlock>& resnets_ = add("resnets", ModuleList<ResBlock>());
};

ModuleList<Block> blocks(const std::vector<BlockSizes>& all, const UNet2dConfig& config) {
  ModuleList<Block> list;
  for (const BlockSizes& sizes : all) list.push_back(Block(sizes, config));
  return list;
}

void check_input(const UNet2dConfig& config, const Tensor& x) {
  const int64_t multiple = config.size_multiple();
  require(x.size(2) % multiple == 0 && x.size(3) % multiple == 0,
          "UNet2d: with {} levels, the height and width must be multiples of {}, but x is {}",
          config.block_out_channels.size(), multiple, x.array());
}

const bool has_unet = register_component<UNet2d, UNet2dConfig>(UNet2dConfig::class_name);

}  // namespace

struct UNet2d::Parts {
  const Conv2d& conv_in;
  const Layer& time_embedding;
  const Embedding* class_embedding;
  const ModuleList<Block>& down_blocks;
  const ModuleList<Block>& up_blocks;
  const Block& mid_block;
  const GroupNorm& conv_norm_out;
  const Conv2d& conv_out;
};

UNet2d::UNet2d(const UNet2dConfig& config)
    : DenoisingNetwork(Json::parse(config.to_json(), "UNet2d")), config_(config.resolved()) {
  const UNetSizes sizes(config_);
  require_memory(config_, sizes);
  const int64_t first = config_.block_out_channels[0];
  const int64_t time = time_channels(config_);
  const std::optional<int64_t> classes = config_.num_class_embeds;
  const int64_t outputs = config_.out_channels.value_or(0);
  parts_ = std::make_shared<Parts>(Parts{
      .conv_in = add("conv_in", Conv2d(config_.in_channels, first, 3, {.padding = 1})),
      .time_embedding = add("time_embedding", TimeEmbedding(first, time)),
      .class_embedding = classes ? &add("class_embedding", Embedding(*classes, time)) : nullptr,
      .down_blocks = add("down_blocks", blocks(sizes.down, config_)),
      .up_blocks = add("up_blocks", blocks(sizes.up, config_)),
      .mid_block = add("mid_block", Block(sizes.mid, config_)),
      .conv_norm_out = add("conv_norm_out", GroupNorm(config_.norm_num_groups, first,
                                                      {.eps = config_.norm_eps, .silu = true})),
      .conv_out = add("conv_out", Conv2d(first, outputs, 3, {.padding = 1}))});
  remember<UNet2d>(config_);
}

Tensor UNet2d::predict(const Tensor& noisy, const Tensor& timesteps,
                       const NamedTensors& conditions) const {
  require_not_moved();
  const PictureInputs given("UNet2d", config_.in_channels, noisy, timesteps, conditions);
  const Tensor& x = given.x;
  check_input(config_, x);
  const Tensor waves = timestep_embedding(
      given.timesteps, config_.block_out_channels[0],
      {.flip_sin_to_cos = config_.flip_sin_to_cos, .freq_shift = config_.freq_shift});
  Tensor time = parts_->time_embedding(waves.to(x.dtype()));
  if (const Embedding* classes = parts_->class_embedding) {
    time = time + (*classes)(given.per_sample("class labels", given.labels)).to(x.dtype());
  } else {
    require(!given.labels.defined(), "UNet2d: it got class labels, but has no num_class_embeds");
  }
  time = silu(given.embedding.defined() ? time + given.embedding : time);

  Tensor h = parts_->conv_in(config_.center_input_sample ? (2 * x) - 1 : x);
  std::vector<Tensor> skips = {h};
  for (const Block& block : parts_->down_blocks) h = block.down(h, time, skips);
  h = parts_->mid_block.up(h, time, nullptr);
  for (const Block& block : parts_->up_blocks) h = block.up(h, time, &skips);
  return parts_->conv_out(parts_->conv_norm_out(h));
}

Tensor UNet2d::forward(const Tensor& x, const Tensor& timesteps, const Tensor& labels) const {
  return predict(x, timesteps, {{"labels", labels}});
}

Tensor UNet2d::forward(const Tensor& x, double timestep, const Tensor& labels) const {
  return forward(x, full({1}, timestep, {.dtype = float64, .device = x.device()}), labels);
}

int64_t UNet2d::embedding_width() const { return time_channels(config_); }

StateDict UNet2d::relabelled(StateDict weights, const std::vector<int64_t>& labels,
                             int64_t none) const {
  const std::string table = "class_embedding.weight";
  const Tensor old_rows = weights[table];
  weights.erase(table);
  const auto row_of = [&](int64_t index) {
    return old_rows.defined() && index < old_rows.size(0) ? old_rows[index] : zeros({1});
  };
  if (!labels.empty()) {
    const Tensor rows = weights[table] = empty({std::ssize(labels), time_channels(config_)});
    for (int64_t i = 0; i < rows.size(0); ++i) rows[i].copy_(row_of(labels[i]));
  } else if (old_rows.defined()) {
    Tensor& bias = weights["time_embedding.linear_2.bias"];
    bias = bias + row_of(none);
  }
  return weights;
}

}  // namespace tapegrad::nn
