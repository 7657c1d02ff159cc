#include "tapegrad/nn/models/diffwave.h"

#include <cmath>
#include <numbers>
#include <utility>

#include "autograd/onnx/tracer.h"
#include "kernels/checks.h"
#include "kernels/slots/conv.h"
#include "nn/models/audio_configs.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/autograd/record.h"
#include "tapegrad/kernels/sum.h"
#include "tapegrad/nn/activations.h"

namespace tapegrad::nn {
namespace {

constexpr int64_t time_width = 512;
/// The residual stream is divided by its gain after this many layers, to keep it within 16 bits.
constexpr size_t layers_between_rescaling = 8;

enum class Into : uint8_t { total, new_array };

/// total + conv1d(x, weight) + shift, for a kernel of 1 and a shift (N, C) or none, in one pass.
/// To be written into, `total` must be a temporary that no op has saved.
Tensor add_pointwise(Into into, const Tensor& total, const Tensor& x, const Tensor& weight,
                     const Tensor& shift = {}) {
  if (onnx::Tracer::current() != nullptr) {
    return total + conv1d(x, weight) +
           (shift.defined() ? shift.unsqueeze(2) : zeros({}, x.options()));
  }
  using kernels::as_volume;
  const Array input = as_volume(x.array());
  const Array filters = as_volume(weight.array());
  const Array y = into == Into::total ? total.array() : Array::empty_like(total.array());
  if (into == Into::total) {
    kernels::slots::conv_forward(input, filters, shift.array(), {}, {as_volume(y), true});
    y.mark_written();
  } else {
    kernels::convolve(input, filters, {}, {shift.array(), as_volume(total.array())}, as_volume(y));
  }
  return record("DiffWave's fused conv1d", y, {total, x, weight, shift},
                [x = save(x), weight = save(weight)](const Array& dy, Gradients& dx) {
                  kernels::conv_backward_input(dy, *weight, {}, dx[1]);
                  kernels::conv_backward_weight(*x, dy, {}, dx.accumulator(2));
                  if (const Gradient dshift = dx[3]) {
                    kernels::sum_to(dy, {dshift.array.unsqueeze(2), dshift.add});
                  }
                  dx.pass(0, dy);
                });
}

/// relu(layer(x)) for a kernel of 1, in one op unless a hook is to see the layer's own result.
Tensor rectified(const Conv1d& layer, const Tensor& x) {
  return layer.has_hooks() ? relu(layer(x))
                           : conv1d(x, layer.next_weight(), layer.bias, {.relu = true});
}

Tensor band_taps(int64_t n_mels) {
  const Tensor bands = arange(n_mels);
  const Tensor tap = bands.view({1, -1, 1}) - bands.view({-1, 1, 1}) + 1;
  return (tap == arange(3)).to(float32).reshape({-1, 3});
}

const bool has_diffwave = register_component<DiffWave, DiffWaveConfig>(DiffWaveConfig::class_name);

}  // namespace

struct DiffWave::ResidualLayer : Module {
  ResidualLayer(int64_t c, int64_t n_mels, int64_t dilation)
      : time(add("time", Linear(time_width, c))),
        dilated(add("dilated", Conv1d(c, 2 * c, 3, {.padding = dilation, .dilation = dilation}))),
        mel(add("mel", Conv1d(n_mels, 2 * c, 1))),
        out(add("out", Conv1d(c, 2 * c, 1))),
        dilation(dilation) {
    remember<ResidualLayer>(c, n_mels, dilation);
  }

  /// Of x / gain.
  Tensor gate(const Tensor& x, double gain, const Tensor& spectrogram) const {
    const Tensor h = conv1d(x, dilated.next_weight() * (1 / gain), dilated.bias + mel.bias,
                            {.padding = dilation, .dilation = dilation});
    return gated_tanh(add_pointwise(Into::total, h, spectrogram, mel.next_weight()), 1);
  }

