#include "case.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/optim/optimizer.h"

namespace tapegrad::conformance {
namespace {

using Ops = std::map<std::string, Op>;

Op unary(Tensor (*op)(const Tensor&)) {
  return [op](Case& c) { return op(c["x"]); };
}

Op binary(Tensor (*op)(const Tensor&, const Tensor&), const char* a = "a", const char* b = "b") {
  return [=](Case& c) { return op(c[a], c[b]); };
}

std::optional<double> bound(Case& c, const char* name) {
  return c.has(name) ? std::optional(c.number(name)) : std::nullopt;
}

Ops elementwise_ops() {
  return {
      {"neg", unary(neg)},
      {"abs", unary(abs)},
      {"exp", unary(exp)},
      {"log", unary(log)},
      {"sqrt", unary(sqrt)},
      {"rsqrt", unary(rsqrt)},
      {"square", unary(square)},
      {"sin", unary(sin)},
      {"cos", unary(cos)},
      {"expm1", unary(expm1)},
      {"log1p", unary(log1p)},
      {"erf", unary(erf)},
      {"sign", unary(sign)},
      {"floor", unary(floor)},
      {"ceil", unary(ceil)},
      {"round", unary(round)},
      {"tanh", unary(tanh)},
      {"sigmoid", unary(sigmoid)},
      {"silu", unary(silu)},
      {"relu", unary(relu)},
      {"elu", unary(elu)},
      {"softplus", unary(softplus)},
      {"gelu",
       [](Case& c) {
         using enum GeluApproximation;
         return gelu(c["x"],
                     c.choice<GeluApproximation>("approximate", {{"none", none}, {"tanh", tanh}}));
       }},
      {"leaky_relu", [](Case& c) { return leaky_relu(c["x"], c.number("negative_slope", 0.01)); }},
      {"glu", [](Case& c) { return glu(c["x"], c.dim(-1)); }},
      {"pow", [](Case& c) { return pow(c["x"], c.number("exponent")); }},
      {"clamp", [](Case& c) { return clamp(c["x"], bound(c, "min"), bound(c, "max")); }},
      {"snake", [](Case& c) { return snake(c["x"], c["alpha"], c.optional("beta")); }},
      {"add", binary(add)},
      {"sub", binary(sub)},
      {"mul", binary(mul)},
      {"div", binary(div)},
      {"maximum", binary(maximum)},
      {"minimum", binary(minimum)},
      {"atan2", binary(atan2)},
      {"addcmul", [](Case& c) { return addcmul(c["x"], c["a"], c["b"]); }},
      {"lerp", [](Case& c) { return lerp(c["a"], c["b"], c["weight"]); }},
      {"where", [](Case& c) { return where(c["condition"], c["a"], c["b"]); }},
      {"masked_fill", [](Case& c) { return masked_fill(c["x"], c["mask"], c.number("value")); }},
      {"tril", [](Case& c) { return tril(c["x"], c.integer("diagonal")); }},
      {"triu", [](Case& c) { return triu(c["x"], c.integer("diagonal")); }},
  };
}

Dims dims(Case& c) { return c.has("dims") ? c.integers("dims") : Shape(); }
bool keepdim(Case& c) { return c.flag("keepdim", false); }

Ops reductions_and_losses() {
  return {
      {"sum", [](Case& c) { return sum(c["x"], dims(c), keepdim(c)); }},
      {"mean", [](Case& c) { return mean(c["x"], dims(c), keepdim(c)); }},
      {"var",
       [](Case& c) {
         return var(c["x"], dims(c),
                    {.keepdim = keepdim(c), .correction = c.number("correction", 1)});
       }},
      {"amax", [](Case& c) { return amax(c["x"], dims(c), keepdim(c)); }},
      {"logsumexp", [](Case& c) { return logsumexp(c["x"], dims(c), keepdim(c)); }},
      {"argmax", [](Case& c) { return argmax(c["x"], c.dim()); }},
      {"cumsum", [](Case& c) { return cumsum(c["x"], c.dim()); }},
      {"softmax", [](Case& c) { return softmax(c["x"], c.dim()); }},
      {"log_softmax", [](Case& c) { return log_softmax(c["x"], c.dim()); }},
      {"normalize", [](Case& c) { return normalize(c["x"], c.dim(1), c.number("eps", 1e-12)); }},
      {"mse_loss", binary(mse_loss, "x", "target")},
      {"l1_loss", binary(l1_loss, "x", "target")},
      {"huber_loss", [](Case& c) { return huber_loss(c["x"], c["target"], c.number("delta", 1)); }},
      {"cross_entropy",
       [](Case& c) {
         return cross_entropy(c["logits"], c["target"], c.number("label_smoothing", 0));
       }},
      {"binary_cross_entropy_with_logits",
       binary(binary_cross_entropy_with_logits, "logits", "target")},
  };
}

PadMode pad_mode(Case& c) {
  using enum PadMode;
  return c.choice<PadMode>("mode", {{"constant", constant},
                                    {"reflect", reflect},
                                    {"replicate", replicate},
                                    {"circular", circular}});
}

Ops shape_ops() {
  return {
      {"reshape", [](Case& c) { return reshape(c["x"], c.integers("shape")); }},
      {"permute", [](Case& c) { return permute(c["x"], c.integers("dims")); }},
      {"expand", [](Case& c) { return expand(c["x"], c.integers("shape")); }},
      {"flip", [](Case& c) { return flip(c["x"], c.integers("dims")); }},
      {"slice",
       [](Case& c) {
         return slice(c["x"], c.dim(), c.integer("start", 0), c.integer("stop", INT64_MAX),
                      c.integer("step", 1));
       }},
      {"cat", [](Case& c) { return cat({c["a"], c["b"], c["c"]}, c.dim()); }},
      {"stack", [](Case& c) { return stack({c["a"], c["b"], c["c"]}, c.dim()); }},
      {"chunk", [](Case& c) { return chunk(c["x"], c.integer("chunks"), c.dim()); }},
      {"unbind", [](Case& c) { return unbind(c["x"], c.dim()); }},
      {"roll", [](Case& c) { return roll(c["x"], c.integers("shifts"), dims(c)); }},
      {"scatter", [](Case& c) { return scatter(c["x"], c.dim(), c["index"], c["source"]); }},
      {"scatter_add",
       [](Case& c) { return scatter_add(c["x"], c.dim(), c["index"], c["source"]); }},
      {"gather", [](Case& c) { return gather(c["x"], c["index"], c.dim()); }},
      {"embedding", binary(embedding, "index", "weight")},
      {"pad",
       [](Case& c) { return pad(c["x"], c.integers("pad"), pad_mode(c), c.number("value", 0)); }},
      {"pixel_shuffle", [](Case& c) { return pixel_shuffle(c["x"], c.integer("factor")); }},
      {"pixel_unshuffle", [](Case& c) { return pixel_unshuffle(c["x"], c.integer("factor")); }},
      {"window_partition", [](Case& c) { return window_partition(c["x"], c.integer("window")); }},
      {"window_reverse", [](Case& c) { return window_reverse(c["x"], c.integers("size")); }},
      {"spatial_merge_2x2",
       [](Case& c) { return spatial_merge_2x2(c["x"], c.flag("channel_major", false)); }},
  };
}

template <class Options>
Op convolution(Tensor (*op)(const Tensor&, const Tensor&, const Tensor&, const Options&)) {
  return [op](Case& c) {
    Options options{.stride = c.integers("stride"),
                    .padding = c.integers("padding"),
                    .dilation = c.integers("dilation"),
                    .groups = c.integer("groups")};
    if constexpr (requires { options.output_padding; }) {
      options.output_padding = c.integers("output_padding");
    }
    return op(c["x"], c["weight"], c.optional("bias"), options);
  };
}

Tensor run_einsum(Case& c) {
  std::vector<Tensor> operands = {c["a"], c.optional("b"), c.optional("c")};
  std::erase_if(operands, [](const Tensor& x) { return !x.defined(); });
  return einsum(c.word("equation"), operands);
}

Tensor run_attention(Case& c) {
  return scaled_dot_product_attention(
      c["query"], c["key"], c["value"],
      {.mask = c.optional("mask"), .is_causal = c.flag("is_causal", false)});
}

Tensor run_resblock(Case& c) {
  return resblock(c["x"],
                  {.gamma1 = c["gamma1"],
                   .beta1 = c["beta1"],
                   .weight1 = c["weight1"],
                   .gamma2 = c["gamma2"],
                   .beta2 = c["beta2"],
                   .weight2 = c["weight2"],
                   .bias1 = c.optional("bias1"),
                   .bias2 = c.optional("bias2"),
                   .shift = c.optional("shift"),
                   .skip_weight = c.optional("skip_weight"),
                   .skip_bias = c.optional("skip_bias")},
                  {.groups = c.integer("groups"), .eps = c.number("eps", 1e-5)});
}

Results run_batch_norm(Case& c) {
  const Tensor y = batch_norm(c["x"], c.optional("weight"), c.optional("bias"), c["running_mean"],
                              c["running_var"],
                              {.training = c.flag("training"),
                               .momentum = c.number("momentum", 0.1),
                               .eps = c.number("eps", 1e-5)});
  return {y, c["running_mean"], c["running_var"]};
}

Ops layer_ops() {
  return {
      {"matmul", binary(matmul)},
      {"einsum", run_einsum},
      {"linear", [](Case& c) { return linear(c["x"], c["weight"], c.optional("bias")); }},
      {"scaled_dot_product_attention", run_attention},
      {"conv1d", convolution(conv1d)},
      {"conv2d", convolution(conv2d)},
      {"conv3d", convolution(conv3d)},
      {"conv_transpose1d", convolution(conv_transpose1d)},
      {"conv_transpose2d", convolution(conv_transpose2d)},
      {"resblock", run_resblock},
      {"batch_norm", run_batch_norm},
      {"group_norm",
       [](Case& c) {
         return group_norm(c["x"], c.optional("weight"), c.optional("bias"),
                           {.groups = c.integer("groups"), .eps = c.number("eps", 1e-5)});
       }},
      {"layer_norm",
       [](Case& c) {
         return layer_norm(c["x"], c.optional("weight"), c.optional("bias"), c.number("eps", 1e-5));
       }},
      {"rms_norm",
       [](Case& c) { return rms_norm(c["x"], c.optional("weight"), c.number("eps", 1e-6)); }},
      {"weight_norm", binary(weight_norm, "v", "g")},
  };
}

Op avg_pool(Tensor (*op)(const Tensor&, const Dims&, const AvgPoolOptions&)) {
  return [op](Case& c) {
    return op(c["x"], c.integers("kernel"),
              {.stride = c.integers("stride"),
               .padding = c.integers("padding"),
               .count_include_pad = c.flag("count_include_pad", true)});
  };
}

Results run_max_pool(Case& c) {
  const auto [values, indices] =
      max_pool2d_with_indices(c["x"], c.integers("kernel"),
                              {.stride = c.integers("stride"), .padding = c.integers("padding")});
  return {values, indices};
}

Interpolation interpolation(Case& c) {
  using enum Interpolation;
  return c.choice<Interpolation>(
      "mode",
      {{"nearest", nearest}, {"linear", linear}, {"bilinear", bilinear}, {"bicubic", bicubic}});
}

Ops image_ops() {
  return {
      {"avg_pool1d", avg_pool(avg_pool1d)},
      {"avg_pool2d", avg_pool(avg_pool2d)},
      {"max_pool2d", run_max_pool},
      {"adaptive_avg_pool2d",
       [](Case& c) { return adaptive_avg_pool2d(c["x"], c.integers("size")); }},
      {"resample1d",
       [](Case& c) { return resample1d(c["x"], c.integer("size"), interpolation(c)); }},
      {"interp2d", [](Case& c) { return interp2d(c["x"], c.integers("size"), interpolation(c)); }},
      {"upsample_nearest_2x", unary(upsample_nearest_2x)},
      {"upsample_bilinear_2x", unary(upsample_bilinear_2x)},
      {"downsample_avg_2x", unary(downsample_avg_2x)},
      {"image_normalize",
       [](Case& c) { return image_normalize(c["x"], c.numbers("mean"), c.numbers("std")); }},
      {"image_from_u8",
       [](Case& c) {
         return image_from_u8(c["pixels"], {.scale = c.number("scale"), .bias = c.number("bias")});
       }},
  };
}

Results run_dpmpp_2m_step(Case& c) {
  const auto [sample, x0] = dpmpp_2m_step(c["x"], c["eps"], c["x0_prev"],
                                          {.sigma = c.number("sigma"),
                                           .c_x = c.number("c_x"),
                                           .c_x0 = c.number("c_x0"),
                                           .c_x0_prev = c.number("c_x0_prev")});
  return {sample, x0};
}

StftOptions framing(Case& c) {
  return {.n_fft = c.integer("n_fft"),
          .hop = c.integer("hop"),
          .win_length = c.integer("win_length"),
          .center = c.flag("center", true)};
}

Tensor run_mel_filterbank(Case& c) {
  using enum MelScale;
  return mel_filterbank({.sample_rate = c.integer("sample_rate"),
                         .n_fft = c.integer("n_fft"),
                         .n_mels = c.integer("n_mels"),
                         .f_min = c.number("f_min"),
                         .f_max = c.number("f_max"),
                         .scale = c.choice<MelScale>("scale", {{"slaney", slaney}, {"htk", htk}})});
}

Ops diffusion_and_audio_ops() {
  return {
      {"timestep_embedding",
       [](Case& c) {
         return timestep_embedding(c["timesteps"], c.integer("dim"),
                                   {.max_period = c.number("max_period", 10000)});
       }},
      {"ddim_step",
       [](Case& c) {
         return ddim_step(c["x"], c["eps"],
                          {.alpha = c.number("alpha"),
                           .alpha_prev = c.number("alpha_prev"),
                           .sigma = c.number("sigma")});
       }},
      {"euler_step",
       [](Case& c) {
         return euler_step(c["x"], c["eps"],
                           {.sigma = c.number("sigma"), .sigma_prev = c.number("sigma_prev")});
       }},
      {"dpmpp_2m_step", run_dpmpp_2m_step},
      {"stft", [](Case& c) { return stft(c["x"], framing(c)); }},
      {"stft_magnitude", [](Case& c) { return stft_magnitude(c["x"], framing(c)); }},
      {"istft", [](Case& c) { return istft(c["spectrum"], framing(c), c.integer("length")); }},
      {"mel_filterbank", run_mel_filterbank},
  };
}

FftOptions fft_options(Case& c) {
  using enum FftNorm;
  return {.n = c.has("n") ? std::optional(c.integer("n")) : std::nullopt,
          .dim = c.dim(),
          .norm = c.choice<FftNorm>(
              "norm", {{"backward", backward}, {"forward", forward}, {"ortho", ortho}})};
}

Results both(const Sorted& sorted) { return {sorted.values, sorted.indices}; }

RecurrentWeights recurrent_weights(Case& c) {
  return {c["weight_ih"], c["weight_hh"], c.optional("bias_ih"), c.optional("bias_hh")};
}

Results run_lstm(Case& c) {
  const auto [y, state] = lstm(c["x"], recurrent_weights(c), {c["h"], c["c"]}, c.flag("reverse"));
  return {y, state.h, state.c};
}

Results run_gru(Case& c) {
  const auto [y, h] = gru(c["x"], recurrent_weights(c), c["h"], c.flag("reverse"));
  return {y, h};
}

Ops sequence_ops() {
  return {
      {"rfft", [](Case& c) { return rfft(c["x"], fft_options(c)); }},
      {"irfft", [](Case& c) { return irfft(c["spectrum"], fft_options(c)); }},
      {"sort", [](Case& c) { return both(sort(c["x"], c.dim(), c.flag("descending"))); }},
      {"argsort", [](Case& c) { return argsort(c["x"], c.dim(), c.flag("descending")); }},
      {"topk",
       [](Case& c) { return both(topk(c["x"], c.integer("k"), c.dim(), c.flag("largest"))); }},
      {"lstm", run_lstm},
      {"gru", run_gru},
  };
}

/// The parameter after one step for each of the case's gradients.
template <class Optimizer, class Options>
Tensor optimize(Case& c, const Options& options) {
  const Tensor parameter = c["parameter"].requires_grad_();
  const Tensor gradients = c["grads"];
  Optimizer optimizer({parameter}, options);
  for (int64_t step = 0; step < gradients.size(0); ++step) {
    parameter.set_grad(gradients[step]);
    optimizer.step();
  }
  return parameter;
}

Tensor run_sgd(Case& c) {
  return optimize<optim::SGD>(c, optim::SGDOptions{.lr = c.number("lr"),
                                                   .momentum = c.number("momentum"),
                                                   .weight_decay = c.number("weight_decay"),
                                                   .nesterov = c.flag("nesterov")});
}

template <class Optimizer, class Options>
Tensor run_adam(Case& c) {
  const std::vector<double> betas = c.numbers("betas");
  return optimize<Optimizer>(c, Options{.lr = c.number("lr"),
                                        .betas = {betas.at(0), betas.at(1)},
                                        .eps = c.number("eps"),
                                        .weight_decay = c.number("weight_decay")});
}

Ops optimizers() {
  return {{"sgd", run_sgd},
          {"adam", run_adam<optim::Adam, optim::AdamOptions>},
          {"adamw", run_adam<optim::AdamW, optim::AdamWOptions>}};
}

}  // namespace

const Ops& known_ops() {
  static const Ops all = [] {
    Ops ops;
    for (const auto family : {elementwise_ops, reductions_and_losses, shape_ops, layer_ops,
                              image_ops, diffusion_and_audio_ops, sequence_ops, optimizers}) {
      ops.merge(family());
    }
    return ops;
  }();
  return all;
}

}  // namespace tapegrad::conformance
