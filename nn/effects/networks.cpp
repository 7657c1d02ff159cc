#include "tapegrad/nn/models/effect_networks.h"

#include <cmath>

#include "io/audio/audio.h"
#include "io/file.h"
#include "kernels/checks.h"
#include "nn/effects/lstm_stream.h"
#include "nn/models/config_keys.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/autograd/tape.h"

namespace tapegrad::nn {
namespace {

constexpr int64_t most_context = int64_t{1} << 18U;

double gain_in(const Json& config, std::string_view key) {
  const double gain = config.get(key, 1.0);
  if (!std::isfinite(static_cast<float>(gain))) config[key].reject("a finite number");
  return gain;
}

std::vector<Json> list_in(const Json& list, size_t most) {
  std::vector<Json> items = list.items();
  if (items.empty() || items.size() > most) list.reject(text("a list of 1 to {}", most));
  return items;
}

int64_t channels_in(const Json& stack) { return bounded(stack["channels"], 1, 128); }

const bool has_effect_networks = register_component<WaveNet>(WaveNet::class_name) &&
                                 register_component<LstmEffect>(LstmEffect::class_name);

}  // namespace

Json EffectNetwork::architecture(const std::string& name) {
  if (name == "lstm") {
    return Json::object(
        {{"_class_name", LstmEffect::class_name}, {"hidden_size", 24}, {"num_layers", 1}});
  }
  const std::map<std::string, int> widths = {
      {"standard", 16}, {"lite", 12}, {"feather", 8}, {"nano", 4}};
  require(widths.contains(name),
          "the architecture must be standard, lite, feather, nano or lstm, but is \"{}\"",
          io::escaped(name));
  // All have twice the dilations from 1 to 512. The smaller ones narrow sooner.
  const auto stack = [](int channels, int first, int end) {
    Json dilations = Json::list();
    for (int i = first; i < end; ++i) dilations.push_back(1 << (i % 10));
    return Json::object({{"channels", channels},
                         {"kernel_size", 3},
                         {"dilations", dilations},
                         {"head_bias", first > 0}});
  };
  const int wide = name == "standard" ? 10 : 7;
  return Json::object({{"_class_name", WaveNet::class_name},
                       {"stacks", Json::list({stack(widths.at(name), 0, wide),
                                              stack(widths.at(name) / 2, wide, 20)})}});
}

EffectNetwork::EffectNetwork(const Json& config)
    : Component(config),
      sample_rate_(static_cast<int>(
          bounded(config.get<Json>("sample_rate", 48000), 1, io::max_sample_rate))),
      input_gain_(gain_in(config, "input_gain")),
      output_gain_(gain_in(config, "output_gain")) {
  config.ignore({"_class_name"});
}

Tensor EffectNetwork::operator()(const Tensor& x) const {
  require_not_moved();
  const kernels::Check check("EffectNetwork");
  check.floats("x", x.array(), 2);
  check.that(x.size(1) > context(), "x must be longer than the context of {} samples, but is {}",
             context(), x.shape());
  return output_gain_ * between_gains(input_gain_ * x);
}

WaveNet::Block::Block(int64_t channels, int64_t taps, int64_t dilation)
    : dilation(dilation),
      conv(add("conv", Conv1d(channels, channels, taps))),
      mix(add("mix", Conv1d(1, channels, 1, {.bias = false}))),
      out(add("out", Conv1d(channels, channels, 1))) {}

WaveNet::Stack::Stack(const Json& config, int64_t inputs, int64_t outputs)
    : negative_slope(config.get<std::optional<double>>("negative_slope", {})),
      in(add("in", Conv1d(inputs, channels_in(config), 1, {.bias = false}))),
      head(add("head", Conv1d(channels_in(config), outputs,
                              bounded(config.get<Json>("head_kernel_size", 1), 1, 64),
                              {.bias = config.get("head_bias", true)}))) {
  if (const double slope = negative_slope.value_or(0); !(slope >= 0 && slope <= 1))
    config["negative_slope"].reject("from 0 to 1");
  const std::vector<Json> dilations = list_in(config["dilations"], 64);
  const Json size = config["kernel_size"];
  const std::vector<Json> taps =
      size.is_list() ? size.items() : std::vector(dilations.size(), size);
  if (taps.size() != dilations.size()) size.reject("a number, or one for each dilation");
  for (size_t i = 0; i < taps.size(); ++i) {
    layers.push_back(Block(channels_in(config), bounded(taps[i], 1, 64),
                           bounded(dilations[i], 1, most_context)));
  }
  config.reject_unknown_keys();
}

WaveNet::WaveNet(const Json& config) : EffectNetwork(config) {
  const std::vector<Json> stacks = list_in(config["stacks"], 4);
  for (size_t i = 0; i < stacks.size(); ++i) {
    const Stack& stack =
        stacks_.push_back(Stack(stacks[i], i > 0 ? channels_in(stacks[i - 1]) : 1,
                                i + 1 < stacks.size() ? channels_in(stacks[i + 1]) : 1));
    for (const Block& block : stack.layers)
      context_ += (block.conv.weight.size(2) - 1) * block.dilation;
    context_ += stack.head.weight.size(2) - 1;
  }
  // Nothing reads its result, but a .nam file has its weights.
  const ModuleList<Block>& last = stacks_[stacks.size() - 1].layers;
  last[last.size() - 1].out.freeze();
  require(context_ <= most_context, "{}: a WaveNet may hear {} samples, but this one takes {}",
          config.source(), most_context, context_);
  config.reject_unknown_keys();
  remember<WaveNet>(config);
}

WaveNetStacks<Tensor> WaveNet::stacks() const {
  WaveNetStacks<Tensor> all;
  for (const Stack& stack : stacks_) {
    all.push_back({stack.in.effective_weight(),
                   {},
                   stack.head.effective_weight(),
                   stack.head.bias,
                   stack.negative_slope});
    for (const Block& block : stack.layers) {
      all.back().layers.push_back({block.conv.effective_weight(), block.conv.bias,
                                   block.mix.effective_weight(), block.out.effective_weight(),
                                   block.out.bias, block.dilation});
    }
  }
  return all;
}

WaveNetStacks<Tensor> WaveNet::folded_stacks() const {
  WaveNetStacks<Tensor> all = stacks();
  all.front().in_weight = input_gain() * all.front().in_weight;
  for (WaveNetStack<Tensor>& stack : all) {
    for (WaveNetLayer<Tensor>& layer : stack.layers) layer.mix = input_gain() * layer.mix;
  }
  return all;
}

Tensor WaveNet::between_gains(const Tensor& x) const { return wavenet(x, stacks()); }

LstmEffect::LstmEffect(const Json& config)
    : EffectNetwork(config),
      layers_(bounded(config["num_layers"], 1, 16)),
      units_(bounded(config["hidden_size"], 1, 512)),
      warm_up_(bounded(config.get<Json>("warm_up", 1024), 1, most_context)),
      resting_state_(config.get<std::vector<float>>("resting_state", {})),
      lstm_(add("lstm", LSTM(1, units_, {.num_layers = layers_}))),
      head_(add("head", Linear(units_, 1))) {
  if (!resting_state_.empty() && std::ssize(resting_state_) != 2 * layers_ * units_)
    config["resting_state"].reject(text("{} numbers", 2 * layers_ * units_));
  config.reject_unknown_keys();
  remember<LstmEffect>(config);
}

Tensor LstmEffect::between_gains(const Tensor& x) const {
  const Tensor steps = x.unsqueeze(2);
  LSTMState state;
  {
    const NoGrad no_grad;
    state = lstm_(steps.slice(1, 0, warm_up_)).state;
  }
  // Time comes first in the memory of its output.
  const Tensor units = lstm_(steps.slice(1, warm_up_), state).output.transpose(0, 1);
  return head_(units).squeeze(2).transpose(0, 1);
}

std::vector<LstmEffect::Folded> LstmEffect::folded_layers() const {
  std::vector<Folded> all;
  all.reserve(layers_);
  for (int64_t i = 0; i < layers_; ++i) {
    const RecurrentWeights w = lstm_.weights(i);
    all.push_back(
        {cat({(i == 0 ? input_gain() : 1) * w.weight_ih, w.weight_hh}, 1), w.bias_ih + w.bias_hh});
  }
  return all;
}

Tensor LstmEffect::folded_head() const {
  return output_gain() * cat({head_.effective_weight()[0], head_.bias});
}

Tensor LstmEffect::resting_state() const {
  if (!resting_state_.empty()) return tensor(resting_state_, {layers_, 2, units_});
  kernels::LstmStream stream = lstm_stream(*this, zeros({layers_, 2, units_}));
  std::vector<float> silence(sample_rate());
  stream.process(silence.data(), silence.data(), sample_rate());
  return Tensor(stream.state());
}

}  // namespace tapegrad::nn
