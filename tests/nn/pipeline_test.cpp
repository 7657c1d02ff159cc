#include "tapegrad/nn/diffusion/pipeline.h"

#include <gtest/gtest.h>

#include <cstring>
#include <thread>

#include "core/check.h"
#include "support/errors.h"
#include "support/scratch.h"
#include "tapegrad/autograd/files.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/autograd/tape.h"
#include "tapegrad/core/threads.h"
#include "tapegrad/io/json.h"
#include "tapegrad/nn/models/unet2d.h"

namespace tapegrad {
namespace {

nn::UNet2d tiny_unet(std::optional<int64_t> classes = {}) {
  return nn::UNet2d({.sample_size = {4, 6},
                     .in_channels = 2,
                     .block_out_channels = {4, 4},
                     .layers_per_block = 1,
                     .norm_num_groups = 2,
                     .attention_head_dim = 4,
                     .num_class_embeds = classes});
}

Pipeline conditional() {
  return Pipeline(
      tiny_unet(3),
      {.sampler = {.steps = 3}, .guidance = 2, .height = 3, .width = 5, .classes = {"elf", "orc"}});
}

bool close(const Tensor& a, const Tensor& b) { return allclose(a, b, {.rtol = 0, .atol = 1e-4}); }

/// Collects warnings while it lives.
struct Warnings {
  std::string all;
  WarningHandler before = set_warning_handler([this](std::string_view line) { all += line; });
  ~Warnings() { set_warning_handler(before); }
};

TEST(Pipeline, ASampleDependsOnTheSeedAndItsNumberAlone) {
  const Pipeline pipeline = conditional();
  const Tensor all = pipeline.sample({.count = 5, .sampler = Sampler::ddpm, .seed = 7});
  EXPECT_EQ(all.shape(), (Shape{5, 2, 3, 5}));
  EXPECT_TRUE(close(
      all, pipeline.sample({.count = 5, .sampler = Sampler::ddpm, .seed = 7, .batch_size = 2})));
  EXPECT_TRUE(
      close(all.slice(0, 3),
            pipeline.sample({.count = 2, .sampler = Sampler::ddpm, .seed = 7, .first = 3})));
  EXPECT_FALSE(close(all, pipeline.sample({.count = 5, .sampler = Sampler::ddpm, .seed = 8})));
}

TEST(Pipeline, CyclesThroughTheClassesUnlessGivenOne) {
  const Pipeline pipeline = conditional();
  const Tensor mixed = pipeline.sample({.count = 2});
  const Tensor orcs = pipeline.sample({.count = 2, .label = "orc"});
  EXPECT_FALSE(close(mixed[0], orcs[0]));
  EXPECT_TRUE(close(mixed[1], orcs[1]));
  EXPECT_EQ(pipeline.label_of(3), "orc");
  EXPECT_TRUE(equal(pipeline.sample({.label = "elf", .guidance = 0}),
                    pipeline.sample({.label = "orc", .guidance = 0})));
}

TEST(Pipeline, StartsFromNoiseOrFromASample) {
  const Pipeline pipeline = conditional();
  const Tensor noise = randn({3, 2, 4, 6});
  EXPECT_TRUE(close(pipeline.sample({.seed = 1, .noise = noise}),
                    pipeline.sample({.seed = 2, .noise = noise, .batch_size = 2})));
  EXPECT_EQ(pipeline.sample({.noise = randn({2, 2, 3, 5})}).size(0), 2);
  const Tensor from = randn({2, 3, 5});
  EXPECT_TRUE(equal(pipeline.sample({.count = 2, .from = from, .strength = 0})[1], from));
}

TEST(Pipeline, NamesWhatIsWrong) {
  const Pipeline pipeline = conditional();
  EXPECT_ERROR(pipeline.sample({.label = "imp"}), "imp", "elf", "orc");
  EXPECT_ERROR(pipeline.sample({.count = 0}), "count");
  EXPECT_ERROR(pipeline.sample({.count = int64_t{1} << 40}), "memory");
  EXPECT_ERROR(pipeline.sample({.noise = randn({1, 2, 8, 8})}), "(N, 2, 3, 5)", "(1, 2, 8, 8)");
  EXPECT_ERROR(pipeline.sample({.noise = zeros({1, 2, 3, 5}) / 0.0}), "not finite");
  EXPECT_ERROR(Pipeline(tiny_unet()).sample({.label = "orc"}), "no classes");
  EXPECT_ERROR(Pipeline(tiny_unet(2)).sample({.guidance = 3}), "guidance", "none");
  EXPECT_ERROR(Pipeline(tiny_unet(), {.classes = {"orc"}}), "class names");
}

TEST(Pipeline, ReportsProgressAndCanBeCancelled) {
  std::vector<int64_t> heard;
  const Progress progress = [&](int64_t done, int64_t total) {
    EXPECT_EQ(total, 6);
    heard.push_back(done);
    return done < 5;
  };
  EXPECT_THROW(conditional().sample({.count = 2, .batch_size = 1, .progress = progress}),
               Cancelled);
  EXPECT_EQ(heard, (std::vector<int64_t>{1, 2, 3, 4, 5}));
}

TEST(Pipeline, ThreadsGetWhatEachGetsAlone) {
  const Pipeline pipeline = conditional();
  const auto make = [&](uint64_t seed) {
    set_num_threads(1);
    return pipeline.sample({.count = 2, .sampler = Sampler::ddpm, .seed = seed});
  };
  std::vector<Tensor> results(4);
  {
    std::vector<std::jthread> threads(results.size());
    for (size_t i = 0; i < results.size(); ++i)
      threads[i] = std::jthread([&, i] { results[i] = make(i); });
  }
  for (size_t i = 0; i < results.size(); ++i) EXPECT_TRUE(equal(results[i], make(i)));
  set_num_threads(0);
}

TEST(Pipeline, LeavesTheCallersTapeAndRandomAlone) {
  const SavedModel saved = conditional().saved();
  const Tape tape;
  Random before = default_random();
  Pipeline(saved).sample({.noise = ones({1, 2, 3, 5}).requires_grad_()});
  EXPECT_EQ(tape.size(), 0);
  EXPECT_EQ(default_random().next().number, before.next().number);
}

TEST(Export, BothKindsSampleAsTheOriginal) {
  const test::Scratch scratch;
  const Warnings warnings;
  const Pipeline flow(tiny_unet(),
                      {.schedule = {.objective = Objective::flow}, .sampler = {Sampler::heun, 2}});
  for (const Pipeline& pipeline : {conditional(), flow}) {
    pipeline.saved().save_diffusers(scratch / "folder");
    pipeline.saved().save_safetensors(scratch / "file");
    for (const char* name : {"folder", "file"}) {
      const Pipeline loaded = Pipeline::load(scratch / name);
      EXPECT_EQ(loaded.config().classes, pipeline.config().classes);
      EXPECT_TRUE(equal(loaded.sample({.count = 2}), pipeline.sample({.count = 2})));
    }
  }
  for (const char* word : {"conditional", "padded", "flow"}) {
    EXPECT_NE(warnings.all.find(word), std::string::npos) << word;
  }
}

class DiffusersFolder : public testing::Test {
 protected:
  DiffusersFolder() {
    original.save_diffusers(scratch.path());
    std::remove((scratch / "tapegrad.json").c_str());
  }

