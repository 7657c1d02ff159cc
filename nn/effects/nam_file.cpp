// Neural Amp Modeler's files: JSON, with a config and all weights in one list.

#include <algorithm>

#include "io/file.h"
#include "io/folder.h"
#include "nn/models/config_keys.h"
#include "nn/module/borrowed_random.h"
#include "nn/saved/model_files.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/autograd/tape.h"
#include "tapegrad/nn/models/effect_networks.h"

namespace tapegrad {
namespace {

using nn::accept_only;

/// What its plug-in assumes of a file that does not say.
constexpr int usual_nam_rate = 48000;
constexpr double usual_leak = 0.01;

/// Each layer may have a value of its own, or all share one.
std::vector<Json> for_each_layer(const Json& value) {
  return value.is_list() ? value.items() : std::vector{value};
}

Json negative_slope_of(const Json& activation) {
  const Json type = activation.is_object() ? activation["type"] : activation;
  if (type == "Tanh") return {};
  if (type == "ReLU") return 0.0;
  if (type != "LeakyReLU") type.reject("Tanh, ReLU or LeakyReLU (nothing else is supported)");
  return activation.is_object() ? activation.get("negative_slope", usual_leak) : usual_leak;
}

/// Fails for whatever would make a layer more than what `wavenet` computes.
void check_plain(const Json& stack) {
  accept_only(stack, "gated", {false});
  accept_only(stack, "bottleneck", {stack["channels"]});
  for (const char* key : {"condition_size", "groups_input", "groups_input_mixin"})
    accept_only(stack, key, {1});
  for (const Json& mode : for_each_layer(stack.get<Json>("gating_mode", "none"))) {
    if (mode != "none") mode.reject("\"none\" (nothing else is supported)");
  }
  for (const auto& [key, part] : stack.members()) {
    const bool is_needed = key == "layer1x1";
    if (!is_needed && key != "head1x1" && !key.ends_with("_film")) continue;
    if (!part.is_object()) accept_only(stack, key, {is_needed});
    if (part.is_object() && part.get("active", true) != is_needed)
      part.reject(is_needed ? "active" : "inactive (nothing else is supported)");
    if (is_needed && part.is_object()) accept_only(part, "groups", {1});
  }
}

Json stack_config(const Json& stack, const Json& outputs) {
  check_plain(stack);
  const std::vector<Json> activations = for_each_layer(stack["activation"]);
  const Json slope = activations.empty() ? Json() : negative_slope_of(activations[0]);
  for (const Json& activation : activations) {
    if (negative_slope_of(activation) != slope) activation.reject("the same in all layers");
  }
  const bool has_head = stack.has("head") && !stack["head"].is_null();
  accept_only(has_head ? stack["head"] : stack, has_head ? "out_channels" : "head_size", {outputs});
  return Json::object(
      {{"channels", stack["channels"]},
       {"kernel_size", stack[stack.has("kernel_sizes") ? "kernel_sizes" : "kernel_size"]},
       {"dilations", stack["dilations"]},
       {"negative_slope", slope},
       {"head_kernel_size", has_head ? stack["head"]["kernel_size"] : 1},
       {"head_bias", has_head ? stack["head"]["bias"] : stack["head_bias"]}});
}

/// Hands the list out in pieces.
class WeightList {
 public:
  explicit WeightList(const Json& file)
      : source_(file.source()), values_(tensor(file.get<std::vector<float>>("weights"))) {}

  Tensor take(const Shape& shape) {
    require(taken_ + shape.numel() <= values_.numel(),
            "{}: it has {} weights, which are too few for its config", source_, values_.numel());
    return values_.narrow(0, std::exchange(taken_, taken_ + shape.numel()), shape.numel())
        .view(shape);
  }
  Tensor fill(const Tensor& part) { return part.defined() ? part.copy_(take(part.shape())) : part; }
  void finish() const {
    require(taken_ == values_.numel(), "{}: it has {} weights, but its config takes {}", source_,
            values_.numel(), taken_);
  }

