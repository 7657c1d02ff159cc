#pragma once

#include "tapegrad/kernels/wavenet.h"
#include "tapegrad/nn/containers.h"
#include "tapegrad/nn/conv.h"
#include "tapegrad/nn/linear.h"
#include "tapegrad/nn/model.h"
#include "tapegrad/nn/recurrent.h"

// The networks of Neural Amp Modeler. docs/effects.md has the keys of their configs.

namespace tapegrad::nn {

/// A causal network from mono sound to mono sound.
class EffectNetwork : public Component {
 public:
  /// The config of "standard", "lite", "feather", "nano" or "lstm".
  static Json architecture(const std::string& name);

  /// (N, T) to (N, T - context()).
  Tensor operator()(const Tensor& x) const;
  /// How many samples it hears before its first result.
  virtual int64_t context() const = 0;

  int sample_rate() const { return sample_rate_; }

  /// Writes a graph that plays as an Effect does. One that `streams` takes sound in blocks, with
  /// the state that the block before has left.
  void save_onnx(const std::string& path, bool streams = false) const;

 protected:
  explicit EffectNetwork(const Json& config);

  /// These take the sound to the level at which a network learns best, and back.
  double input_gain() const { return input_gain_; }
  double output_gain() const { return output_gain_; }

 private:
  virtual Tensor between_gains(const Tensor& x) const = 0;

  int sample_rate_;
  double input_gain_;
  double output_gain_;
};

/// Stacks of dilated convolutions, whose results add up.
class WaveNet : public EffectNetwork {
 public:
  static constexpr const char* class_name = "WaveNet";

  explicit WaveNet(const Json& config = architecture("standard"));

  int64_t context() const override { return context_; }
  /// The weights that its layers apply.
  WaveNetStacks<Tensor> stacks() const;
  /// The same with the input gain taken into them, so that only head_scale() is left to apply.
  WaveNetStacks<Tensor> folded_stacks() const;
  double head_scale() const { return output_gain(); }

 private:
  struct Block : Module {
    Block(int64_t channels, int64_t taps, int64_t dilation);

    int64_t dilation;
    Conv1d& conv;
    Conv1d& mix;
    Conv1d& out;
  };

  struct Stack : Module {
    Stack(const Json& config, int64_t inputs, int64_t outputs);

    std::optional<double> negative_slope;
    Conv1d& in;
    ModuleList<Block>& layers = add("layers", ModuleList<Block>());
    Conv1d& head;
  };

  Tensor between_gains(const Tensor& x) const override;

  ModuleList<Stack>& stacks_ = add("stacks", ModuleList<Stack>());
  int64_t context_ = 0;
};

/// LSTM layers that take one sample at a time, and a linear head.
class LstmEffect : public EffectNetwork {
 public:
  static constexpr const char* class_name = "LstmEffect";

  explicit LstmEffect(const Json& config = architecture("lstm"));

  /// Its memory has no end, so this only sets its state up. No gradient passes through it.
  int64_t context() const override { return warm_up_; }

  /// Of one layer, with the gains taken into them.
  struct Folded {
    /// (4 H, inputs + H)
    Tensor weight;
    Tensor bias;
  };
  std::vector<Folded> folded_layers() const;
  /// The weights of the last layer's units, and then the bias.
  Tensor folded_head() const;
  /// (layers, 2, H): each h and c when it starts to play. Unless its config has them, they are
  /// those after a second of silence.
  Tensor resting_state() const;

 private:
  Tensor between_gains(const Tensor& x) const override;

  int64_t layers_;
  int64_t units_;
  int64_t warm_up_;
  std::vector<float> resting_state_;
  LSTM& lstm_;
  Linear& head_;
};

}  // namespace tapegrad::nn