  PipelineConfig with_scheduler(const std::string& json) const {
    scratch.write("scheduler/scheduler_config.json", json);
    return Pipeline::load(scratch.path()).config();
  }

  Warnings quiet;
  test::Scratch scratch;
  SavedModel original = Pipeline(tiny_unet()).saved();
};

TEST_F(DiffusersFolder, MayHaveOldNamesAndHalfPrecision) {
  StateDict old;
  for (const auto& [name, weight] : original.weights) {
    std::string old_name = name;
    for (const auto& [now, then] : {std::pair{"to_q", "query"},
                                    {"to_k", "key"},
                                    {"to_v", "value"},
                                    {"to_out.0", "proj_attn"}}) {
      if (const size_t at = name.find(now); at != std::string::npos)
        old_name.replace(at, std::strlen(now), then);
    }
    old[old_name] = weight.to(float16);
  }
  ASSERT_TRUE(old.contains("mid_block.attentions.0.proj_attn.bias"));
  std::remove((scratch / "unet/diffusion_pytorch_model.safetensors").c_str());
  EXPECT_ERROR(Pipeline::load(scratch.path()), "diffusion_pytorch_model.safetensors is missing");
  save(scratch / "unet/diffusion_pytorch_model.fp16.safetensors", old);
  for (const auto& [name, weight] : Pipeline::load(scratch.path()).saved().weights) {
    EXPECT_TRUE(equal(weight, original.weights.at(name).to(float16).to(float32))) << name;
  }
}

TEST_F(DiffusersFolder, NeedsNoIndex) {
  std::remove((scratch / "model_index.json").c_str());
  EXPECT_EQ(SavedModel::load(scratch.path()).weights.size(), original.weights.size());
}

TEST_F(DiffusersFolder, SchedulerHasDiffusersDefaults) {
  const PipelineConfig config =
      with_scheduler(R"({"lambda_min_clipped": -Infinity, "solver_order": 2})");
  EXPECT_EQ(config.schedule.objective, Objective::noise);
  EXPECT_EQ(config.schedule.beta_schedule, BetaSchedule::linear);
  EXPECT_TRUE(config.sampler.clip_sample);
  EXPECT_FALSE(config.sampler.timestep_spacing);
  EXPECT_ERROR(with_scheduler(R"({"beta_shedule": "linear"})"), "beta_shedule");
  EXPECT_ERROR(with_scheduler(R"({"variance_type": "learned"})"), "variance_type", "learned");
  EXPECT_ERROR(with_scheduler(R"({"_class_name": "ScoreSdeVeScheduler"})"), "ScoreSdeVeScheduler");
}

TEST_F(DiffusersFolder, TheClassOfTheSchedulerIsAppliedOrNamed) {
  const auto of_class = [&](const char* name) {
    return with_scheduler(text(R"({{"_class_name": "{}Scheduler"}})", name));
  };
  const Warnings warnings;
  EXPECT_EQ(of_class("DDIM").sampler.sampler, Sampler::ddim);
  EXPECT_EQ(of_class("EulerDiscrete").sampler.sampler, Sampler::euler);
  EXPECT_EQ(of_class("FlowMatchEulerDiscrete").sampler.sampler, Sampler::euler);
  EXPECT_EQ(of_class("DPMSolverMultistep").sampler.sampler, Sampler::dpmpp_2m);
  EXPECT_EQ(of_class("HeunDiscrete").sampler.sampler, Sampler::heun);
  EXPECT_EQ(of_class("HeunDiscrete").schedule.beta_end, 0.012);
  EXPECT_EQ(warnings.all, "");
  for (const char* name :
       {"DDPM", "PNDM", "UniPCMultistep", "EulerAncestralDiscrete", "FlowMatchHeunDiscrete"}) {
    of_class(name);
    EXPECT_NE(warnings.all.find(text("{}Scheduler gives way", name)), std::string::npos) << name;
  }
}

TEST_F(DiffusersFolder, AnOptionThatIsNotAppliedIsNamed) {
  const auto is_named = [&](const char* name, const char* key, const char* value) {
    const Warnings warnings;
    with_scheduler(text(R"({{"_class_name": "{}Scheduler", "{}": {}}})", name, key, value));
    return warnings.all.find(text(R"("{}")", key)) != std::string::npos;
  };
  for (const auto& [key, value] : {std::pair{"solver_order", "3"},
                                   {"solver_type", R"("heun")"},
                                   {"algorithm_type", R"("sde-dpmsolver++")"},
                                   {"lambda_min_clipped", "-5.1"},
                                   {"thresholding", "true"},
                                   {"set_alpha_to_one", "false"},
                                   {"variance_type", R"("fixed_large")"}}) {
    EXPECT_TRUE(is_named("DPMSolverMultistep", key, value)) << key;
  }
  EXPECT_TRUE(is_named("HeunDiscrete", "clip_sample", "true"));
  EXPECT_TRUE(is_named("DDIM", "use_karras_sigmas", "true"));
  EXPECT_TRUE(is_named("FlowMatchEulerDiscrete", "stochastic_sampling", "true"));
  EXPECT_FALSE(is_named("DPMSolverMultistep", "solver_order", "2"));
  EXPECT_FALSE(is_named("DPMSolverMultistep", "use_karras_sigmas", "true"));
  EXPECT_FALSE(is_named("DDPM", "clip_sample", "true"));
}

TEST_F(DiffusersFolder, AnExportKeepsItsSamplerUntilItsSchedulerIsSwapped) {
  const test::Scratch exported;
  const Warnings warnings;
  Pipeline(tiny_unet(), {.sampler = {.sampler = Sampler::heun, .clip_sample = true}})
      .saved()
      .save_diffusers(exported.path());
  EXPECT_EQ(Pipeline::load(exported.path()).config().sampler.sampler, Sampler::heun);
  exported.write("scheduler/scheduler_config.json", R"({"_class_name": "DDIMScheduler"})");
  EXPECT_EQ(Pipeline::load(exported.path()).config().sampler.sampler, Sampler::ddim);
  EXPECT_EQ(warnings.all, "");
}

TEST_F(DiffusersFolder, ANoiseModelWithACosineScheduleIsClippedByEverySampler) {
  with_scheduler(R"({"beta_schedule": "squaredcos_cap_v2", "clip_sample": true})");
  const Pipeline pipeline = Pipeline::load(scratch.path());
  EXPECT_LE(amax(abs(pipeline.sample({.steps = 3}))).item(), 1);
  for (const Sampler sampler : {Sampler::euler, Sampler::heun, Sampler::dpmpp_2m}) {
    EXPECT_LE(amax(abs(pipeline.sample({.steps = 3, .sampler = sampler}))).item(), 1);
  }
}

TEST_F(DiffusersFolder, MayHaveTheKeysOfAveraging) {
  io::Json config = io::Json::read(scratch / "unet/config.json");
  for (const char* key : {"decay", "inv_gamma", "min_decay", "optimization_step", "power",
                          "update_after_step", "use_ema_warmup"}) {
    config.set(key, 1);
  }
  scratch.write("unet/config.json", config.dump());
  EXPECT_EQ(Pipeline::load(scratch.path()).model().network().json().dump(2),
            original.setting("model"));
}

TEST_F(DiffusersFolder, IndexNamesNoFile) {
  scratch.write("model_index.json", R"({"../elsewhere": ["diffusers", "UNet2DModel"]})");
  EXPECT_ERROR(Pipeline::load(scratch.path()), "../elsewhere");
  scratch.write("model_index.json", R"({"unet": ["diffusers", "UNet2DConditionModel"]})");
  EXPECT_ERROR(Pipeline::load(scratch.path()), "UNet2DConditionModel");
}

TEST_F(DiffusersFolder, PartsAreNoModel) {
  EXPECT_ERROR(Pipeline::load(scratch / "unet"), "no scheduler_config.json", "save_pretrained");
  EXPECT_ERROR(Pipeline::load(scratch / "model_index.json"), "not a model");
  EXPECT_ERROR(Pipeline::load(scratch / "unet/diffusion_pytorch_model.safetensors"),
               "without settings");
  EXPECT_ERROR(Pipeline::load(scratch / "nothing"), "nothing");
}

}  // namespace
}  // namespace tapegrad
