#include "tapegrad/nn/audio/effect.h"

#include <gtest/gtest.h>

#include <cmath>

#include "io/file.h"
#include "support/errors.h"
#include "support/scratch.h"
#include "support/values.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/autograd/tape.h"
#include "tapegrad/core/threads.h"
#include "tapegrad/kernels/dispatch.h"

namespace tapegrad::test {
namespace {

using nn::EffectNetwork;

std::string nam_case(const std::string& name) {
  return TAPEGRAD_SOURCE_DIR "/tests/nn/effects/" + name + ".nam";
}

Tensor played(Effect effect, const Tensor& sound, int64_t block = INT64_MAX) {
  const std::vector<float> in = sound.to_vector();
  std::vector<float> out(in.size());
  for (int64_t done = 0; done < std::ssize(in); done += std::min(block, std::ssize(in)))
    effect.process(&in[done], &out[done], std::min(block, std::ssize(in) - done));
  return tensor(out);
}

SavedModel new_effect(const std::string& architecture) {
  nn::Model model;
  model.add("model", EffectNetwork::architecture(architecture)
                         .set("input_gain", 3.3)
                         .set("output_gain", 0.4)
                         .set("sample_rate", 8000));
  SavedModel saved = {model.configs(), model.state_dict()};
  saved.settings["task"] = "effect";
  return saved;
}

TEST(Effect, TheShapesAreThoseOfNeuralAmpModeler) {
  // Its counts, less the scale that ends its list.
  for (const auto& [name, count] :
       {std::pair{"standard", 13801}, {"lite", 6553}, {"feather", 3025}, {"nano", 841}}) {
    const nn::WaveNet network(EffectNetwork::architecture(name));
    EXPECT_EQ(network.parameter_count(), count);
    EXPECT_EQ(network.context(), 4092);
  }
  EXPECT_ERROR(EffectNetwork::architecture("huge"), "standard", "huge");
}

TEST(Effect, PlaysWhatItsNetworkComputesAfterSilenceInBlocksOfAnySize) {
  const Tensor sound = rand({3000}) - 0.5;
  for (const std::string& instructions : kernels::instruction_sets()) {
    kernels::use_instruction_set(instructions);
    for (const char* architecture : {"lite", "lstm"}) {
      const SavedModel saved = new_effect(architecture);
      const Tensor whole = played(Effect(saved), sound);
      for (const int64_t block : {7, 64, 1000})
        EXPECT_VALUES(played(Effect(saved), sound, block), whole);
      const nn::Model model(saved);
      const auto& network = model.get<EffectNetwork>();
      const kernels::PortableOnly plain;
      EXPECT_VALUES(whole, network(pad(sound, {network.context(), 0}).unsqueeze(0))[0], 1e-5);
    }
  }
  kernels::use_instruction_set(kernels::instruction_sets().front());
}

TEST(Effect, TakesWhatIsNotFiniteAsSilenceAndForgetsOnReset) {
  Effect effect(new_effect("lstm"));
  std::vector<float> bad = {0.5F, NAN, INFINITY, 0.25F};
  std::vector<float> good = {0.5F, 0, 0, 0.25F};
  effect.process(bad.data(), bad.data(), 4);
  effect.reset();
  effect.process(good.data(), good.data(), 4);
  EXPECT_EQ(bad, good);
}

TEST(WaveNetOp, CutsClipsForIdleThreadsAndGivesTheSameGradients) {
  const nn::WaveNet network(Json::parse(
      R"({"stacks": [{"channels": 5, "kernel_size": [3, 2], "dilations": [1, 50], "head_kernel_size": 2},
                     {"channels": 3, "kernel_size": 3, "dilations": [9], "negative_slope": 0.2}]})",
      "config"));
  const Tensor x = (rand({1, 2500}) - 0.5).requires_grad_();
  std::vector<Tensor> leaves = network.parameters();
  std::erase_if(leaves, [](const Tensor& leaf) { return !leaf.requires_grad(); });
  leaves.push_back(x);
  const auto run = [&] {
    const Tensor unrecorded = network(x)[0];
    Tape tape;
    const Tensor y = network(x);
    std::vector<Tensor> all = {unrecorded, y.detach()[0]};
    for (const Tensor& gradient : tape.grad(mean(y.square()), leaves))
      all.push_back(gradient.detach().flatten() * (gradient.numel() == x.numel() ? 1000 : 1));
    return cat(all);
  };
  const int threads = num_threads();
  set_num_threads(3);
  const Tensor fused = run();
  set_num_threads(threads);
  const kernels::PortableOnly plain;
  EXPECT_VALUES(fused, run(), 2e-5);
}

