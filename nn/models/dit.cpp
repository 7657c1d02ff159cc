#include "tapegrad/nn/models/dit.h"

#include "nn/layers/heads.h"
#include "nn/models/conditions.h"
#include "nn/models/model_memory.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/nn/layers.h"

namespace tapegrad::nn {
namespace {

constexpr int64_t timestep_waves = 256;

/// One layer under a name of its own, where diffusers has a module around it.
template <class Inner>
struct Nested : Layer {
  Nested(const char* name, Inner layer) : inner(add(name, std::move(layer))) {}
  Tensor forward(const Tensor& x) const override { return inner(x); }

  Inner& inner;
};

Linear xavier_linear(int64_t inputs, int64_t outputs, bool bias = true) {
  Linear layer(inputs, outputs, {.bias = bias});
  init::xavier_uniform_(layer.weight);
  if (bias) layer.bias.zero_();
  return layer;
}

/// Diffusers gives each block an embedding of the timestep and the label of its own.
class BlockCondition : public Module {
 public:
  explicit BlockCondition(const DiTConfig& config)
      : time_(add("timestep_embedder", TimeEmbedding(timestep_waves, config.width()))),
        classes_(add(
            "class_embedder",
            Nested("embedding_table", Embedding(config.num_embeds_ada_norm + 1, config.width())))) {
    for (const Tensor& parameter : parameters()) parameter.normal_(0, 0.02);
  }

  Tensor operator()(const Tensor& waves, const Tensor& labels) const {
    return time_(waves) + classes_(labels).to(waves.dtype());
  }

 private:
  Layer& time_;
  Layer& classes_;
};

struct BlockNorm : AdaLayerNormZero {
  explicit BlockNorm(const DiTConfig& config)
      : AdaLayerNormZero(config.width(), config.width()), emb(add("emb", BlockCondition(config))) {}

  BlockCondition& emb;
};

class TokenAttention : public Layer {
 public:
  TokenAttention(const DiTConfig& config, int64_t width)
      : heads_(config.num_attention_heads),
        to_q_(add("to_q", xavier_linear(width, width, config.attention_bias))),
        to_k_(add("to_k", xavier_linear(width, width, config.attention_bias))),
        to_v_(add("to_v", xavier_linear(width, width, config.attention_bias))),
        to_out_(add("to_out", Sequential(xavier_linear(width, width), Dropout(config.dropout)))) {}

  Tensor forward(const Tensor& x) const override {
    return to_out_(self_attention(x, to_q_, to_k_, to_v_, heads_));
  }

 private:
  int64_t heads_;
  Layer& to_q_;
  Layer& to_k_;
  Layer& to_v_;
  Layer& to_out_;
};

/// The first half of a block's MLP.
class Expansion : public Layer {
 public:
  Expansion(const std::string& activation, int64_t width)
      : activation_(activation),
        proj_(add("proj", xavier_linear(width, (activation.ends_with("glu") ? 8 : 4) * width))) {}

  Tensor forward(const Tensor& x) const override {
    const Tensor h = proj_(x);
    if (activation_ == "gelu-approximate") return gelu(h, GeluApproximation::tanh);
    if (activation_ == "gelu") return gelu(h);
    Pieces halves = h.chunk(2, -1);
    return halves[0] * (activation_ == "geglu" ? gelu(halves[1]) : silu(halves[1]));
  }

 private:
  std::string activation_;
  Layer& proj_;
};

struct TransformerBlock : Callable {
  TransformerBlock(const DiTConfig& config, int64_t width)
      : norm1(add("norm1", BlockNorm(config))),
        attn1(add("attn1", TokenAttention(config, width))),
        norm3(
            add("norm3", LayerNorm(width, {.eps = config.norm_eps,
                                           .elementwise_affine = config.norm_elementwise_affine}))),
        ff(add("ff", Nested("net", Sequential(Expansion(config.activation_fn, width),
                                              Dropout(config.dropout),
                                              xavier_linear(4 * width, width))))) {}

  Tensor forward(const Tensor& x, const Tensor& condition) const {
    const std::vector<Modulation> m = norm1(condition);
    const Tensor h = addcmul(x, attn1(m[0](x)), m[0].gate);
    return addcmul(h, ff(m[1].apply(norm3(h))), m[1].gate);
  }
  Tensor operator()(const Tensor& x, const Tensor& condition) const {
    return call(x, [&](const Tensor& h) { return forward(h, condition); });
  }

