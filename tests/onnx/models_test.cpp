#include "onnx/runtime.h"
#include "support/errors.h"
#include "support/pedal.h"
#include "support/values.h"
#include "tapegrad/tapegrad.h"

namespace tapegrad::test {
namespace {

using OnnxModels = WithRuntime;

constexpr double tolerance = 2e-3;

/// Last layers start at zero, and would hide all before them.
template <class M>
M stirred(M module, double by = 0.05) {
  for (const Tensor& weight : module.parameters()) weight.add_(randn_like(weight), by);
  return module;
}

nn::UNet2dConfig small_unet(int64_t in, int64_t out) {
  return {.sample_size = 8,
          .in_channels = in,
          .out_channels = out,
          .block_out_channels = {8, 16},
          .layers_per_block = 1,
          .norm_num_groups = 4};
}

TEST_F(OnnxModels, EverySamplerWithClassesTagsAGuideAndAMargin) {
  nn::UNet2dConfig config = small_unet(3, 3);
  config.num_class_embeds = 4;
  nn::Model parts;
  const int64_t width = parts.add("model", nn::UNet2d(config)).embedding_width();
  parts.add("autoguide", nn::UNet2d(config));
  parts.add("tags", nn::Tags(nn::Vocabulary({"red", "box"}), width));
  const Pipeline pipeline(
      DiffusionModel(stirred(std::move(parts)),
                     {.height = 7, .width = 6, .classes = {"a", "b", "c"}, .autoguidance = 2}));
  const Tensor noise = randn({4, 3, 7, 6});
  const Tensor labels = tensor({2, 0, 3, 1}, integers);
  const Tensor tags = tensor({{1, 0}, {0, 0}, {1, 1}, {0, 1}});
  std::vector<Job> jobs;
  std::vector<Tensor> expected;
  using enum Sampler;
  for (const Sampler sampler : {ddpm, ddim, euler, heun, dpmpp_2m}) {
    jobs.push_back(
        {scratch / to_string(sampler), {{"noise", noise}, {"class", labels}, {"tags", tags}}});
    pipeline.save_onnx(jobs.back().graph, {.steps = 3, .sampler = sampler});
    expected.push_back(pipeline.sample({.steps = 3,
                                        .sampler = sampler,
                                        .noise = noise,
                                        .batch_size = 3,
                                        .inputs = {{"labels", labels}, {"tags", tags}}}));
  }
  SampleOptions fixed = {.steps = 1,
                         .label = "b",
                         .prompt = "red",
                         .negative = "box",
                         .height = 8,
                         .width = 10,
                         .tile = true};
  pipeline.save_onnx(graph, fixed);
  fixed.noise = randn({1, 3, 8, 10});
  jobs.push_back({graph, {{"noise", fixed.noise}}});
  expected.push_back(pipeline.sample(fixed));
  for (size_t i = 0; const StateDict& outputs : run_all(jobs))
    EXPECT_VALUES(outputs.at("sample"), expected[i++], tolerance) << i;
}

TEST_F(OnnxModels, ADiTAndAUNetOnPatches) {
  Json folded = Json::parse(small_unet(4, 4).to_json(), "");
  const std::vector<Pipeline> pipelines = {
      Pipeline(stirred(nn::DiT(nn::DiTConfig::from_json(
          R"({"sample_size": 8, "in_channels": 4, "num_layers": 2, "num_attention_heads": 2,
              "attention_head_dim": 8, "num_embeds_ada_norm": 0})")))),
      Pipeline(stirred(nn::FoldedUNet(folded.set("patch_size", 2))))};
  const Tensor noise = randn({5, 4, 8, 8});
  for (const Pipeline& pipeline : pipelines) {
    pipeline.save_onnx(graph, {.steps = 2});
    EXPECT_VALUES(run({{"noise", noise}}).at("sample"),
                  pipeline.sample({.steps = 2, .noise = noise}), tolerance);
  }
}

TEST_F(OnnxModels, AnUpscalerTakesTheSmallPicture) {
  nn::Model parts;
  parts.add("model", nn::UNet2d(small_unet(4, 4)));
  parts.add("input", nn::InputPicture(4, 2));
  const Pipeline pipeline(DiffusionModel(
      stirred(std::move(parts)), {.schedule = {.objective = Objective::sample}, .restores = true}));
  pipeline.save_onnx(graph, {.height = 8, .width = 12});
  const Tensor picture = clamp(randn({4, 4, 6}), -1, 1);
  EXPECT_VALUES(run({{"input", picture.unsqueeze(0)}}).at("sample"), pipeline.apply(picture),
                tolerance);
}

template <class Network>
SavedModel saved_as(const std::string& task, const Network& network) {
  return {{{"task", task}, {"model", network.json().dump()}, {"scheduler", "{}"}},
          network.state_dict()};
}

TEST_F(OnnxModels, BothVocodersAtAnotherLength) {
  const auto spectral = nn::SpectralVocoderConfig::from_json(
      R"({"sample_rate": 8000, "hop_length": 32, "n_fft": 128, "n_mels": 16, "width": 16, "blocks": 1})");
  const auto wave = nn::DiffWaveConfig::from_json(
      R"({"sample_rate": 8000, "upsample_strides": [4, 8], "n_fft": 128, "n_mels": 16,
          "residual_channels": 8, "residual_layers": 3})");
  for (const SavedModel& saved : {saved_as("vocoder", stirred(nn::SpectralVocoder(spectral), 0.02)),
                                  saved_as("vocoder", stirred(nn::DiffWave(wave)))}) {
    const Vocoder vocoder(saved);
    vocoder.save_onnx(graph, {.steps = 2});
    const Tensor mel = vocoder.log_mel()(plucks(3).slice(0, 0, 4 * 37 * 32).view({4, -1}));
    const Tensor sound = run({{"spectrogram", mel}}).at("sound");
    EXPECT_GT(amax(abs(sound)).item(), 0.05);
    for (int64_t i = 0; i < mel.size(0); ++i)
      EXPECT_VALUES(sound.narrow(0, i, 1), vocoder.speak(mel.narrow(0, i, 1), {.steps = 2}),
                    tolerance);
  }
}

TEST_F(OnnxModels, BothEffectsWholeAndInBlocks) {
  const nn::WaveNet wavenet(nn::EffectNetwork::architecture("nano").set("input_gain", 3));
  const nn::LstmEffect lstm(
      nn::EffectNetwork::architecture("lstm").set("num_layers", 2).set("output_gain", 4));
  const Tensor dry = plucks(2).slice(0, 0, 4 * 700).view({4, -1});
  for (const auto& [network, state_size] :
       {std::pair<const nn::EffectNetwork*, int64_t>(&wavenet, wavenet.context()),
        {&lstm, 2 * 2 * 24}}) {
    const Tensor wet = dry.clone();
    for (const Tensor& row : unbind(wet))
      Effect(*network).process(row.span<float>().data(), row.span<float>().data(), row.numel());
    const std::string streaming = scratch / "streaming.onnx";
    network->save_onnx(graph);
    network->save_onnx(streaming, true);
    const auto first = run_all(
        {{graph, {{"input", dry}}},
         {streaming, {{"input", dry.slice(1, 0, 699)}, {"state", zeros({4, state_size})}}}});
    const auto last = run_all(
        {{streaming, {{"input", dry.slice(1, 699)}, {"state", first[1].at("next_state")}}}});
    EXPECT_VALUES(first[0].at("output"), wet, 1e-5);
    EXPECT_VALUES(cat({first[1].at("output"), last[0].at("output")}, 1), wet, 1e-5);
  }
}

}  // namespace
}  // namespace tapegrad::test