  Linear& time;
  Conv1d& dilated;
  Conv1d& mel;
  Conv1d& out;
  int64_t dilation;
};

DiffWave::DiffWave(const DiffWaveConfig& config)
    : DenoisingNetwork(Json::parse(config.to_json(), "DiffWave")),
      config_(checked(config)),
      time_(add("time", Sequential(Linear(128, time_width), SiLU(), Linear(time_width, time_width),
                                   SiLU()))),
      upsample_(add("upsample", ModuleList<ConvTranspose2d>())),
      conv_in_(add("conv_in", Conv1d(1, config.residual_channels, 1))),
      layers_(add("layers", ModuleList<ResidualLayer>())),
      conv_skip_(add("conv_skip", Conv1d(config.residual_channels, config.residual_channels, 1))),
      conv_out_(add("conv_out", Conv1d(config.residual_channels, 1, 1))),
      taps_(add_buffer("taps", band_taps(config.n_mels), {.persistent = false})) {
  for (const int64_t s : config.upsample_strides) {
    upsample_.push_back(
        ConvTranspose2d(1, 1, {3, 2 * s}, {.stride = {1, s}, .padding = {1, s / 2}}));
  }
  for (int64_t i = 0; i < config.residual_layers; ++i) {
    layers_.push_back(ResidualLayer(config.residual_channels, config.n_mels,
                                    int64_t{1} << (i % config.dilation_cycle)));
  }
  remember<DiffWave>(config);
}

// Each 2-D layer of one channel runs as a 1-D layer with a banded weight, whose channels are the
// bands. That fills the vector units, and leaves the result channels-last.
Tensor DiffWave::upsample(Tensor mel) const {
  const int64_t bands = config_.n_mels;
  for (size_t i = 0; i < upsample_.size(); ++i) {
    const int64_t s = config_.upsample_strides[i];
    const int64_t length = mel.size(2) * s;
    const Tensor weight =
        matmul(taps_, upsample_[i].next_weight()[0][0]).view({bands, bands, 2 * s});
    mel = conv_transpose1d(mel, weight, upsample_[i].bias.expand({bands}),
                           {.stride = s, .padding = s / 2});
    // An odd stride makes one position too many.
    mel = leaky_relu(s % 2 == 0 ? mel : mel.narrow(2, 0, length), 0.4);
  }
  return mel;
}

Tensor DiffWave::operator()(const Tensor& wave, const Tensor& timesteps, const Tensor& mel) const {
  require_not_moved();
  const kernels::Check check("DiffWave");
  check.floats("the wave", wave.array(), 3);
  check.floats("the spectrogram", mel.array(), 3);
  const int64_t n = mel.size(0);
  check.that(n > 0 && mel.size(1) == config_.n_mels,
             "the spectrogram must be (N, {}, frames), but is {}", config_.n_mels, mel.shape());
  check.activation("the wave", wave.array(), {n, 1, mel.size(2) * config_.hop()}, wave.array());
  check.that(timesteps.shape() == Shape{n}, "the timesteps must be ({}), but are {}", n,
             timesteps.array());

  const Tensor time = time_(timestep_embedding(timesteps.to(taps_.dtype()), 128));
  const Tensor spectrogram = upsample(mel.to(wave.dtype()));
  const int64_t c = config_.residual_channels;
  const double skip_scale = 1 / std::sqrt(config_.residual_layers);
  Tensor skip_bias = layers_[0].out.bias;
  for (size_t i = 1; i < layers_.size(); ++i) skip_bias = skip_bias + layers_[i].out.bias;

  // x carries the time shift of the layer that reads it. Swapping one shift for the next is then
  // part of a bias, and takes no pass of its own. Nor does dividing by the root of 2 after each
  // layer: x grows by that gain instead, and the weights make up for it.
  double gain = 1;
  Tensor shift = layers_[0].time(time);
  Tensor x = rectified(conv_in_, wave) + shift.to(wave.dtype()).unsqueeze(2);
  Tensor skips;
  for (size_t i = 0; i < layers_.size(); ++i) {
    const ResidualLayer& layer = layers_[i];
    const Tensor gated = layer.gate(x, gain, spectrogram);
    const Tensor out_weight = layer.out.next_weight();
    const Tensor to_skip = out_weight.narrow(0, c, c) * skip_scale;
    skips = i == 0 ? conv1d(gated, to_skip, skip_bias.narrow(0, c, c) * skip_scale)
                   : add_pointwise(Into::total, skips, gated, to_skip);
    if (i + 1 == layers_.size()) break;

    if ((i + 1) % layers_between_rescaling == 0) x = x * (1 / std::exchange(gain, 1));
    const Tensor bias = layer.out.bias.narrow(0, 0, c) - shift;
    shift = layers_[i + 1].time(time);
    x = add_pointwise(Into::new_array, x, gated, out_weight.narrow(0, 0, c) * gain,
                      weighted_sum(gain, bias, gain * std::numbers::sqrt2, shift));
    gain *= std::numbers::sqrt2;
  }
  return conv_out_(rectified(conv_skip_, skips));
}

}  // namespace tapegrad::nn