  BlockNorm& norm1;
  Layer& attn1;
  Layer& norm3;
  Layer& ff;
};

ModuleList<TransformerBlock> transformer_blocks(const DiTConfig& config) {
  ModuleList<TransformerBlock> list;
  for (int64_t i = 0; i < config.num_layers; ++i) {
    list.push_back(TransformerBlock(config, config.width()));
  }
  return list;
}

/// (rows, columns, width) for patches (N, width, rows, columns): waves of the column, then the row.
Tensor position_waves(const DiTConfig& config, const Tensor& patches) {
  const Shape half = {patches.size(2), patches.size(3), config.width() / 2};
  const auto along = [&](int axis) {
    const int64_t trained = config.sample_size[axis] / config.patch_size;
    const Tensor index = arange(half[axis], {full_precision(patches.dtype()), patches.device()});
    const double step = static_cast<double>(trained) / static_cast<double>(half[axis]);
    return timestep_embedding(index * step, half[2], {.flip_sin_to_cos = false})
        .unsqueeze(1 - axis)
        .expand(half);
  };
  return cat({along(1), along(0)}, 2).to(patches.dtype());
}

/// Counts the weights, which is near enough without the biases, and cannot overflow in doubles.
void require_room_for(const DiTConfig& config) {
  const auto width = static_cast<double>(config.width());
  const double block = (config.activation_fn.ends_with("glu") ? 23 : 19) * width +
                       static_cast<double>(timestep_waves + config.num_embeds_ada_norm);
  const auto ends = static_cast<double>(config.patch_size * config.patch_size *
                                        (config.in_channels + *config.out_channels));
  require_room_for_weights("DiT", width * (static_cast<double>(config.num_layers) * block + ends),
                           "reduce num_layers, num_attention_heads or attention_head_dim");
}

const bool has_dit = register_component<DiT, DiTConfig>(DiTConfig::class_name);

}  // namespace

struct DiT::Parts {
  const Nested<Conv2d>& pos_embed;
  const ModuleList<TransformerBlock>& blocks;
  const Linear& proj_out_1;
  const Linear& proj_out_2;
};

DiT::DiT(const DiTConfig& config)
    : DenoisingNetwork(Json::parse(config.to_json(), "DiT")), config_(config.resolved()) {
  require_room_for(config_);
  const int64_t width = config_.width();
  const int64_t patch = config_.patch_size;
  parts_ = std::make_shared<Parts>(
      Parts{.pos_embed = add("pos_embed", Nested("proj", Conv2d(config_.in_channels, width, patch,
                                                                {.stride = patch}))),
            .blocks = add("transformer_blocks", transformer_blocks(config_)),
            .proj_out_1 = add("proj_out_1", Linear(width, 2 * width)),
            .proj_out_2 = add("proj_out_2", Linear(width, patch * patch * *config_.out_channels))});
  for (const Linear* last : {&parts_->proj_out_1, &parts_->proj_out_2}) {
    for (const Tensor& parameter : last->parameters()) parameter.zero_();
  }
  remember<DiT>(config_);
}

Tensor DiT::all_channels(const Tensor& noisy, const Tensor& timesteps,
                         const NamedTensors& conditions) const {
  require_not_moved();
  const PictureInputs given("DiT", config_.in_channels, noisy, timesteps, conditions);
  const Tensor& x = given.x;
  const int64_t patch = config_.patch_size;
  require(x.size(2) % patch == 0 && x.size(3) % patch == 0,
          "DiT: the height and width must be multiples of patch_size, {}, but x is {}", patch,
          x.array());
  const Tensor waves =
      timestep_embedding(given.timesteps, timestep_waves, {.freq_shift = 1}).to(x.dtype());
  const Tensor labels =
      given.labels.defined()
          ? given.per_sample("class labels", given.labels)
          : full({1}, static_cast<double>(config_.num_embeds_ada_norm), {int64, x.device()});

  const Tensor patches = parts_->pos_embed(x);
  Tensor tokens = (patches.permute({0, 2, 3, 1}) + position_waves(config_, patches)).flatten(1, 2);
  Tensor first_condition;
  for (const TransformerBlock& block : parts_->blocks) {
    Tensor condition = block.norm1.emb(waves, labels);
    if (given.embedding.defined()) condition = condition + given.embedding;
    if (!first_condition.defined()) first_condition = condition;
    tokens = block(tokens, condition);
  }
  Pieces last = parts_->proj_out_1(silu(first_condition)).unsqueeze(1).chunk(2, 2);
  const int64_t channels = *config_.out_channels;
  return parts_->proj_out_2(Modulation{.shift = last[0], .scale = last[1]}(tokens))
      .reshape({x.size(0), patches.size(2), patches.size(3), patch, patch, channels})
      .permute({0, 5, 1, 3, 2, 4})
      .reshape({x.size(0), channels, x.size(2), x.size(3)});
}

Tensor DiT::forward(const Tensor& x, const Tensor& timesteps, const Tensor& labels) const {
  return all_channels(x, timesteps, {{"labels", labels}});
}

Tensor DiT::predict(const Tensor& noisy, const Tensor& timesteps,
                    const NamedTensors& conditions) const {
  const Tensor all = all_channels(noisy, timesteps, conditions);
  return all.size(1) == sizes().out_channels ? all : all.narrow(1, 0, sizes().out_channels);
}

StateDict DiT::relabelled(StateDict weights, const std::vector<int64_t>& labels,
                          int64_t none) const {
  const Tensor rows = tensor(labels.empty() ? std::vector{none} : labels, {.dtype = int64});
  for (auto& [name, weight] : weights) {
    if (name.ends_with("embedding_table.weight")) weight = index_select(weight.detach(), 0, rows);
  }
  return weights;
}

}  // namespace tapegrad::nn
