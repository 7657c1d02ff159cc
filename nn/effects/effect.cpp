#include "tapegrad/nn/audio/effect.h"

#include <algorithm>
#include <cmath>
#include <variant>

#include "core/check.h"
#include "core/subnormals.h"
#include "nn/effects/lstm_stream.h"
#include "nn/module/module_tree.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/autograd/tape.h"

namespace tapegrad {
namespace {

using Stream = std::variant<kernels::WaveNetStream, kernels::LstmStream>;

Array on_host(const Tensor& x) {
  return x.defined() ? x.to({float32, cpu}).contiguous().array() : Array();
}

Stream resting_stream(const nn::EffectNetwork& network) {
  const NoGrad no_grad;
  if (const auto* lstm = dynamic_cast<const nn::LstmEffect*>(&network))
    return nn::lstm_stream(*lstm, lstm->resting_state());
  const auto* wavenet = dynamic_cast<const nn::WaveNet*>(&network);
  require(wavenet != nullptr, "Effect: it plays a WaveNet or an LstmEffect, but not a {}",
          nn::type_name(typeid(network)));
  WaveNetStacks<Tensor> stacks = wavenet->folded_stacks();
  for (Tensor* part : {&stacks.back().head_weight, &stacks.back().head_bias}) {
    if (part->defined()) *part = wavenet->head_scale() * *part;
  }
  kernels::WaveNetStream stream{kernels::Circuit(map_parts(stacks, on_host))};
  std::vector<float> silence(network.context());
  stream.process(silence.data(), silence.data(), network.context());
  return stream;
}

}  // namespace

kernels::LstmStream nn::lstm_stream(const LstmEffect& network, const Tensor& state) {
  std::vector<kernels::LstmStream::Layer> layers;
  std::ranges::transform(network.folded_layers(), std::back_inserter(layers), [](const auto& own) {
    return kernels::LstmStream::Layer{on_host(own.weight), on_host(own.bias)};
  });
  return {layers, on_host(network.folded_head()), on_host(state)};
}

struct Effect::Streams {
  Stream resting;
  Stream playing = resting;
};

Effect::Effect(const SavedModel& model)
    : Effect(nn::Model(model.require_task("effect")).get<nn::EffectNetwork>()) {}

Effect::Effect(const nn::EffectNetwork& network)
    : sample_rate_(network.sample_rate()),
      streams_(std::make_unique<Streams>(Streams{resting_stream(network)})) {
  // The first call picks the instruction set and binds the functions that it calls.
  float sample = 0;
  process(&sample, &sample, 1);
  reset();
}

Effect::Effect(Effect&&) noexcept = default;
Effect& Effect::operator=(Effect&&) noexcept = default;
Effect::~Effect() = default;

void Effect::process(const float* in, float* out, int64_t count) noexcept {
  const FlushSubnormals flush;
  // An LSTM would never forget a NaN.
  for (int64_t i = 0; i < count; ++i) out[i] = streams_ && std::isfinite(in[i]) ? in[i] : 0;
  if (!streams_) return;
  if (auto* wavenet = std::get_if<0>(&streams_->playing)) wavenet->process(out, out, count);
  if (auto* lstm = std::get_if<1>(&streams_->playing)) lstm->process(out, out, count);
}

void Effect::reset() noexcept {  // NOLINT(bugprone-exception-escape): the sizes are the same.
  if (streams_) streams_->playing = streams_->resting;
}

}  // namespace tapegrad