 private:
  std::string source_;
  Tensor values_;
  int64_t taken_ = 0;
};

/// Gives errors about our config the file's name.
Json config_from(const Json& file, const Json& config) {
  const auto rate = file.get<std::optional<double>>("sample_rate", {}).value_or(-1);
  const int64_t whole = rate > 0 ? std::llround(std::min(rate, 1e9)) : usual_nam_rate;
  return Json::parse(Json(config).set("sample_rate", whole).dump(), file.source());
}

SavedModel saved_effect(const Json& config, StateDict weights) {
  for (auto& [name, weight] : weights) weight = weight.detach();
  return {.settings = {{"task", "effect"}, {"model", config.dump(2)}}, .weights = weights};
}

SavedModel read_wavenet(const Json& file, WeightList& list) {
  const Json theirs = file["config"];
  accept_only(theirs, "head", {Json()});
  accept_only(theirs, "condition_dsp", {Json()});
  accept_only(theirs, "in_channels", {1});
  const std::vector<Json> layers = theirs["layers"].items();
  if (layers.empty()) theirs["layers"].reject("a list of stacks");
  Json stacks = Json::list();
  for (size_t i = 0; i < layers.size(); ++i) {
    const Json outputs = i + 1 < layers.size() ? layers[i + 1]["channels"] : 1;
    accept_only(layers[i], "input_size", {i > 0 ? layers[i - 1]["channels"] : 1});
    stacks.push_back(stack_config(layers[i], outputs));
  }
  Json config = config_from(
      file, Json::object({{"_class_name", nn::WaveNet::class_name}, {"stacks", stacks}}));
  const nn::WaveNet network(config);
  map_parts(network.stacks(), [&](const Tensor& part) { return list.fill(part); });
  // Players take the scale from here, and not from the config.
  return saved_effect(config.set("output_gain", list.take({}).item()), network.state_dict());
}

SavedModel read_lstm(const Json& file, WeightList& list) {
  const Json theirs = file["config"];
  accept_only(theirs, "input_size", {1});
  Json config = config_from(file, Json::object({{"_class_name", nn::LstmEffect::class_name},
                                                {"hidden_size", theirs["hidden_size"]},
                                                {"num_layers", theirs["num_layers"]}}));
  const StateDict weights = nn::LstmEffect(config).state_dict();
  const auto units = config.get<int64_t>("hidden_size");
  std::vector<Tensor> states;
  for (int64_t i = 0; i < config.get<int64_t>("num_layers"); ++i) {
    const auto part = [&](const char* name) { return weights.at(text("lstm.{}_l{}", name, i)); };
    const int64_t inputs = part("weight_ih").size(1);
    const Pieces both = list.take({4 * units, inputs + units}).split({inputs, units}, 1);
    part("weight_ih").copy_(both[0]);
    part("weight_hh").copy_(both[1]);
    list.fill(part("bias_ih"));
    part("bias_hh").zero_();
    states.push_back(list.take({2 * units}));
  }
  list.fill(weights.at("head.weight"));
  list.fill(weights.at("head.bias"));
  return saved_effect(config.set("resting_state", cat(states).to_vector()), weights);
}

/// Version 0.5 has one kernel size, a head of one tap and activations without options. Every player
/// reads it, so it is written wherever it is enough.
bool fits_old_version(const WaveNetStack<Tensor>& stack) {
  return !stack.negative_slope && stack.head_weight.size(2) == 1 &&
         std::ranges::all_of(stack.layers, [&](const auto& layer) {
           return layer.weight.size(2) == stack.layers[0].weight.size(2);
         });
}

Json nam_stack(const WaveNetStack<Tensor>& stack, bool is_old) {
  const Json activation =
      stack.negative_slope
          ? Json::object({{"type", "LeakyReLU"}, {"negative_slope", stack.negative_slope}})
          : Json::object({{"type", "Tanh"}});
  Json taps = Json::list();
  Json dilations = Json::list();
  for (const WaveNetLayer<Tensor>& layer : stack.layers) {
    taps.push_back(layer.weight.size(2));
    dilations.push_back(layer.dilation);
  }
  Json json = Json::object({{"input_size", stack.in_weight.size(1)},
                            {"condition_size", 1},
                            {"channels", stack.in_weight.size(0)},
                            {"dilations", dilations}});
  const Json head = Json::object({{"out_channels", stack.head_weight.size(0)},
                                  {"kernel_size", stack.head_weight.size(2)},
                                  {"bias", stack.head_bias.defined()}});
  if (is_old) {
    return json.set("kernel_size", taps.items()[0])
        .set("activation", "Tanh")
        .set("gated", false)
        .set("head_size", head["out_channels"])
        .set("head_bias", head["bias"]);
  }
  const auto for_all = [&](const Json& value) { return std::vector(stack.layers.size(), value); };
  return json.set("kernel_sizes", taps)
      .set("activation", for_all(activation))
      .set("gating_mode", for_all("none"))
      .set("secondary_activation", for_all(Json()))
      .set("head", head);
}

Json nam_json(const char* version, const char* architecture, const Json& config,
              const std::vector<Tensor>& parts) {
  std::vector<float> weights;
  for (const Tensor& part : parts) {
    if (part.defined()) std::ranges::copy(part.to_vector(), std::back_inserter(weights));
  }
  return Json::object({{"version", version},
                       {"metadata", Json::object()},
                       {"architecture", architecture},
                       {"config", config},
                       {"weights", std::vector<double>(weights.begin(), weights.end())}});
}

Json nam_json(const nn::WaveNet& network) {
  const WaveNetStacks<Tensor> stacks = network.folded_stacks();
  const bool is_old = std::ranges::all_of(stacks, fits_old_version);
  Json layers = Json::list();
  for (const WaveNetStack<Tensor>& stack : stacks) layers.push_back(nam_stack(stack, is_old));
  std::vector<Tensor> parts;
  map_parts(stacks, [&](const Tensor& part) { return parts.emplace_back(part); });
  parts.push_back(tensor(network.head_scale()));
  return nam_json(
      is_old ? "0.5.4" : "0.7.0", "WaveNet",
      Json::object({{"layers", layers}, {"head", Json()}, {"head_scale", parts.back().item()}}),
      parts);
}

Json nam_json(const nn::LstmEffect& network) {
  const Tensor state = network.resting_state();
  std::vector<Tensor> parts;
  for (int64_t i = 0; const auto& [weight, bias] : network.folded_layers())
    parts.insert(parts.end(), {weight, bias, state[i++]});
  parts.push_back(network.folded_head());
  return nam_json(
      "0.5.4", "LSTM",
      Json::object(
          {{"input_size", 1}, {"hidden_size", state.size(2)}, {"num_layers", state.size(0)}}),
      parts);
}

}  // namespace

SavedModel read_nam(const std::string& path) {
  const NoGrad no_grad;
  const BorrowedRandom random;
  Json file = Json::read(path);
  const auto version = file.get<std::string>("version");
  if (!version.starts_with("0.5.") && !version.starts_with("0.6.") && !version.starts_with("0.7."))
    file["version"].reject("from 0.5 to 0.7");
  const Json credits = file.get("metadata", Json());
  // It holds one capture in several sizes, of which the last is the best.
  if (file["architecture"] == "SlimmableContainer") {
    const Json sizes = file["config"]["submodels"];
    if (sizes.items().empty()) sizes.reject("a list of models");
    const Json rate = file.get("sample_rate", Json());
    file = sizes.items().back()["model"];
    if (!file.has("sample_rate")) file.set("sample_rate", rate);
  }
  const Json architecture = file["architecture"];
  if (architecture != "WaveNet" && architecture != "LSTM")
    architecture.reject("WaveNet or LSTM (nothing else is supported)");
  WeightList list(file);
  SavedModel model = architecture == "LSTM" ? read_lstm(file, list) : read_wavenet(file, list);
  list.finish();
  if (credits.is_object()) model.settings["nam_metadata"] = credits.dump();
  return model;
}

void SavedModel::save_nam(const std::string& path) const {
  const NoGrad no_grad;
  require(task() == "effect", "a .nam file holds an effect, but {} is a model of the task {}",
          source, io::escaped(task()));
  spare_checkpoint(path);
  const nn::Model model(*this);
  const auto& network = model.get<nn::EffectNetwork>();
  const auto* lstm = dynamic_cast<const nn::LstmEffect*>(&network);
  Json file = lstm != nullptr ? nam_json(*lstm) : nam_json(model.get<nn::WaveNet>());
  if (settings.contains("nam_metadata"))
    file.set("metadata", Json::parse(setting("nam_metadata"), source));
  io::make_parent_folders(path);
  io::write_file(path, file.set("sample_rate", network.sample_rate()).dump());
}

}  // namespace tapegrad
