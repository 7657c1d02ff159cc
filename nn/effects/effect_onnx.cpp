#include "nn/saved/model_files.h"
#include "tapegrad/autograd/onnx.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/nn/models/effect_networks.h"

namespace tapegrad::nn {
namespace {

using Tensors = std::vector<Tensor>;

/// From sound (N, T) and a state (N, size), to as much sound and the next state. A state of zeros
/// is that after a long silence.
struct Player {
  int64_t state_size = 0;
  std::function<Tensors(const Tensor& sound, const Tensor& state)> play;
};

/// Its state is the sound that it last heard.
Player player_with_context(const EffectNetwork& network) {
  return {network.context(), [&network](const Tensor& sound, const Tensor& state) {
            const Tensor heard = cat({state, sound}, 1);
            return Tensors{network(heard), heard.slice(1, sound.size(1))};
          }};
}

/// Its state is how far each h and c is from rest.
Player lstm_player(const LstmEffect& network) {
  const Tensor head = network.folded_head();
  const Tensor rest = network.resting_state().to(head.options()).flatten();
  const auto play = [=, layers = network.folded_layers()](const Tensor& sound,
                                                          const Tensor& state) {
    const int64_t units = head.size(0) - 1;
    Tensors memory = (state + rest).split(units, 1);
    Tensor x = sound.unsqueeze(2);
    for (size_t i = 0; const auto& [weight, bias] : layers) {
      const Pieces weights = weight.split({x.size(2), units}, 1);
      const auto [output, next] =
          lstm(x, {weights[0], weights[1], bias}, {memory[i], memory[i + 1]});
      x = output;
      memory[i++] = next.h;
      memory[i++] = next.c;
    }
    return Tensors{matmul(x, head.slice(0, 0, -1)) + head[-1], cat(memory, 1) - rest};
  };
  return {rest.numel(), play};
}

}  // namespace

void EffectNetwork::save_onnx(const std::string& path, bool streams) const {
  spare_checkpoint(path);
  const auto* recurrent = dynamic_cast<const LstmEffect*>(this);
  const Player player = recurrent != nullptr ? lstm_player(*recurrent) : player_with_context(*this);
  const TensorOptions there = {.device = parameters().front().device()};
  std::vector<OnnxInput> inputs = {
      {"input", zeros({1, 16}, there), {{0, "batch"}, {1, "samples"}}}};
  OnnxOptions file = {.metadata = {{"sample_rate", std::to_string(sample_rate())}}};
  if (streams) {
    inputs.push_back({"state", zeros({1, player.state_size}, there)});
    file.outputs.emplace_back("next_state");
  }
  const auto play = [&](const Tensors& given) {
    if (streams) return player.play(given[0], given[1]);
    return Tensors{player.play(given[0], zeros({given[0].size(0), player.state_size}, there))[0]};
  };
  tapegrad::save_onnx(path, play, inputs, file);
}

}  // namespace tapegrad::nn