TEST(WaveNetOp, HasKnownValuesAndNamesWhatIsWrong) {
  // a = relu(2 (2 x[t - 2]) - (2 x[t]) + 0.5 + 3 x[t]), and y = 10 a + 1.
  const WaveNetStacks<Tensor> good = {{.in_weight = full({1, 1, 1}, 2),
                                       .layers = {{.weight = tensor({2, -1}, {1, 1, 2}),
                                                   .bias = tensor({0.5}),
                                                   .mix = full({1, 1, 1}, 3),
                                                   .dilation = 2}},
                                       .head_weight = full({1, 1, 1}, 10),
                                       .head_bias = tensor({1.0}),
                                       .negative_slope = 0}};
  const Tensor x = tensor({1, -2, 3, 4}, {1, 4});
  EXPECT_VALUES(wavenet(x, good), tensor({76, 1}, {1, 2}));
  EXPECT_ERROR(wavenet(x.slice(1, 2), good), "wavenet", "longer than the context of 2");
  EXPECT_ERROR(wavenet(x[0], good), "wavenet", "x");
  EXPECT_ERROR(wavenet(x, {}), "needs a stack");
  const auto with = [&](const auto& change) {
    WaveNetStacks<Tensor> stacks = good;
    change(stacks[0]);
    return wavenet(x, stacks);
  };
  EXPECT_ERROR(with([](auto& stack) { stack.layers[0].dilation = 0; }), "dilation");
  EXPECT_ERROR(with([](auto& stack) { stack.layers[0].mix = ones({2, 1, 1}); }), "mix");
  EXPECT_ERROR(with([](auto& stack) { stack.layers.clear(); }), "needs a layer");
  EXPECT_ERROR(with([](auto& stack) { stack.head_bias = ones({2}); }), "bias of head_weight");
  EXPECT_ERROR(with([](auto& stack) { stack.negative_slope = -1; }), "negative_slope");
}

// make_cases.py wrote these, with what Neural Amp Modeler's own code makes of a sound.
TEST(NamFile, PlaysAsInNeuralAmpModelerAlsoWhenWrittenAgain) {
  const Scratch scratch;
  for (const char* name : {"wavenet", "container", "lstm"}) {
    const Json known = Json::read(nam_case(name))["metadata"];
    const Tensor sound = tensor(known.get<std::vector<float>>("input"));
    SavedModel::load(nam_case(name)).save_nam(scratch / "again.nam");
    for (const std::string& file : {nam_case(name), scratch / "again.nam"}) {
      EXPECT_VALUES(played(Effect::load(file), sound),
                    tensor(known.get<std::vector<float>>("output")), 2e-6)
          << name;
    }
  }
}

TEST(NamFile, IsWrittenWithTheKeysAndTheWeightsOfItsOwnCode) {
  const Scratch scratch;
  for (const char* name : {"wavenet", "lstm"}) {
    SavedModel::load(nam_case(name)).save_nam(scratch / "again.nam");
    const Json ours = Json::read(scratch / "again.nam");
    const Json theirs = Json::read(nam_case(name));
    EXPECT_EQ(ours["version"], "0.5.4");
    EXPECT_EQ(ours["metadata"], theirs["metadata"]);
    EXPECT_EQ(ours.get<std::vector<float>>("weights"), theirs.get<std::vector<float>>("weights"));
    if (!theirs["config"].has("layers")) continue;
    for (const auto& [key, value] : theirs["config"]["layers"].items()[1].members())
      EXPECT_EQ(ours["config"]["layers"].items()[1][key], value) << key;
  }
}

TEST(NamFile, HasTheGainsInItsWeights) {
  const Scratch scratch;
  const Tensor sound = rand({500}) - 0.5;
  for (const char* architecture : {"nano", "lstm"}) {
    const SavedModel saved = new_effect(architecture);
    saved.save_nam(scratch / "model.nam");
    EXPECT_EQ(Effect::load(scratch / "model.nam").sample_rate(), 8000);
    EXPECT_VALUES(played(Effect::load(scratch / "model.nam"), sound), played(Effect(saved), sound));
  }
}

TEST(NamFile, ThatWouldSoundOtherwiseIsRefusedByName) {
  const Scratch scratch;
  const auto load = [&](const char* name, const std::string& from, const std::string& to) {
    std::string text = io::read_file(nam_case(name));
    return SavedModel::load(
        scratch.write("x.nam", text.replace(text.rfind(from), from.size(), to)));
  };
  EXPECT_ERROR(load("wavenet", R"("gated": false)", R"("gated": true)"), "x.nam", "gated");
  EXPECT_ERROR(load("wavenet", "Tanh", "Hardtanh"), "activation", "Hardtanh");
  EXPECT_ERROR(load("wavenet", "WaveNet", "ConvNet"), "architecture", "ConvNet");
  EXPECT_ERROR(load("wavenet", "0.5.4", "0.8.0"), "version", "0.8.0");
  EXPECT_ERROR(load("wavenet", R"("weights": [)", R"("weights": [1, )"), "its config takes");
  EXPECT_ERROR(load("wavenet", R"("kernel_size": 3)", R"("kernel_size": 4)"), "too few");
  EXPECT_ERROR(load("wavenet", R"("head_size": 1)", R"("head_size": 2)"), "head_size");
  EXPECT_ERROR(load("wavenet", "[1, 2, 8]", "[1, 2, 999999999]"), "x.nam", "dilations");
  EXPECT_ERROR(load("container", R"("active": false)", R"("active": true)"), "film", "inactive");
  EXPECT_ERROR(load("container", R"("none")", R"("blended")"), "gating_mode");
  EXPECT_ERROR(load("lstm", R"("input_size": 1)", R"("input_size": 2)"), "input_size");
  EXPECT_ERROR((SavedModel{.settings = {{"task", "image"}}}).save_nam(scratch / "y.nam"),
               "holds an effect");
}

}  // namespace
}  // namespace tapegrad::test
